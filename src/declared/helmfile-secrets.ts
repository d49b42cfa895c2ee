// helmfile fetches and decrypts secrets before it calls the plugin, which sees only plain values. So where a release
// draws on secrets, every value that is written nowhere in its declaration counts as one.
import { readFileSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { globSync } from 'tinyglobby';
import { isPlainlySetting, leavesOfValues } from '../compare/secret-paths.ts';
import { unique } from '../core/collections.ts';
import { fileFailure, UserError } from '../core/errors.ts';
import { type Json, listAt, objectAt, own, stringAt } from '../core/json.ts';
import type { FormerOrigins } from '../helm-diff/secret-values.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { readingsOf } from '../secrets/known-secrets.ts';
import { MASK, type Masker } from '../secrets/masker.ts';
import { isSecretAt } from '../secrets/values.ts';
import type { Checkout } from './checkout.ts';

const SECRET_ADDRESS = /ref\+\w+:\/\//;
/** What a program prints is unknown, and is often a password manager's answer. */
const FETCHES_SECRET = /\b(fetchSecretValue|expandSecretRefs)\b|\{\{[^{}]*(?<![\w.$"])(exec|envExec)\s/;
/** Marks a secret's place in a file: an address, a value under SOPS, or a call that fetches it. */
const SECRET_MARKS = ['ref+', 'ENC[', 'fetchSecretValue'];
const KEY_OF_SECRET = /(?<![\w.-])([\w.-]+)["']?: +["']?(?:ref\+|ENC\[|\{\{[^{}\n]*fetchSecretValue)/g;
const SHORTEST_PART = 3;
/** A variable's name as `env` and `requiredEnv` take it, or as `expandenv` does. */
const READ_VARIABLE = /(?<=["`])\w+(?=\\?["`])|(?<=\$\{?)\w+/g;
/** What CI tells of the build that it deploys. */
const BUILD_VARIABLE = /(^|_)(image|repository|tag|digest|sha1?|version|commit|revision|branch|slug)$/i;

export interface ReleaseSecrets {
  /** For a release that uses secrets: its declaration's plain text. A value that is not found there is secret. */
  plainText?: string;
  /** The names of the environment's variables that hold a secret, and that its templates name. */
  secretVariables: string[];
  /** The names of the other variables that its templates read, and that are not plainly settings. */
  opaqueVariables?: string[];
}

const isSecretVariable = (name: string, value: string) => !/^(OLD)?PWD$/.test(name) && isSecretAt([name], value);
const isRemote = (name: string) => /::|:\/\//.test(name);
const isEncrypted = (part: Json | undefined) => listAt(part, 'secrets').length > 0;
const namesIn = (part: Json | undefined, field: string) =>
  listAt(part, field).filter((entry) => typeof entry === 'string');

export const fetchesSecrets = (text: string) => SECRET_ADDRESS.test(text) || FETCHES_SECRET.test(text);

export const keysOfSecretsIn = (text: string) => new Set([...text.matchAll(KEY_OF_SECRET)].map(([, key = '']) => key));

/** The variables that these templates name: the secret ones by name, and the values of the others. */
export function variablesIn(templates: string, env: NodeJS.ProcessEnv): { secretNames: string[]; plain: string[] } {
  const found = { secretNames: [] as string[], plain: [] as string[] };
  for (const [name, value] of Object.entries(env)) {
    if (!value || !templates.includes(name)) continue;
    if (isSecretVariable(name, value)) found.secretNames.push(name);
    else found.plain.push(value);
  }
  return found;
}

/** Neither the name of such a variable nor its value tells whether it is a secret. `shown` are public in any case. */
export function opaqueVariablesIn(templates: string, env: NodeJS.ProcessEnv, shown: (Json | undefined)[]): string[] {
  return unique(templates.match(READ_VARIABLE) ?? []).filter((name) => {
    const text = Object.hasOwn(env, name) && env[name]?.trim();
    return text && !shown.includes(text) && !BUILD_VARIABLE.test(name) && !isPlainlySetting({ path: [], text });
  });
}

/** A secret that is given up shows only in Git, and there only if it was committed. */
export const originsInGit = (checkout: Checkout): FormerOrigins => ({
  plainAmong: (texts) => checkout.committedAmong(texts),
  secretKeys: async () => keysOfSecretsIn((await checkout.committedLinesWith(SECRET_MARKS)) ?? ''),
});

/** `state` is what `helmfile build` made of the file `source`, and `root` is the file that helmfile was given. */
export function secretsOfRelease(
  release: Json,
  state: Json | undefined,
  source: string,
  root: string,
  env = process.env,
): ReleaseSecrets {
  const folder = dirname(source);
  const filesOf = (names: string[], prefix = '') =>
    names
      .filter((name) => !isRemote(name))
      .flatMap((name) => globSync(prefix + name, { cwd: folder, absolute: true, dot: true, expandDirectories: false }));
  const names = namesIn(release, 'values');
  const files = filesOf(names, stringAt(release, 'valuesPathPrefix'));
  const environments = Object.values(objectAt(state, 'environments'));
  const [stateText, environmentText] = [
    [...unique([source, root]).filter((path) => statSync(path).isFile()), ...filesOf(namesIn(state, 'bases'))],
    filesOf(environments.flatMap((each) => namesIn(each, 'values'))),
  ].map((paths) => paths.map(textOf).join('\n')) as [string, string];
  const hasSecretEnvironment =
    environments.some(isEncrypted) ||
    FETCHES_SECRET.test(environmentText) ||
    // A state file may hand its environment's secrets down to those that it includes.
    (source !== root && statSync(root).isFile() && /^\s*secrets:/m.test(textOf(root)));
  const readsEnvironment = files.some((file) => file.endsWith('.gotmpl'));
  // `helmfile build` prints a state's templates filled in, so there a secret looks like any other value.
  const isFilledIn =
    FETCHES_SECRET.test(stateText) || (hasSecretEnvironment && (readsEnvironment || stateText.includes('{{')));
  const built = leavesOfValues([release, (readsEnvironment && own(state, 'renderedvalues')) || null]);
  const valuesText = files.map(textOf).join('\n');
  const text = [...(isFilledIn ? [stateText, environmentText] : built.map((leaf) => leaf.text)), valuesText].join('\n');
  const drawsOnSecrets = isFilledIn || fetchesSecrets(text) || isEncrypted(release) || names.some(isRemote);
  const templates = [stateText, environmentText, valuesText].join('\n');
  return {
    plainText: drawsOnSecrets ? text : undefined,
    secretVariables: variablesIn(templates, env).secretNames,
    opaqueVariables: opaqueVariablesIn(templates, env, [own(release, 'name'), own(release, 'namespace')]),
  };
}

/** Teaches the masker the secret variables, and tells whether a Helm value is secret. Absent where none can be. */
export function secretValueTest(
  { plainText, secretVariables, opaqueVariables = [] }: ReleaseSecrets,
  masker: Masker,
  env = process.env,
) {
  if (plainText === undefined && secretVariables.length + opaqueVariables.length === 0) return undefined;
  const formsOf = (names: string[]) =>
    names.flatMap((name) => env[name]?.trim() || []).flatMap((text) => [text, Buffer.from(text).toString('base64')]);
  const [secrets, opaque] = [formsOf(secretVariables), formsOf(opaqueVariables)];
  for (const secret of secrets) masker.learnWhole(secret);
  const holds = (value: string, parts: string[]) =>
    readingsOf(value).some((text) =>
      parts.some((part) => text === part || (part.length >= SHORTEST_PART && text.includes(part))),
    );
  return (value: string, path: FieldPath) =>
    holds(value, secrets) ||
    (holds(value, opaque) && !isPlainlySetting({ path, text: value })) ||
    (plainText !== undefined && value.split('\n').some((line) => !plainText.includes(line.trim())));
}

/** Whatever is in quotes, up to where it was cut, and any long word. */
const PIECES = [/(?<=')[^'\n]{3,}?(?=(\.{3})?')/g, /(?<=["`])[^"`\n]{3,}?(?=(\.{3})?\\?["`])/g, /[\p{L}\d]{6,}/gu];

/** YAML takes an unquoted secret for syntax, and its error then quotes a piece, such as the alias in `*secret`. */
export function withoutSecretVariables(error: string, masker: Masker, env: NodeJS.ProcessEnv): string {
  if (masker.showSecrets) return error;
  const secrets = Object.entries(env).flatMap(([name, value]) => (value && isSecretVariable(name, value) ? value : []));
  for (const secret of secrets) if (error.includes(secret)) masker.learnWhole(secret);
  const hide = (piece: string) => (secrets.some((secret) => secret.includes(piece)) ? MASK : piece);
  return PIECES.reduce((text, pattern) => text.replace(pattern, hide), masker.failure(error));
}

function textOf(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw new UserError(`cannot read ${file}: ${fileFailure(error)}`, { cause: error });
  }
}
