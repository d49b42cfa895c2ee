import { UserError } from '../core/errors.ts';
import { isObject, type Json } from '../core/json.ts';
import { escapeRegExp, globPattern } from '../core/text.ts';
import type { ObjectRef } from '../manifest/object.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';

/** Every part is a pattern with `*`; an absent one matches all. Without `path` the whole object is meant. */
export interface IgnoreRule {
  release?: RegExp;
  namespace?: RegExp;
  kind?: RegExp;
  name?: RegExp;
  path?: RegExp;
}

const IGNORE_FILE_VERSION = 1;
const RULE_FIELDS = ['release', 'namespace', 'kind', 'name', 'path', 'reason'];
const OBJECT_AND_PATH = /^([A-Za-z*][\w*]*)(?:\/(.+?))?(?::([^:]*\[.*|[^:]*))?$/s;

// Quoting a key is optional: `labels["a.b/c"]` and `labels.a.b/c` are one path.
const flatten = (path: string) => path.replace(/\["((?:[^"\\]|\\.)*)"\]/g, '.$1').replace(/^\./, '');

function pathPattern(path: string): RegExp {
  const source = flatten(path).split(/\*+/).map(escapeRegExp).join('.*');
  return new RegExp(`^${source}(?:$|[.[])`, 's');
}

export function compileRule(parts: Record<string, string | undefined>): IgnoreRule {
  const glob = (text: string | undefined) => (text ? globPattern(text) : undefined);
  return {
    release: glob(parts.release),
    namespace: glob(parts.namespace),
    kind: glob(parts.kind?.toLowerCase()),
    name: glob(parts.name),
    path: parts.path ? pathPattern(parts.path) : undefined,
  };
}

/** `PATH`, `KIND[/NAME]`, or `KIND[/NAME]:PATH`. */
export function parseIgnoreRule(text: string): IgnoreRule[] {
  if (!text.trim() || text.startsWith('/') || text.split('[').length !== text.split(']').length) {
    throw new UserError(
      `"${text}" is not an ignore rule; write PATH, KIND/NAME or KIND/NAME:PATH, as in Deployment/web:spec.replicas`,
    );
  }
  const [, kind, name, path] = OBJECT_AND_PATH.exec(text) ?? [];
  // A bare lower-case word, such as `data`, is a field.
  const namesObject = kind !== undefined && (name !== undefined || path !== undefined || /^[A-Z]/.test(kind));
  if (!namesObject) return [compileRule({ path: text })];
  // A name may hold colons too, as in ClusterRole/system:web.
  return [compileRule({ kind, name, path }), ...(name && path ? [compileRule({ kind, name: `${name}:${path}` })] : [])];
}

export function parseIgnoreFile(text: string, file: string): IgnoreRule[] {
  const content = parseYaml(text, file);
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
    if (!entry.kind && !entry.name && !entry.path) throw fail('would ignore everything; give a kind, a name or a path');
    return compileRule(entry as Record<string, string>);
  });
}

/** An empty `path` asks about the whole object, as when it is missing. */
export function isIgnored(rules: IgnoreRule[], release: string, ref: ObjectRef, path: string): boolean {
  const fits = (pattern: RegExp | undefined, text: string) => !pattern || pattern.test(text);
  return rules.some(
    (rule) =>
      fits(rule.release, release) &&
      fits(rule.namespace, ref.namespace) &&
      fits(rule.kind, ref.kind.toLowerCase()) &&
      fits(rule.name, ref.name) &&
      (!rule.path || (path !== '' && rule.path.test(flatten(path)))),
  );
}
