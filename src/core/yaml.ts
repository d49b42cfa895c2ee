// Reads our own YAML files, such as ignore files and receipts. Manifests are in Helm's dialect: see manifest/yaml.
import { type Document, isScalar, LineCounter, parseAllDocuments } from 'yaml';
import { ifPossible, UserError } from './errors.ts';
import type { Json } from './json.ts';
import { exactInteger, isNestedDeeperThan } from './json.ts';
import { LIMITS } from './limits.ts';

/** The file's one document, with its comments. An error never quotes the text, since that may be a secret. */
export function readYamlDocument(text: string, name: string): Document | undefined {
  const lineCounter = new LineCounter();
  const options = { lineCounter, prettyErrors: false, intAsBigInt: true, merge: true, uniqueKeys: false };
  const all: Document.Parsed[] = parseAllDocuments(text, options);
  const failure = (offset: number, cause: string) =>
    new UserError(`${name}: line ${lineCounter.linePos(offset).line}: ${cause}`);
  const [error] = all.flatMap(({ errors }) => errors);
  if (error) throw failure(error.pos[0], `this is not valid YAML (${error.code.toLowerCase().replaceAll('_', ' ')})`);
  const [first, second] = all.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
  if (second) throw failure(second.range[0], 'expected one document, but another starts here');
  return first ?? all[0];
}

export function readYaml(text: string, name: string): Json {
  const document = readYamlDocument(text, name);
  const reviver = (_key: unknown, value: unknown) => (typeof value === 'bigint' ? exactInteger(value) : value);
  const value = ifPossible(() => document?.toJS({ reviver }) ?? null);
  if (value !== undefined && !isNestedDeeperThan(LIMITS.nesting, value)) return value;
  throw new UserError(`${name}: it is nested too deeply, or an alias in it is undefined or expands too far`);
}
