// What the API server makes of Helm's server-side apply, worked out from `managedFields`.

import { isUnmapped, respelled } from '../../compare/other-versions.ts';
import type { Shape } from '../../compare/shape.ts';
import { ANY, keysOfElement, memberShape } from '../../compare/shape.ts';
import { cached, groupBy, indexBy, unique } from '../../core/collections.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { canonicalJson, isObject, jsonEqual, own, parseJson, setOwn } from '../../core/json.ts';
import type { FieldPath, PathStep } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Method } from '../model.ts';

export interface Conflict {
  path: FieldPath;
  managers: string[];
}

/** One manager's share of `managedFields` at some place. */
interface Claim {
  manager: string;
  fields: JsonObject;
  /** The manager wrote through another API version, and `fields` are spelled as that version has them. */
  isOfOtherVersion?: boolean;
  /** The claim covers all that lies below. */
  isWhole?: boolean;
}

interface Place {
  path: FieldPath;
  shape: Shape;
  /** What Helm applied last time. */
  helms: Claim[];
  others: Claim[];
}

/** With `takesOver`, Helm first makes what it wrote client-side part of what it has applied. */
export function applyServerSide(
  next: KubeObject,
  live: KubeObject,
  shape: Shape,
  { takesOver, manager: helm = 'helm' }: Method,
) {
  const entries = live.metadata.managedFields ?? [];
  const entriesOf = (isHelms: boolean) =>
    entries.filter(
      ({ manager, operation, subresource }) =>
        (manager === helm && !subresource && (operation === 'Apply' || takesOver)) === isHelms,
    );
  const claims = (isHelms: boolean) =>
    entriesOf(isHelms).map((entry): Claim => {
      const { manager = 'unknown', fieldsV1 = {}, apiVersion = next.apiVersion } = respelled(entry, next);
      return { manager, fields: fieldsV1, isOfOtherVersion: apiVersion !== next.apiVersion };
    });
  const unmapped = entriesOf(false).filter((entry) => isUnmapped(respelled(entry, live), live));
  const apply = new Apply(
    next,
    entries.length === 0,
    unmapped.map(({ manager = 'unknown' }) => manager),
  );
  const stored = apply.merge(next, live, { path: [], shape, helms: claims(true), others: claims(false) }) as KubeObject;
  // Where the status is a subresource, the server takes none from an apply.
  const ignoresStatus = entries.some(({ subresource }) => subresource === 'status');
  return { stored, conflicts: apply.conflicts.filter(({ path }) => !ignoresStatus || path[0] !== 'status') };
}

class Apply {
  readonly conflicts: Conflict[] = [];
  private readonly root: KubeObject;
  /** Without `managedFields`, the server takes all that is there to be someone else's. */
  private readonly isUntracked: boolean;
  /** The managers whose fields cannot be found in this API version. */
  private readonly unmapped: string[];

  constructor(root: KubeObject, isUntracked: boolean, unmapped: string[]) {
    this.unmapped = unmapped;
    this.root = root;
    this.isUntracked = isUntracked;
  }

  /** `next` is absent where Helm does not apply this part. So is the result where nothing is left of it. */
  merge(next: Json | undefined, live: Json | undefined, place: Place): Json | undefined {
    const { shape, helms, others } = place;
    if (live === undefined || live === null) {
      this.add(next, place);
      return next ?? undefined;
    }
    if (next === undefined && helms.length === 0) return live;
    if (!shape.atomic && isObject(live) && (next == null || isObject(next)))
      return this.mergeMaps(next ?? {}, live, place);
    const isMerged = shape.keys !== undefined || shape.order === 'set';
    if (isMerged && Array.isArray(live) && (next == null || Array.isArray(next)))
      return this.mergeLists(next ?? [], live, place);
    if (next === undefined) return others.length > 0 ? live : undefined;
    const managers = this.ownersOf(place);
    if (managers.length > 0 && !jsonEqual(next, live)) this.conflicts.push({ path: place.path, managers });
    return next ?? undefined;
  }

  /**
   * A field can be owned and yet absent: the server stores no `false`, `""` or `[]` in most fields, and no `stringData`.
   * To apply it counts as a change, even with the owner's value.
   */
  private add(next: Json | undefined, place: Place): void {
    const { path, shape, others } = place;
    if (next == null || others.length === 0) return;
    const managers = unique(others.filter(ownsItself).map(({ manager }) => manager));
    if (managers.length > 0) this.conflicts.push({ path, managers });
    else if (isObject(next)) {
      for (const [key, value] of Object.entries(next))
        this.add(
          value,
          descend(place, key, memberShape(shape, key), (fields) => own(fields, `f:${key}`)),
        );
    }
  }

  /** An edit through any version takes the field from Helm, so one that nobody lists may be an unmapped manager's. */
  private ownersOf({ path, helms, others }: Place): string[] {
    if (this.isUntracked) return ['before-first-apply'];
    const isUnlisted = helms.length + others.length === 0 && path[0] !== 'metadata';
    return unique(isUnlisted ? this.unmapped : others.map(({ manager }) => manager));
  }

  private mergeMaps(next: JsonObject, live: JsonObject, place: Place): JsonObject | null {
    const merged: JsonObject = {};
    for (const key of unique([...Object.keys(live), ...Object.keys(next)])) {
      const below = this.placeOfField(place, key, live);
      // A declared field stays while anyone owns something in it; an entry of a map, only while they own the entry.
      const isHeld = place.shape.field?.(key) ? below.others.length > 0 : below.others.some(ownsItself);
      if (own(next, key) === undefined && below.helms.length > 0 && !isHeld) continue;
      const value = this.merge(own(next, key), own(live, key), below);
      if (value !== undefined) setOwn(merged, key, value);
    }
    // What pruning has emptied is null, even where Helm applies it empty.
    return Object.keys(merged).length === 0 && Object.keys(live).length > 0 ? null : merged;
  }

