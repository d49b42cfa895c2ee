// The one comparison of values. It says what differs to the API server, and nothing about whether that matters.
import { isObject, type Json, type JsonObject, jsonEqual, own } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { elementLabel, keyText, type PathStep } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { isAssigned } from './assigned.ts';
import { shapeOf } from './builtin-shapes.ts';
import { hasUniqueNames, type Pair, pairByKeys, pairInAnyOrder, pairInOrder } from './pairing.ts';
import { scalarsEqual, stored, zeroOf } from './scalars.ts';
import { ANY, type Shape } from './shape.ts';

export interface Change {
  path: FieldPath;
  change: 'modified' | 'added' | 'removed';
  from?: Json;
  to?: Json;
  /** The change lies in a field that the shape does not declare. */
  undeclared?: boolean;
  /** Only the order of a list differs; `from` and `to` name its elements. */
  reordered?: boolean;
  /** The change lies in the data of a Secret that is embedded in another object, or replaces a `secretKeyRef`. */
  inSecret?: boolean;
  /** For a change inside something that is added or removed whole: the length of the path to that whole. */
  wholeAt?: number;
  /** The default that the side without the field has instead. */
  fallback?: Json;
}

/** Which sides were read from a cluster. A written side may leave out defaults; a live one holds assigned values. */
export type LiveSides = 'neither' | 'second' | 'both';

const SERVER_METADATA = new Set(
  `name namespace uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds
  managedFields selfLink`.split(/\s+/),
);

export function findChanges(from: KubeObject, to: KubeObject, live: LiveSides, shape = shapeOf(from)): Change[] {
  const walk = new Walk(from, live, to);
  walk.compare(comparablePart(from), comparablePart(to), shape);
  if (live === 'neither') return walk.changes;
  return walk.changes.filter((change) => {
    const assignedAfter = change.change === 'removed' || isAssigned(change.path, change.to, to);
    if (change.change === 'added') return !assignedAfter;
    return !(live === 'both' && assignedAfter && isAssigned(change.path, change.from, from));
  });
}

/** For data without a schema, such as a release's values. */
export function findValueChanges(from: JsonObject, to: JsonObject): Change[] {
  const walk = new Walk({ apiVersion: '', kind: '', metadata: { name: '' } }, 'neither');
  walk.compare(from, to, ANY);
  return walk.changes;
}

/** The keys that one side sets to null and the other lacks. In values, such a null takes away the chart's default. */
export function findNullChanges(from: Json | undefined, to: Json | undefined, path: string[] = []): Change[] {
  if (from === undefined && to === null) return [{ path, change: 'added', to }];
  if (from === null && to === undefined) return [{ path, change: 'removed', from }];
  if (path.length > LIMITS.nesting) return [];
  const keys = new Set([from, to].flatMap((side) => (isObject(side) ? Object.keys(side) : [])));
  return [...keys].flatMap((key) => findNullChanges(own(from, key), own(to, key), [...path, key]));
}

export function comparablePart(object: KubeObject): JsonObject {
  const { apiVersion: _apiVersion, kind: _kind, status: _status, ...fields } = object;
  const metadata = Object.entries(fields.metadata).filter(([key]) => !SERVER_METADATA.has(key));
  return { ...fields, metadata: Object.fromEntries(metadata) };
}

const NOTHING: JsonObject = {};
const QUICK_EQUALITY_DEPTH = 4;
const refersToVariable = (item: Json) => String(own(item, 'value')).includes('$(');

function isSecretMember(key: string, holder: JsonObject): boolean {
  if (key === 'value') return isObject(holder.valueFrom) && isObject(holder.valueFrom.secretKeyRef);
  return isSecretData(key, holder);
}

const isSecretData = (key: string, holder: JsonObject) =>
  (key === 'data' || key === 'stringData') && holder.kind === 'Secret';

class Walk {
  readonly changes: Change[] = [];
  private readonly path: PathStep[] = [];
  private readonly root: KubeObject;
  private readonly secondRoot: KubeObject;
  private readonly live: LiveSides;
  /** While a Secret's data is walked: the length of its path. */
  private secretDataAt = Number.POSITIVE_INFINITY;

  constructor(root: KubeObject, live: LiveSides, secondRoot = root) {
    this.root = root;
    this.secondRoot = secondRoot;
    this.live = live;
  }

