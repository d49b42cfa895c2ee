// The live objects that have the names of the next upgrade's hooks. Helm deletes such an object whoever owns it.
import { unless } from '../cluster/api-error.ts';
import { isUserError } from '../core/errors.ts';
import { isCrd } from '../manifest/kinds.ts';
import { byName, byObject, identityOf } from '../manifest/object.ts';
import type { DueHook } from '../preview/extras.ts';
import { deletesPredecessor } from '../release/hooks.ts';
import { ownershipOf } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { CommonLists } from './common-lists.ts';
import type { Inspected } from './model.ts';

/** The drift check has read the hooks that ran in the deployed revision. Of the others, most do not exist. */
export async function withLiveNamesakes<T extends DueHook>(
  snapshot: Snapshot,
  lists: CommonLists,
  { observedHooks = [] }: Inspected,
  hooks: T[],
): Promise<T[]> {
  const named = hooks.filter(({ object }) => object.metadata.name);
  const known = byObject(observedHooks);
  const unread = named.map(async (entry) => {
    const { object } = entry;
    if (known.has(identityOf(object))) return [];
    const all = await unless(isUserError, lists.in(object, object.metadata.namespace ?? '', { metadataOnly: true }));
    return !all || byName(all).has(object.metadata.name) ? [entry] : [];
  });
  for (const entry of await snapshot.observe((await Promise.all(unread)).flat()))
    known.set(identityOf(entry.object), entry);
  return named.map((entry) => {
    const { live, error } = known.get(identityOf(entry.object)) ?? {};
    return { ...entry, live, error };
  });
}

/** Why the live object is not the release's, such as "belongs to release db (shop)". It reads no other record. */
export function whyForeign({ object, hook, live }: DueHook, { current }: Inspected): string | undefined {
  if (!live) return undefined;
  const listings = [{ object, hook, origin: 'hook', source: current } as const];
  const { verdict, reason } = ownershipOf(live, current.release, { listings, others: [] });
  return verdict === 'other-release' || verdict === 'nobody' ? reason : undefined;
}

export const deletesTarget = ({ object, hook }: DueHook) =>
  deletesPredecessor(hook) || (hook.deletePolicies.includes('hook-succeeded') && !isCrd(object));

export const RENAME_THE_HOOK =
  'Rename the hook in the chart. Until then, upgrade with --no-hooks, which skips every hook';