  /**
   * The server converts an object before it compares owners, and we cannot. So a field that nobody lists, and that is no
   * plain default, counts as that of whoever lists a field beside it which only their API version has.
   */
  private placeOfField(place: Place, key: string, live: JsonObject): Place {
    const below = descend(place, key, memberShape(place.shape, key), (fields) => own(fields, `f:${key}`));
    const value = own(live, key);
    if (value === undefined || below.helms.length + below.others.length > 0) return below;
    const respelling = (claims: Claim[]): Claim[] =>
      claims
        .filter(({ fields, isOfOtherVersion }) => isOfOtherVersion && listsAbsentField(fields, live))
        .map(({ manager }) => ({ manager, fields: {}, isWhole: true }));
    const [helms, others] = [respelling(place.helms), respelling(place.others)];
    if (helms.length + others.length === 0) return below;
    const isDefault = value === place.shape.defaultOf?.(key, { parent: live, counterpart: live, root: this.root });
    return isDefault || place.path[0] === 'metadata' ? below : { ...below, helms, others };
  }

  private mergeLists(next: Json[], live: Json[], place: Place): Json[] {
    const { keys, element = ANY } = place.shape;
    const keysOf = (item: Json) => keys && keysOfElement(item, keys, element, this.root);
    const identify = (item: Json) => canonicalJson(keysOf(item) ?? item);
    const indexes = new Map<JsonObject, Map<string, Json | undefined>>();
    const keyEntries = (item: Json) => Object.entries(keysOf(item) ?? {});
    const firstKey = (item: Json) => canonicalJson(keyEntries(item)[0]?.[1] ?? null);
    const byFirstKey = [groupBy(next, firstKey), groupBy(live, firstKey)];
    // As in the path of a change, only the first key is named where that is enough.
    const namedKeys = (item: Json) =>
      keyEntries(item).slice(0, byFirstKey.some((side) => (side.get(firstKey(item))?.length ?? 0) > 1) ? undefined : 1);
    const placeOf = (item: Json) =>
      descend(place, { keys: keys && Object.fromEntries(namedKeys(item)), item }, element, (fields) =>
        cached(indexes, fields, () => elementsIn(fields)).get(identify(item)),
      );
    const [wanted, current] = [indexBy(next, identify), groupBy(live, identify)];
    const repeated = new Set(next.filter((item) => wanted.get(identify(item)) !== item).map(identify));
    return inAppliedOrder(next, live, identify).flatMap((item) => {
      // The server refuses a key that is there twice before it merges anything.
      if (repeated.has(identify(item))) return [item];
      const [applied, below] = [wanted.get(identify(item)), placeOf(item)];
      // An element goes whole, with whatever others have put into it, unless they own the element itself.
      if (applied === undefined && below.helms.length > 0 && !below.others.some(ownsItself)) return [];
      if (applied === undefined) return [this.merge(undefined, item, below) ?? item];
      const namesakes = current.get(identify(item)) ?? [];
      if (namesakes.length > 1) return [this.replaceRepeated(applied, below)];
      return [this.merge(applied, namesakes[0], below) ?? item];
    });
  }

  /**
   * Live elements that share a key are one value to the server, owned by whoever repeated it. The applied element takes
   * the place of them all and counts as new, so it conflicts even where the values are equal.
   */
  private replaceRepeated(applied: Json, place: Place): Json {
    const managers = this.ownersOf({ ...place, others: place.others.filter(ownsItself) });
    if (managers.length > 0) this.conflicts.push({ path: place.path, managers });
    return applied;
  }
}

const listsAbsentField = (fields: JsonObject, live: JsonObject) =>
  Object.keys(fields).some(
    (name) => name.startsWith('f:') && name !== 'f:status' && !Object.hasOwn(live, name.slice(2)),
  );

const ownsItself = ({ fields }: Claim) => Object.hasOwn(fields, '.') || Object.keys(fields).length === 0;

function descend(place: Place, step: PathStep, shape: Shape, child: (fields: JsonObject) => Json | undefined): Place {
  const below = (claims: Claim[]) =>
    claims.flatMap((claim) => {
      const fields = claim.isWhole ? claim.fields : child(claim.fields);
      return isObject(fields) ? [{ ...claim, fields }] : [];
    });
  return { path: [...place.path, step], shape, helms: below(place.helms), others: below(place.others) };
}

function elementsIn(fields: JsonObject): Map<string, Json | undefined> {
  const elements = Object.entries(fields).filter(([key]) => /^[kv]:/.test(key));
  return new Map(elements.map(([key, below]) => [canonicalJson(parseJson(key.slice(2))), below]));
}

/** The applied elements in their order. Each of the others stays behind the shared element that it followed. */
function inAppliedOrder(next: Json[], live: Json[], identify: (item: Json) => string): Json[] {
  const [wanted, current] = [new Set(next.map(identify)), new Set(live.map(identify))];
  const shared = next.map(identify).filter((id) => current.has(id));
  const ordered: Json[] = [];
  let [position, sharedDone] = [0, 0];
  for (const item of next) {
    for (; position < live.length && identify(live[position] as Json) !== shared[sharedDone]; position++) {
      if (!wanted.has(identify(live[position] as Json))) ordered.push(live[position] as Json);
    }
    if (identify(item) === shared[sharedDone]) [position, sharedDone] = [position + 1, sharedDone + 1];
    ordered.push(item);
  }
  return [...ordered, ...live.slice(position).filter((item) => !wanted.has(identify(item)))];
}
