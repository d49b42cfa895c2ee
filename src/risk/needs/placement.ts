// Finds workloads whose pods are moved to where there is no node, or where their volumes cannot follow.

import { CLAIMS, NODES } from '../../cluster/resource.ts';
import type { Json } from '../../core/json.ts';
import { jsonEqual, listAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { howToName } from '../rules/credentials.ts';
import { getAfterThePlan, neededBy } from './graph.ts';
import { contradict, meets, termsOfPods, termsOfVolume } from './node-terms.ts';
import { NO_PODS_START, type Stakes, stakesOf } from './stakes.ts';
import { volumeNamedBy } from './storage-classes.ts';

/** Only a warning, because an autoscaler may add such a node. */
const NO_NODE_FITS: Cause<object> = {
  id: 'unexpected',
  message: () => 'with their new nodeSelector, affinity and tolerations, its pods fit none of the present nodes',
  remedy: () => 'keep the old ones, or add such a node first',
};

type Bound = { claim: KubeObject; volume: KubeObject };

const VOLUME_OUT_OF_REACH: Cause<Bound & Stakes> = {
  ...NO_PODS_START,
  message: ({ claim, volume, stopsFirst }, wording) =>
    `${stopsFirst ? 'its old pods would stop, and ' : ''}its new pods fit no node: ${wording.name(claim)} is bound to ${wording.name(volume)}, whose node affinity rules out their nodeSelector and affinity`,
  remedy: ({ stopsFirst }, wording) =>
    eitherOf('keep the old ones, or first copy the data to a claim on the new nodes', stopsFirst && howToName(wording)),
};

const NO_NODE_HAS_VOLUME: Cause<Bound> = {
  id: 'unexpected',
  message: ({ claim, volume }, wording) =>
    `with their new nodeSelector, affinity and tolerations, its pods fit none of the present nodes that reach ${wording.name(volume)}, to which ${wording.name(claim)} is bound`,
  remedy: NO_NODE_FITS.remedy,
};

export function findUnplacedPods(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  return effects.flatMap((effect) => {
    const { after } = effect;
    const before = timeline.formerOf(effect);
    if (!before || !after || isPassingHook(effect) || !hasPods(after)) return [];
    const [old, next] = [placementOf(before), placementOf(after)];
    if (jsonEqual(old, next)) return [];
    const bound = boundVolumesOf(after, context);
    const barred = bound.find(({ volume }) => contradict(next.terms, termsOfVolume(volume)));
    if (barred) return riskOf(VOLUME_OUT_OF_REACH, after, { ...barred, ...stakesOf(effect, timeline) });

    const nodes = surroundings.list(NODES, '').found;
    const [were, are] = [nodes.filter((node) => fits(old, node)), nodes.filter((node) => fits(next, node))];
    if (were.length > 0 && are.length === 0) return riskOf(NO_NODE_FITS, after, {});
    const left = bound.find(({ volume }) => {
      const terms = termsOfVolume(volume);
      return were.some((node) => meets(node, terms)) && !are.some((node) => meets(node, terms));
    });
    return left ? riskOf(NO_NODE_HAS_VOLUME, after, left) : [];
  });
}

function boundVolumesOf(workload: KubeObject, context: RuleContext): Bound[] {
  return neededBy(workload).flatMap((ref) => {
    const claim = ref.kind === CLAIMS.kind ? getAfterThePlan(ref, context).found : undefined;
    const volume = stringAt(claim?.spec, 'volumeName') && volumeNamedBy(claim, context).found;
    return claim && volume ? { claim, volume } : [];
  });
}

const placementOf = (workload: KubeObject) => ({
  terms: termsOfPods(workload),
  tolerations: listAt(podSpecOf(workload), 'tolerations'),
});

function fits({ terms, tolerations }: ReturnType<typeof placementOf>, node: KubeObject): boolean {
  // Taints for a node's condition are temporary, and so are ignored.
  const repels = (taint: Json) =>
    own(taint, 'effect') !== 'PreferNoSchedule' &&
    !String(own(taint, 'key')).startsWith('node.kubernetes.io/') &&
    !tolerations.some((toleration) => tolerates(toleration, taint));
  return meets(node, terms) && !listAt(node.spec, 'taints').some(repels);
}

function tolerates(toleration: Json, taint: Json): boolean {
  const agrees = (field: string) => (own(toleration, field) ?? '') === (own(taint, field) ?? '');
  return (
    ['key', 'effect'].every((field) => !own(toleration, field) || agrees(field)) &&
    (own(toleration, 'operator') === 'Exists' || agrees('value'))
  );
}
