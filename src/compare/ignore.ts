import { UserError } from '../core/errors.ts';
import { escapeRegExp, globPattern } from '../core/text.ts';
import { formatPath } from '../manifest/field-path.ts';
import { spellingsOfKind } from '../manifest/kind-names.ts';
import type { ObjectRef } from '../manifest/object.ts';
import type { Change } from './changes.ts';
import type { Pin, Pinnable } from './pins.ts';
import { fitsPin, namesWhatWasRemoved } from './pins.ts';

/** Every part is a pattern with `*`; an absent one matches all. Without `path` the whole object is meant. */
export interface IgnoreRule {
  release?: RegExp;
  namespace?: RegExp;
  kind?: RegExp;
  name?: RegExp;
  path?: RegExp;
  /** Covers only what this field manager wrote. */
  manager?: RegExp;
  /** Covers only this value, and only as drift. */
  pin?: Pin;
  /** For a pinned rule: its fields as the file spells them, before they became patterns. */
  pinned?: RuleFields;
  /** For a rule of the command line: as it was typed. */
  typed?: string;
  /**
   * The rule accepts a removal by list position alone, where another element may stand by now, so it is not applied.
   */
  isUntrusted?: boolean;
  /** For a rule of a file. */
  entry?: RuleEntry;
}

/** A rule as an ignore file spells it. */
export type RuleFields = Partial<Record<'release' | 'namespace' | 'kind' | 'name' | 'path' | 'manager', string>>;

export interface RuleEntry {
  file: string;
  /** From 1. */
  number: number;
  /** A short description of what the rule covers. */
  text: string;
  reason?: string;
  expires?: string;
}

export const hasExpired = ({ entry }: IgnoreRule) => Date.parse(entry?.expires ?? '') <= Date.now();

// A kind may have its group, as in `deployment.apps/web`, and must then be followed by a name.
const OBJECT_AND_PATH =
  /^(?!(?:metadata|spec|status|\w*[dD]ata)\.)([A-Za-z*][\w*]*(?:\.[a-z\d.-]+(?=\/))?)(?:\/(.+?))?(?::([^:]*\[.*|[^:]*))?$/s;

const QUOTED_KEY = /\["((?:[^"\\]|\\.)*)"\]/g;
// Quoting a key is optional: `labels["a.b/c"]` and `labels.a.b/c` are one path.
const flatten = (path: string) => path.replace(QUOTED_KEY, '.$1').replace(/^\./, '');

// A dot inside a key ends no step: `data.app` is not around `data["app.ini"]`.
const DOT_IN_KEY = '\0';
const withKeysKept = (path: string) => flatten(path.replace(QUOTED_KEY, (key) => key.replaceAll('.', DOT_IN_KEY)));
const literally = (text: string) => text.split('.').map(escapeRegExp).join(`[.${DOT_IN_KEY}]`);

function ignoredPaths(path: string): RegExp {
  const source = flatten(path).split(/\*+/).map(literally).join('.*');
  return new RegExp(`^${source}(?:$|[.[])`, 's');
}

const POSITION = /\[\d+\]/;
export const hasPosition = (path: string) => POSITION.test(path.replace(QUOTED_KEY, ''));

/** A pinned rule means the one field of that very name. What was removed is known wherever it stood in its list. */
function pinnedPaths(path: string, pin: Pin): RegExp {
  const pieces = namesWhatWasRemoved(pin) && hasPosition(path) ? flatten(path).split(POSITION) : [flatten(path)];
  return new RegExp(`^${pieces.map(literally).join(POSITION.source)}$`);
}

export function compileRule(parts: RuleFields, pin?: Pin): IgnoreRule {
  const glob = (text: string | undefined) => (text ? globPattern(text) : undefined);
  return {
    release: glob(parts.release),
    namespace: glob(parts.namespace),
    kind: glob(parts.kind?.toLowerCase()),
    name: glob(parts.name),
    manager: glob(parts.manager),
    path: parts.path ? (pin ? pinnedPaths(parts.path, pin) : ignoredPaths(parts.path)) : undefined,
    pin,
    pinned: pin && parts,
    isUntrusted: pin?.state === 'absent' && hasPosition(parts.path ?? '') && !namesWhatWasRemoved(pin) && !pin.write,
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
  // A name may hold colons too, as in ClusterRole/system:web, and a field's key dots and a slash.
  const readings = [
    ...(namesObject ? [{ kind, name, path }] : []),
    ...(namesObject && name && path ? [{ kind, name: `${name}:${path}` }] : []),
    ...(!namesObject || kind.includes('.') ? [{ path: text }] : []),
  ];
  return readings.map((parts) => ({ ...compileRule(parts), typed: text }));
}

export function isAboutObject(rule: IgnoreRule, ref: ObjectRef): boolean {
  const { kind, name } = rule;
  // A pattern is held against the kind alone, since `*s` would fit every plural.
  const spellings = kind?.source.includes('*') ? [ref.kind.toLowerCase()] : spellingsOfKind(ref);
  return (!kind || spellings.some((spelling) => kind.test(spelling))) && (!name || name.test(ref.name));
}

/** An empty `path` asks about the whole object, as when it is missing. */
export function isIgnored(rules: IgnoreRule[], release: string, ref: ObjectRef, path: string): boolean {
  return rules.some((rule) => !rule.manager && !rule.pin && covers(rule, release, ref, path));
}

export function ruleForObject(
  rules: IgnoreRule[],
  release: string,
  ref: ObjectRef,
  state: string,
  write?: string,
): IgnoreRule | undefined {
  const holds = ({ pin }: IgnoreRule) => !pin || (pin.state === state && pin.write === write);
  return rules.find((rule) => !rule.manager && holds(rule) && covers(rule, release, ref, ''));
}

/** `writers` are the managers of what differs. */
export function ruleFor(
  rules: IgnoreRule[],
  release: string,
  ref: ObjectRef,
  finding: Change & Pinnable & { writers?: string[] },
): IgnoreRule | undefined {
  const { path, writers = [] } = finding;
  const text = rules.length > 0 ? formatPath(path) : '';
  const isByItsManager = ({ manager }: IgnoreRule) =>
    !manager || (writers.length > 0 && writers.every((writer) => manager.test(writer)));
  return rules.find(
    (rule) => covers(rule, release, ref, text) && isByItsManager(rule) && (!rule.pin || fitsPin(rule.pin, finding)),
  );
}

/** Whether the rule is in force for this object, whatever its path. */
export function appliesTo(rule: IgnoreRule, release: string, ref: ObjectRef): boolean {
  const fits = (pattern: RegExp | undefined, text: string) => !pattern || pattern.test(text);
  return (
    !hasExpired(rule) &&
    !rule.isUntrusted &&
    fits(rule.release, release) &&
    fits(rule.namespace, ref.namespace) &&
    isAboutObject(rule, ref)
  );
}

/** Whether the rule is about this place, whatever its manager and pin. */
export function covers(rule: IgnoreRule, release: string, ref: ObjectRef, path: string): boolean {
  return (!rule.path || (path !== '' && rule.path.test(withKeysKept(path)))) && appliesTo(rule, release, ref);
}

/** Whether the rule is pinned to a field below the path `part`. */
export function pinsFieldIn({ pinned }: IgnoreRule, part: string): boolean {
  const [path, around] = [withKeysKept(pinned?.path ?? ''), withKeysKept(part)];
  return path.startsWith(`${around}.`) || path.startsWith(`${around}[`);
}