  compare(from: Json | undefined, to: Json | undefined, shape: Shape): void {
    // A shortcut: most large subtrees, such as a CRD's schema, are identical, and plain equality is cheaper than the
    // walk.
    if (from === to || (this.path.length === QUICK_EQUALITY_DEPTH && jsonEqual(from, to))) return;
    const before = this.changes.length;
    // The server stores values that are too deep for the stack. Below the limit, they are one change.
    if (this.path.length > LIMITS.nesting) {
      this.report(from, to);
    } else if (this.isSecretStructure(from) || this.isSecretStructure(to)) {
      if (!jsonEqual(from, to)) this.report(from, to);
    } else if ((from === undefined || isObject(from)) && (to === undefined || isObject(to))) {
      this.objects(from ?? NOTHING, to ?? NOTHING, shape);
    } else if ((from === undefined || Array.isArray(from)) && (to === undefined || Array.isArray(to))) {
      this.lists(from, to, shape);
    } else if (from === undefined || to === undefined || !scalarsEqual(from, to, shape)) {
      this.report(from, to);
    }
    // Something that holds nothing to report, such as `emptyDir: {}`, is itself the difference.
    const oneSided = from === undefined || to === undefined;
    if (oneSided && this.changes.length === before && !shape.dropsZero) this.report(from, to);
    if (oneSided) this.markWhole(before);
  }

  /** A Secret's value that YAML read as a map or a list is one change, since a path into it would show it. */
  private isSecretStructure(value: Json | undefined): boolean {
    const depth = this.path.length - this.secretDataAt;
    return Array.isArray(value) ? depth >= 0 : depth > 0 && isObject(value);
  }

  private markWhole(start: number): void {
    for (const change of this.changes.slice(start)) change.wholeAt = this.path.length;
  }

  private report(from: Json | undefined, to: Json | undefined): void {
    const path = [...this.path];
    if (from === undefined) this.changes.push({ path, change: 'added', to });
    else if (to === undefined) this.changes.push({ path, change: 'removed', from });
    else this.changes.push({ path, change: 'modified', from, to });
  }

  private objects(writtenFrom: JsonObject, writtenTo: JsonObject, shape: Shape, skipped?: string[]): void {
    const from = shape.normalize?.(writtenFrom) ?? writtenFrom;
    const to = shape.normalize?.(writtenTo) ?? writtenTo;
    for (const key of Object.keys(from)) {
      if (from[key] !== own(to, key)) this.member(key, from, to, shape);
    }
    for (const key of Object.keys(to)) {
      if (!Object.hasOwn(from, key) && !skipped?.includes(key)) this.member(key, from, to, shape);
    }
  }

  private member(key: string, from: JsonObject, to: JsonObject, shape: Shape): void {
    const declared = shape.field?.(key);
    const before = this.changes.length;
    const outer = this.secretDataAt;
    const holder = this.path.length === 0 ? this.root : undefined;
    this.path.push(key);
    if (isSecretData(key, holder ?? from) || isSecretData(key, to)) this.secretDataAt = this.path.length;
    if (declared) this.field(key, from, to, shape, declared);
    else this.entry(own(from, key), own(to, key), shape.element ?? ANY);
    this.path.pop();
    this.secretDataAt = outer;
    if (!declared && shape.closed) for (const change of this.changes.slice(before)) change.undeclared = true;
    if (isSecretMember(key, from) || isSecretMember(key, to)) {
      for (const change of this.changes.slice(before)) change.inSecret = true;
    }
  }

  private field(key: string, from: JsonObject, to: JsonObject, parent: Shape, shape: Shape): void {
    const first = stored(own(from, key), shape);
    const second = stored(own(to, key), shape);
    const defaultIn = (lacking: JsonObject, counterpart: JsonObject, root: KubeObject) =>
      parent.defaultOf?.(key, { parent: lacking, counterpart, root });
    const before = this.changes.length;
    if (first === undefined && second !== undefined && this.live !== 'both') {
      this.compare(defaultIn(from, to, this.root), second, shape);
      this.restate(before, 'added', 'from');
    } else if (second === undefined && first !== undefined && this.live === 'neither') {
      this.compare(first, defaultIn(to, from, this.secondRoot), shape);
      this.restate(before, 'removed', 'to');
    } else this.compare(first, second, shape);
  }

  /** A value that differs from the default which stood in for the other side was added or removed, not modified. */
  private restate(start: number, change: Change['change'], standIn: 'from' | 'to'): void {
    for (const found of this.changes.slice(start)) {
      if (found.change !== 'modified') continue;
      found.change = change;
      found.fallback = found[standIn];
      delete found[standIn];
    }
  }

