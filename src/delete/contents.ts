// The custom resources that no record lists, and that must go while their operator still runs.
import { isCustom } from '../cluster/absence.ts';
import { someOf } from '../core/text.ts';
import { isCrd } from '../manifest/kinds.ts';
import { identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { OURS, ownershipByMarks } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { Cascade, isHolder } from '../risk/cascade.ts';
import { survey } from '../survey/survey.ts';
import type { Candidate, DeleteOptions, Inventory } from './model.ts';
import { goingIn, stayingIn, subjectOfInventory } from './staying.ts';

/** `alongside` are the objects that other releases of this run delete. */
export async function addContents(
  snapshot: Snapshot,
  inventory: Inventory,
  alongside: () => KubeObject[],
  options: DeleteOptions,
): Promise<void> {
  const { release, leading, candidates, warnings } = inventory;
  const going = goingIn(inventory, options);
  const holders = going.flatMap(({ live }) => (live && isHolder(live) ? live : []));
  // A CRD that stays may still hold what the release's resources made.
  const stayingCrds = stayingIn(inventory, options).flatMap(({ live, optIn }) =>
    live && isCrd(live) && optIn ? live : [],
  );
  if (holders.length + stayingCrds.length === 0) return;

  const { held, left } = await survey(snapshot, subjectOfInventory(inventory), (surroundings) => {
    const cascade = new Cascade([...going.map(({ object }) => object), ...alongside()], surroundings);
    const contentsOf = (holder: KubeObject, orOrphaned: boolean) =>
      cascade
        .contentsOf(holder)
        .found.filter(({ live }) => isCustom(live))
        .map(
          ({ resource, live }): Candidate =>
            cascade.isDependant(live, orOrphaned)
              ? {
                  object: live,
                  resource,
                  live,
                  origin: 'dependant',
                  ownership: OURS,
                  note: 'owned by an object of the release',
                }
              : {
                  object: live,
                  resource,
                  live,
                  origin: 'content',
                  ownership: ownershipByMarks(live, release),
                  note: "not the release's, but in its CRD or Namespace",
                },
        );
    return {
      held: holders.flatMap((holder) => contentsOf(holder, true)),
      // Only a resumed delete can have removed an owner, so only then is an orphan taken for the release's.
      left: stayingCrds.map((crd) => ({ crd, contents: contentsOf(crd, leading?.progress.passed !== undefined) })),
    };
  });

  for (const { crd, contents } of left) {
    const stranded = contents.filter(
      ({ origin, object }) => origin === 'content' && object.metadata.finalizers?.length,
    );
    const names = someOf(
      stranded.map(({ object }) => nameOf(object, release.namespace)),
      10,
    );
    if (names)
      warnings.push(`if this release runs the operator of ${nameOf(crd)}, nothing will be left to finalize ${names}`);
  }
  const isHooks = ({ object }: Candidate) => candidates.get(identityOf(object))?.ownership.verdict === 'hook';
  const early = [
    ...held.filter((candidate) => !isHooks(candidate) && (candidate.origin === 'dependant' || options.allowDataLoss)),
    ...left
      .flatMap(({ contents }) => contents)
      .filter(({ object, origin }) => origin === 'dependant' && !candidates.has(identityOf(object))),
  ];
  for (const candidate of early) candidates.set(identityOf(candidate.object), candidate);
}
