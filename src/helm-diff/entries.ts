import { findChanges } from '../compare/changes.ts';
import { compareText, unique } from '../core/collections.ts';
import type { JsonObject } from '../core/json.ts';
import { isObject, jsonEqual, objectAt, own } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { MASK, type Masker } from '../secrets/masker.ts';
import type { SourcedObject } from './documents.ts';
import type { DiffEntry, EntryChange } from './entry.ts';
import { headerLabel } from './entry.ts';
import type { ObjectPair } from './pairs.ts';
import { headerRef } from './pairs.ts';
import { withDataAlone, withDataDecoded } from './secret-data.ts';

// Turns changed objects into masked entries for helm-diff's formats.

export interface EntryOptions {
  namespace: string;
  masker: Masker;
  decodesSecrets?: boolean;
}

const ORDER: EntryChange[] = ['OWNERSHIP', 'MODIFY', 'REMOVE', 'ADD'];

export function toEntries(pairs: ObjectPair[], options: EntryOptions): DiffEntry[] {
  if (!options.masker.showSecrets) for (const pair of pairs) learnPair(pair, options.masker);
  return pairs
    .filter(hasLinesToShow)
    .map((pair) => toEntry(pair, options))
    .sort((a, b) => ORDER.indexOf(a.change) - ORDER.indexOf(b.change) || compareText(a.label, b.label));
}

/** The versions of the object that are not printed. */
const unshownOf = ({ recorded, after }: ObjectPair) =>
  [recorded, after?.rendered?.object].flatMap((object) => object ?? []);

/** Entries show whole objects, so the masker first learns what a comparison of any two versions would hide. */
function learnPair(pair: ObjectPair, masker: Masker): void {
  const versions = unique(
    [pair.before?.object, pair.after?.object, ...unshownOf(pair)].flatMap((object) => object ?? []),
  );
  for (const [index, from] of versions.entries())
    for (const to of versions.slice(index + 1))
      for (const change of findChanges(from, to, 'neither')) masker.learnChange(from.kind, change);
}

/** A predicted write may leave the object as it is, as an empty `clusterIP` does. */
function hasLinesToShow({ before, after }: ObjectPair): boolean {
  return !before || !after || !jsonEqual(withDataAlone(before.object), withDataAlone(after.object));
}

function toEntry(pair: ObjectPair, options: EntryOptions): DiffEntry {
  const { before, after, label, owners } = pair;
  const ref = headerRef((before ?? (after as SourcedObject)).object, options.namespace);
  const named = { ref, label: label ?? headerLabel(ref) };
  if (owners) return { ...named, change: 'OWNERSHIP', before: owners[0], after: owners[1] };
  const readable = options.decodesSecrets ? withDataDecoded : withDataAlone;
  const [from, to] = [before, after].map((side) => side && readable(side.object));
  return {
    ...named,
    change: before && after ? 'MODIFY' : before ? 'REMOVE' : 'ADD',
    source: (after ?? before)?.source,
    ...masked(ref.kind, from, to, unshownOf(pair), options.masker),
  };
}

function masked(
  kind: string,
  from: KubeObject | undefined,
  to: KubeObject | undefined,
  others: KubeObject[],
  masker: Masker,
) {
  const sides = masker.change(kind, { path: [], from, to }, others) as { from?: JsonObject; to?: JsonObject };
  // Key by key, so that a key which takes over another's value still shows as changed.
  if (kind === 'Secret' && isObject(from?.data) && isObject(to?.data) && sides.to) {
    const shownKeys = Object.keys(objectAt(sides.to, 'data'));
    const data = Object.entries(to.data).map(([key, value], index) => {
      const earlier = own(from.data, key);
      const change = { path: ['data', key], from: jsonEqual(earlier, value) ? undefined : earlier, to: value };
      return [shownKeys[index] ?? MASK, masker.change(kind, change).to];
    });
    sides.to = { ...sides.to, data: Object.fromEntries(data) };
  }
  return { before: sides.from, after: sides.to };
}
