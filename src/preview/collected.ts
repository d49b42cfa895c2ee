// Finds the dropped objects that Helm leaves for their policy's sake, and that go with an owner all the same.
import { identityOf } from '../manifest/object.ts';
import { deletesPredecessor, hooksOfEvent } from '../release/hooks.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { hasOwners, needingDisowning } from '../risk/cascade.ts';
import { survey } from '../survey/survey.ts';
import { orphansItsPods, outlivesPruning } from './effects.ts';
import type { Upgrade } from './model.ts';

export async function findCollected(snapshot: Snapshot, upgrade: Upgrade): Promise<Upgrade['collected']> {
  const { request, operation, targets, dropped, hooks } = upgrade;
  const lives = dropped.flatMap(({ live }) => live ?? []);
  const kept = lives.filter((live) => hasOwners(live) && outlivesPruning({ request }, live));
  if (kept.length === 0) return undefined;
  const deleted = [
    ...lives.filter((live) => !outlivesPruning(upgrade, live)),
    ...targets.flatMap(({ live, isRecreated }) => (live && isRecreated && !orphansItsPods(live) ? live : [])),
    ...[`pre-${operation}`, `post-${operation}`]
      .flatMap((event) => hooksOfEvent(hooks, event))
      .flatMap(({ hook, object }) => (deletesPredecessor(hook) ? object : [])),
  ];
  const collected = await survey(snapshot, { release: request, revisions: [] }, (surroundings) =>
    needingDisowning(kept, deleted, surroundings),
  );
  return new Set(collected.map(identityOf));
}
