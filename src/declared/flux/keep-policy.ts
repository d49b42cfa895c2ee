// Helm reads its keep policy from the live object, and a Kustomization that applies that object may get there first.
import { identityOfRef, type KubeObject, type ObjectRef, refOf } from '../../manifest/object.ts';
import { RESOURCE_POLICY_ANNOTATION, survivesPruning } from '../../manifest/resource-policy.ts';
import { withoutMetadata } from './hand-edits.ts';
import { inventoryOf } from './live.ts';
import { builtAs, type Merge } from './merge.ts';
import { isNotApplied, keyOfObject } from './objects.ts';

const POLICY = ['metadata', 'annotations', RESOURCE_POLICY_ANNOTATION];

/** Each form in which a Kustomization may apply the object. */
function appliesOf(merge: Merge, ref: ObjectRef) {
  const built = [...merge.outcomes.values()].filter(({ state }) => state === 'built');
  return [...built, ...[...merge.earlyBuilds.values()].flat()].flatMap((build) => {
    const written = builtAs(build, ref);
    return written && !isNotApplied(written) ? [{ written, by: keyOfObject(build.kustomization) }] : [];
  });
}

/** `live` without its keep policy, where a Kustomization may take that off before Helm prunes. */
export function asKustomizationsLeaveIt(merge: Merge, live: KubeObject): KubeObject {
  if (!survivesPruning(live) || isNotApplied(live, false)) return live;
  const { edits } = merge.live;
  const keeps = ({ written }: { written: KubeObject }) =>
    written.metadata.annotations?.[RESOURCE_POLICY_ANNOTATION] === undefined
      ? edits.survivesApply(live, POLICY, written)
      : survivesPruning(written);
  const applies = appliesOf(merge, refOf(live));
  const isKept = applies.length > 0 ? applies.every(keeps) : edits.lasts(live, POLICY);
  return isKept ? live : withoutMetadata(live, 'annotations', [RESOURCE_POLICY_ANNOTATION]);
}

/** The Kustomization that applies the object without a keep policy, so that annotating the live one is not enough. */
export function removerOfPolicy(merge: Merge, object: ObjectRef): string | undefined {
  const applies = appliesOf(merge, object);
  const holder = () => merge.live.ofKind('Kustomization').find((each) => inventoryOf(each)?.has(identityOfRef(object)));
  const today = applies.length === 0 ? holder() : undefined;
  return today ? keyOfObject(today) : applies.find(({ written }) => !survivesPruning(written))?.by;
}
