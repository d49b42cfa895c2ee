import { ifPossible, UserError } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { isObject, own } from '../core/json.ts';
import { readYaml } from '../core/yaml.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';
import type { IgnoreRule } from './ignore.ts';
import { compileRule, parseIgnoreRule } from './ignore.ts';

const IGNORE_FILE_VERSION = 1;
const RULE_FIELDS = ['release', 'namespace', 'kind', 'name', 'path', 'manager', 'reason'];

export function parseIgnoreFile(text: string, file: string): IgnoreRule[] {
  const content = contentOf(text, file);
  if (content === null) return [];
  const { version, ignore, ...rest } = isObject(content) ? content : {};
  if (typeof version === 'number' && version > IGNORE_FILE_VERSION) {
    throw new UserError(`${file}: version ${version} is newer than this program reads; upgrade it`);
  }
  if (version !== IGNORE_FILE_VERSION || !Array.isArray(ignore ?? []) || Object.keys(rest).length > 0) {
    throw new UserError(`${file}: an ignore file holds "version: 1" and a list of rules under "ignore"`);
  }
  return ((ignore ?? []) as Json[]).flatMap((entry, index) => {
    const fail = (cause: string) => new UserError(`${file}: rule ${index + 1} ${cause}`);
    if (typeof entry === 'string') return parseIgnoreRule(entry);
    if (!isObject(entry)) throw fail('must be text or a map');
    for (const [field, value] of Object.entries(entry)) {
      if (!RULE_FIELDS.includes(field)) throw fail(`has an unknown field "${field}"; use ${RULE_FIELDS.join(', ')}`);
      if (typeof value !== 'string' || !value) throw fail(`needs text for "${field}"`);
    }
    if (!entry.kind && !entry.name && !entry.path && !entry.manager)
      throw fail('would ignore everything; give a kind, a name, a path or a manager');
    return compileRule(entry as Record<string, string>);
  });
}

/** Version 1 files were once read as manifests are, a dialect that is laxer about indentation. Those still open. */
function contentOf(text: string, file: string): Json {
  try {
    return readYaml(text, file);
  } catch (error) {
    const lenient = ifPossible(() => parseYaml(text, file));
    if (own(lenient, 'version') === 1) return lenient as Json;
    throw error;
  }
}
