// A Kustomization builds a new commit at once, also while its own spec or its variables are still on their way.
import { unless } from '../../cluster/api-error.ts';
import { indexBy } from '../../core/collections.ts';
import { isUserError } from '../../core/errors.ts';
import { identityOf } from '../../manifest/object.ts';
import { variablesOf } from './build.ts';
import { withAppliedNames } from './encrypted.ts';
import type { WalkContext } from './kustomizations.ts';
import { inventoryOf } from './live.ts';
import type { EarlyBuild, Merge } from './merge.ts';
import { keyOfObject, referenceIn, referenceTo, specOf } from './objects.ts';
import { type IntermediateState, intermediateStates } from './races.ts';

/** Fills in `merge.earlyBuilds`. Parents come first, since what they apply early is an input of their children. */
export async function addEarlyBuilds(context: WalkContext, merge: Merge): Promise<void> {
  for (const [key, { kustomization, state }] of merge.outcomes) {
    if (!merge.live.objects.has(key) || (state !== 'built' && state !== 'unchanged')) continue;
    const states = (await intermediateStates(merge, referenceTo(kustomization))).filter(({ lags }) => lags.length > 0);
    // A build that fails applies nothing.
    const builds = await Promise.all(states.map((each) => unless(isUserError, buildIn(context, merge, each))));
    if (states.length > 0)
      merge.earlyBuilds.set(
        key,
        builds.flatMap((build) => build ?? []),
      );
  }
}

async function buildIn(
  { sources, builder, masker }: WalkContext,
  merge: Merge,
  { object: kustomization, lookup, lags, hasOldSpec }: IntermediateState,
): Promise<EarlyBuild | undefined> {
  const [key, { sourceRef, kubeConfig }] = [keyOfObject(kustomization), specOf(kustomization)];
  const artifact = await sources.artifactOf(referenceIn(kustomization, sourceRef), lookup, merge.generators());
  if (!artifact || kubeConfig) return undefined;
  const { objects, secrets } = await builder.build(artifact, kustomization, await variablesOf(kustomization, lookup));
  for (const secret of secrets) masker.learnWhole(secret);
  masker.learnObjects(objects);
  const applied = [...(inventoryOf(merge.live.objects.get(key))?.keys() ?? [])];
  const race = `the new files of ${key} with ${(hasOldSpec ? lags.with(0, 'its old spec') : lags).join(' and ')}`;
  return {
    kustomization,
    objects: indexBy(withAppliedNames(objects.map(merge.live.asBuilt), applied), identityOf),
    secrets,
    race,
  };
}
