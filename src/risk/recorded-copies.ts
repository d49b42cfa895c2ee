// What the stored revisions hold of one object.
import { storedDataOf } from '../compare/server-rewrites.ts';
import type { Json } from '../core/json.ts';
import { jsonEqual } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { listingsOf } from '../release/history.ts';
import type { Surroundings } from './surroundings.ts';

/** Whether the Secret is written as a revision had it before `value` first came, as by a rollback. */
export function goesBackBefore(value: Json, written: KubeObject, surroundings: Surroundings): boolean {
  const copies = recordedCopies(written, surroundings).map(storedDataOf);
  const first = copies.findIndex((data) => Object.values(data).includes(value));
  return copies.slice(0, Math.max(first, 0)).some((data) => jsonEqual(data, storedDataOf(written)));
}

/** The object as each stored revision has it, oldest first. */
export function recordedCopies({ kind, metadata }: KubeObject, surroundings: Surroundings): KubeObject[] {
  return surroundings
    .history()
    .flatMap((revision) => listingsOf(revision, false).map((listing) => listing.object))
    .filter((copy) => copy.kind === kind && copy.metadata.name === metadata.name);
}
