// Helm reads its keep policy from the live object, and a Kustomization that applies that object may get there first.
import type { UpgradeResult } from '../../compare/result.ts';
import { identityOfRef, type KubeObject, type ObjectRef, refOf } from '../../manifest/object.ts';
import { RESOURCE_POLICY_ANNOTATION, survivesPruning } from '../../manifest/resource-policy.ts';
import { KEEP_IT } from '../../risk/rules/deleted-data.ts';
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

/** Annotating the live object is not enough where a Kustomization applies it without the annotation. */
export function withLastingRemedy(merge: Merge, risk: UpgradeResult['attention'][number]) {
  const { object, remedy } = risk;
  if (!object || !remedy?.includes(KEEP_IT)) return risk;
  const applies = appliesOf(merge, object);
  const holder = () => merge.live.ofKind('Kustomization').find((each) => inventoryOf(each)?.has(identityOfRef(object)));
  const today = applies.length === 0 ? holder() : undefined;
  const by = today ? keyOfObject(today) : applies.find(({ written }) => !survivesPruning(written))?.by;
  if (!by) return risk;
  const inGit = `to keep it, give it the annotation ${RESOURCE_POLICY_ANNOTATION}: keep in Git, or ${by} removes that, and annotate the live object too`;
  return { ...risk, remedy: remedy.replace(KEEP_IT, inGit) };
}
