// Whether the API server calls a webhook for an effect.
import { isCustom } from '../../cluster/absence.ts';
import { NAMESPACES, PODS } from '../../cluster/resource.ts';
import type { Json } from '../../core/json.ts';
import { listAt, objectAt, own, stringAt } from '../../core/json.ts';
import { isCrd, kindDefinedBy } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, groupOf, refOf, shownRefOf, splitApiVersion } from '../../manifest/object.ts';
import { matchesSelector, podLabelsOf } from '../../manifest/pod-spec.ts';
import type { Effect } from '../effect.ts';
import { changesIn } from '../effect.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';

const NAME_LABEL = 'kubernetes.io/metadata.name';

export const isWebhookConfiguration = (object: KubeObject) =>
  /WebhookConfiguration\.admissionregistration\.k8s\.io$/.test(groupKind(object));

const pluralsOfCrds = perPlan(
  ({ effects }) =>
    new Map(
      effects
        .filter(({ object }) => isCrd(object))
        .map(({ object }) => [kindDefinedBy(object), stringAt(object, 'spec', 'names', 'plural')]),
    ),
);

const OPERATIONS: Record<Effect['action'], string[]> = {
  create: ['CREATE'],
  update: ['UPDATE'],
  replace: ['UPDATE'],
  delete: ['DELETE'],
  recreate: ['DELETE', 'CREATE'],
};

/** The request with which a workload's controller makes a pod. */
export function podCreationFor(workload: KubeObject): Effect {
  const { name, namespace } = shownRefOf(workload);
  const metadata = { name: `${name}-*`, namespace, labels: podLabelsOf(workload) };
  const pod = { apiVersion: PODS.apiVersion, kind: PODS.kind, metadata } as KubeObject;
  return { action: 'create', object: pod, after: pod, resource: PODS };
}

/** False where that depends on the labels of a namespace that cannot be read. */
export function intercepts(webhook: Json, effect: Effect, context: RuleContext): boolean {
  const { action, object, before, after } = effect;
  // The server lets no webhook judge webhook configurations.
  if (isWebhookConfiguration(object)) return false;
  const plural = effect.resource?.plural ?? pluralsOfCrds(context).get(groupKind(object));
  const has = (rule: Json, field: string, ...values: (string | undefined)[]) =>
    listAt(rule, field).some((entry) => entry === '*' || values.includes(String(entry)));
  // A rule for another version matches too, if the server still serves that. Its own old beta versions are gone.
  const hasEquivalent = (rule: Json) =>
    own(webhook, 'matchPolicy') !== 'Exact' &&
    (isCustom(object) || !listAt(rule, 'apiVersions').every((version) => /alpha|beta/.test(String(version))));
  const covers = (rule: Json) =>
    has(rule, 'operations', ...OPERATIONS[action]) &&
    has(rule, 'apiGroups', groupOf(object)) &&
    has(rule, 'resources', plural, `${plural}/*`, '*/*') &&
    (has(rule, 'apiVersions', splitApiVersion(object.apiVersion).version) || hasEquivalent(rule)) &&
    own(rule, 'scope') !== (object.metadata.namespace ? 'Cluster' : 'Namespaced');
  const isSelected = (state: KubeObject | undefined) =>
    state && matchesSelector(objectAt(webhook, 'objectSelector'), objectAt(state.metadata, 'labels'));
  return (
    listAt(webhook, 'rules').some(covers) &&
    [before, after ?? object].some(isSelected) &&
    (action !== 'update' || changesIn(effect).length > 0 || effect.isSent?.() === true) &&
    selectsNamespace(webhook, after ?? object, context)
  );
}

function selectsNamespace(webhook: Json, object: KubeObject, { timeline, surroundings }: RuleContext): boolean {
  const isNamespace = groupKind(object) === NAMESPACES.kind;
  const name = isNamespace ? object.metadata.name : object.metadata.namespace;
  if (!name) return true;
  const selector = objectAt(webhook, 'namespaceSelector');
  const keys = [
    ...Object.keys(objectAt(selector, 'matchLabels')),
    ...listAt(selector, 'matchExpressions').map((expression) => own(expression, 'key')),
  ];
  const bare = { apiVersion: NAMESPACES.apiVersion, kind: NAMESPACES.kind, metadata: { name } };
  const needsLabels = !isNamespace && keys.some((key) => key !== NAME_LABEL);
  const live = needsLabels ? surroundings.get(refOf(bare)) : undefined;
  const namespace = isNamespace ? object : timeline.atTheEnd(live?.found ?? bare);
  if (live?.unread && namespace === bare) return false;
  return matchesSelector(selector, { ...namespace?.metadata.labels, [NAME_LABEL]: name });
}
