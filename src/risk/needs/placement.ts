// Finds workloads whose pods fit a node today, and whose new pods fit none.

import { NODES } from '../../cluster/resource.ts';
import type { Json } from '../../core/json.ts';
import { jsonEqual, listAt, objectAt, own } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { hasPods, matchesSelector, podSpecOf } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

/** Only a warning, because an autoscaler may add such a node. */
const NO_NODE_FITS: Cause<object> = {
  id: 'unexpected',
  message: () => 'with their new nodeSelector, affinity and tolerations, its pods fit none of the present nodes',
  remedy: () => 'keep the old ones, or add such a node first',
};

export function findUnplacedPods({ effects, surroundings, timeline }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { after } = effect;
    const before = timeline.formerOf(effect);
    if (!before || !after || isPassingHook(effect) || !hasPods(after)) return [];
    const [old, next] = [placementOf(before), placementOf(after)];
    if (jsonEqual(old, next)) return [];
    const nodes = surroundings.list(NODES, '').found;
    const isLost = nodes.some((node) => fits(old, node)) && !nodes.some((node) => fits(next, node));
    return isLost ? riskOf(NO_NODE_FITS, after, {}) : [];
  });
}

function placementOf(workload: KubeObject) {
  const pod = podSpecOf(workload);
  return {
    matchLabels: objectAt(pod, 'nodeSelector'),
    terms: listAt(
      pod,
      'affinity',
      'nodeAffinity',
      'requiredDuringSchedulingIgnoredDuringExecution',
      'nodeSelectorTerms',
    ),
    tolerations: listAt(pod, 'tolerations'),
  };
}

function fits({ matchLabels, terms, tolerations }: ReturnType<typeof placementOf>, node: KubeObject): boolean {
  const labels = objectAt(node.metadata, 'labels');
  // Taints for a node's condition are temporary, and so are ignored.
  const repels = (taint: Json) =>
    own(taint, 'effect') !== 'PreferNoSchedule' &&
    !String(own(taint, 'key')).startsWith('node.kubernetes.io/') &&
    !tolerations.some((toleration) => tolerates(toleration, taint));
  return (
    matchesSelector({ matchLabels }, labels) &&
    (terms.length === 0 || terms.some((term) => matchesSelector(objectAt(term), labels))) &&
    !listAt(node.spec, 'taints').some(repels)
  );
}

function tolerates(toleration: Json, taint: Json): boolean {
  const agrees = (field: string) => (own(toleration, field) ?? '') === (own(taint, field) ?? '');
  return (
    ['key', 'effect'].every((field) => !own(toleration, field) || agrees(field)) &&
    (own(toleration, 'operator') === 'Exists' || agrees('value'))
  );
}
