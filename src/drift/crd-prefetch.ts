// Speed-ups: CRDs are large, so the server sends them while we do other work.
import { setImmediate } from 'node:timers/promises';
import type { Cluster } from '../cluster/cluster.ts';
import { type Located, type Observed, withinNestingLimit } from '../cluster/live-objects.ts';
import { CRDS } from '../cluster/resource.ts';
import { builtinShape } from '../compare/builtin-shapes.ts';
import { unique } from '../core/collections.ts';
import { startEarly } from '../core/errors.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { changesOf } from './object-drift.ts';

const SMALLEST_SLOW_MANIFEST = 200_000;
// Only a guess at the names: a read that the parsed manifest does not ask for is never used.
const CRD_NAME = /\nkind: CustomResourceDefinition\nmetadata:\n(?: .*\n){0,50}? {2}name: ([a-z\d][a-z\d.-]*)\n/g;

/** Asks for the CRDs of a manifest that is not parsed yet. Gives a function that hands each read to its object. */
export async function readCrdsEarly(cluster: Cluster, manifest: string): Promise<(located: Located) => Located> {
  const matches = manifest.length < SMALLEST_SLOW_MANIFEST ? [] : [...manifest.matchAll(CRD_NAME)];
  const names = unique(matches.map(([, name]) => name as string));
  const reads = new Map(names.map((name) => [name, startEarly(cluster.get(CRDS, '', name))]));
  // The requests leave on the next turn of the event loop.
  if (reads.size > 0) await setImmediate();
  return (located) => {
    const isCrd = located.resource?.kind === CRDS.kind && located.resource.apiVersion === CRDS.apiVersion;
    return isCrd ? { ...located, reading: reads.get(located.object.metadata.name) } : located;
  };
}

/** Compares the first of a custom kind's objects ahead of its turn, which asks for the schema if that is needed. */
export function readSchemaEarly(snapshot: Snapshot, objects: Observed[]): void {
  const custom = objects.slice(0, 1).filter(({ object }) => !builtinShape(object));
  for (const { object, resource, live } of withinNestingLimit(custom))
    if (resource && live) startEarly(changesOf(snapshot, object, { resource, live }));
}
