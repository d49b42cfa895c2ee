// What the stored revisions hold of one object.
import { storedDataOf } from '../compare/server-rewrites.ts';
import { cached, groupBy } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { jsonEqual } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { listingsOf, type StoredRevision } from '../release/history.ts';
import type { Surroundings } from './surroundings.ts';

/** Whether the Secret is written as a revision had it before `value` first came, as by a rollback. */
export function goesBackBefore(value: Json, written: KubeObject, surroundings: Surroundings): boolean {
  const copies = recordedCopies(written, surroundings).map(storedDataOf);
  const first = copies.findIndex((data) => Object.values(data).includes(value));
  return copies.slice(0, Math.max(first, 0)).some((data) => jsonEqual(data, storedDataOf(written)));
}

const kindAndName = ({ kind, metadata }: KubeObject) => `${kind}/${metadata.name}`;
const indexes = new WeakMap<StoredRevision, Map<string, KubeObject[]>>();

/** The object as each stored revision has it, oldest first. */
export function recordedCopies(
  object: KubeObject,
  surroundings: Surroundings,
  counts = (_: StoredRevision) => true,
): KubeObject[] {
  return surroundings
    .history()
    .filter(counts)
    .flatMap((revision) => {
      const index = () =>
        groupBy(
          listingsOf(revision, false).map((listing) => listing.object),
          kindAndName,
        );
      return cached(indexes, revision, index).get(kindAndName(object)) ?? [];
    });
}