  /** In a map the key itself is data, so even a zero counts. A null is absence, or the zero that Go made of it. */
  private entry(from: Json | undefined, to: Json | undefined, shape: Shape): void {
    const zero = zeroOf(shape);
    if ((from === null && jsonEqual(to, zero)) || (to === null && jsonEqual(from, zero))) return;
    this.present(from ?? undefined, to ?? undefined, shape);
  }

  private present(from: Json | undefined, to: Json | undefined, shape: Shape): void {
    const before = this.changes.length;
    this.compare(from, to, shape);
    if ((from === undefined) !== (to === undefined) && this.changes.length === before) this.report(from, to);
  }

  private lists(writtenFrom: Json[] | undefined, writtenTo: Json[] | undefined, shape: Shape): void {
    const element = shape.element ?? ANY;
    const from = (writtenFrom ?? []).map((item) => item ?? zeroOf(element));
    const to = (writtenTo ?? []).map((item) => item ?? zeroOf(element));
    const equal = (a: Json, b: Json) => this.equal(a, b, element);
    const unordered = shape.order === 'irrelevant' || shape.order === 'set';
    if (from.some(isObject) || to.some(isObject)) {
      const keys = shape.keys ?? (!unordered && hasUniqueNames(from) && hasUniqueNames(to) ? ['name'] : undefined);
      if (keys) this.keyedLists(from, to, keys, shape);
      else this.pairs((unordered ? pairInAnyOrder : pairInOrder)(from, to, equal), element);
    } else if (shape.order === 'set') {
      this.sets(from, to);
    } else if (from.length !== to.length || !from.every((item, index) => equal(item, to[index] as Json))) {
      if (!unordered || pairInAnyOrder(from, to, equal).length > 0) this.report(writtenFrom, writtenTo);
    }
  }

  private sets(from: Json[], to: Json[]): void {
    const [first, second] = [new Set(from.map(keyText)), new Set(to.map(keyText))];
    const removed = from.filter((item) => !second.has(keyText(item)));
    const added = to.filter((item) => !first.has(keyText(item)));
    this.pairs([...removed.map((from) => ({ from })), ...added.map((to) => ({ to }))], ANY);
  }

  private keyedLists(from: Json[], to: Json[], keys: string[], shape: Shape): void {
    const element = shape.element ?? ANY;
    const pairs = pairByKeys(from, to, keys, (item, key) => {
      const parent = isObject(item) ? item : NOTHING;
      const written = stored(own(item, key), element.field?.(key) ?? ANY);
      return written ?? element.defaultOf?.(key, { parent, counterpart: parent, root: this.root });
    });
    this.pairs(pairs, element, keys);
    const { order = 'counts' } = shape;
    if (order !== 'counts' && !(order === 'unless-referenced' && to.some(refersToVariable))) return;
    const shared = pairs.filter((pair) => pair.from !== undefined && pair.to !== undefined);
    const positions = new Map(to.map((item, index) => [item, index]));
    const position = (pair: Pair) => positions.get(pair.to ?? null) ?? 0;
    const reordered = shared.toSorted((a, b) => position(a) - position(b));
    const names = (list: Pair[]) => list.map(({ keys }) => elementLabel({ keys, item: null }).replace(/^.*?=/, ''));
    const [before, after] = [names(shared), names(reordered)];
    if (!jsonEqual(before, after))
      this.changes.push({ path: [...this.path], change: 'modified', from: before, to: after, reordered: true });
  }

  private pairs(pairs: Pair[], shape: Shape, keys: string[] = []): void {
    for (const { from, to, ...element } of pairs) {
      this.path.push({ ...element, item: to ?? from ?? null });
      const before = this.changes.length;
      // The path of a new element already shows its key. One that is gone is reported whole.
      if (from === undefined && isObject(to)) this.objects(NOTHING, to, shape, keys.slice(0, 1));
      else if (from !== undefined && to !== undefined) this.compare(from, to, shape);
      if ((from === undefined || to === undefined) && this.changes.length === before) this.report(from, to);
      if (from === undefined) this.markWhole(before);
      this.path.pop();
    }
  }

  private equal(from: Json, to: Json, shape: Shape): boolean {
    const before = this.changes.length;
    this.compare(from, to, shape);
    return this.changes.splice(before).length === 0;
  }
}
