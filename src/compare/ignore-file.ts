import { ifPossible, UserError } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { isObject, own } from '../core/json.ts';
import { readYaml } from '../core/yaml.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';
import type { IgnoreRule } from './ignore.ts';
import { compileRule, parseIgnoreRule } from './ignore.ts';
import type { Pin } from './pins.ts';
import { PIN_FIELDS } from './pins.ts';

/** Version 2 adds pins and expiry. Version 3 pins a removal to what was removed. */
const IGNORE_FILE_VERSION = 3;
const RULE_FIELDS = ['release', 'namespace', 'kind', 'name', 'path', 'manager', 'reason'];

export function parseIgnoreFile(text: string, file: string): IgnoreRule[] {
  const content = contentOf(text, file);
  if (content === null) return [];
  const { version, ignore, ...rest } = isObject(content) ? content : {};
  if (typeof version === 'number' && version > IGNORE_FILE_VERSION) {
    throw new UserError(`${file}: version ${version} is newer than this program reads; upgrade it`);
  }
  if (
    (version !== 1 && version !== 2 && version !== 3) ||
    !Array.isArray(ignore ?? []) ||
    Object.keys(rest).length > 0
  ) {
    throw new UserError(`${file}: an ignore file holds "version: 1", 2 or 3, and a list of rules under "ignore"`);
  }
  return ((ignore ?? []) as Json[]).flatMap((written, index): IgnoreRule[] => {
    const fail = (cause: string) => new UserError(`${file}: rule ${index + 1} ${cause}`);
    const place = { file, number: index + 1 };
    if (typeof written === 'string') {
      const entry = { ...place, text: written };
      return parseIgnoreRule(written).map((rule) => ({ ...rule, typed: undefined, entry }));
    }
    if (!isObject(written)) throw fail('must be text or a map');
    const fault = faultIn(written, version);
    if (fault) throw fail(fault);
    const { release, kind = '*', name, path, manager, reason, expires } = written as Record<string, string | undefined>;
    const text = [release && `${release}:`, `${kind}${name ? `/${name}` : ''}`, path, manager && `by ${manager}`]
      .filter(Boolean)
      .join(' ');
    const pin = PIN_FIELDS.some((field) => field in written) ? (written as Pin) : undefined;
    return [{ ...compileRule(written, pin), entry: { ...place, text, reason, expires } }];
  });
}

const pinsOf = (rule: object) => PIN_FIELDS.filter((field) => own(rule, field) !== undefined);

/** The oldest version that can hold a pinned rule. */
export const versionFor = (rule: Pin) => (rule.state && pinsOf(rule).length > 1 ? 3 : 2);

function faultIn(rule: JsonObject, version: number): string | undefined {
  const fields = version === 1 ? RULE_FIELDS : [...RULE_FIELDS, ...PIN_FIELDS, 'expires'];
  for (const [field, value] of Object.entries(rule)) {
    if (!fields.includes(field)) return `has an unknown field "${field}"; use ${fields.join(', ')}`;
    if (field !== 'value' && field !== 'was' && (typeof value !== 'string' || !value))
      return `needs text for "${field}"`;
  }
  if (!rule.kind && !rule.name && !rule.path && !rule.manager)
    return 'would ignore everything; give a kind, a name, a path or a manager';
  if (rule.expires && !(/^\d{4}-\d\d-\d\d/.test(String(rule.expires)) && Date.parse(String(rule.expires))))
    return 'needs a date for "expires", such as 2030-01-31';
  const pins = pinsOf(rule);
  const isRemoval = rule.state === 'absent' && !('value' in rule);
  const isEditedExtra = rule.state === 'extra' && 'write' in rule;
  const rivals = pins.filter((field) => !((isRemoval || isEditedExtra) && field === 'state'));
  if (rivals.length > 1) return `has both ${rivals.join(' and ')}; keep one`;
  if ('was' in rule && !isRemoval) return 'needs the state absent for its "was"';
  if (pins.length > 0 && version < versionFor(rule))
    return `says ${isRemoval ? 'what was removed' : 'who edited the object'}, which needs "version: 3"`;
  if (rule.state && !(rule.path ? ['absent'] : ['missing', 'extra']).includes(String(rule.state)))
    return 'needs the state absent with a path, or missing or extra without one';
  return pins.length > 0 && !rule.state && !rule.path ? `needs a path for its ${pins[0]}` : undefined;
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
