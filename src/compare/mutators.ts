// Whether anything in a cluster can change an object on its way in.
import type { Json } from '../core/json.ts';
import { dig, listAt, objectAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, groupOf } from '../manifest/object.ts';
import type { PathPattern } from '../manifest/path-pattern.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import type { Change } from './changes.ts';

/** The writes of one object that a mutating webhook or policy matches. */
export interface Mutated {
  onCreate: boolean;
  onUpdate: boolean;
}

export interface MutatorConfiguration {
  webhookConfigurations: KubeObject[];
  policies: KubeObject[];
  bindings: KubeObject[];
}

export interface AdmittedObject {
  recorded: KubeObject;
  live: KubeObject;
  plural: string;
  /** Absent for a cluster-scoped object, and where it could not be read. */
  namespace?: KubeObject;
}

/** CEL conditions are not evaluated, so a webhook or policy that has them counts as matching. */
export function mutatedWrites(
  { webhookConfigurations, policies, bindings }: MutatorConfiguration,
  object: AdmittedObject,
): Mutated {
  const isBound = ({ metadata }: KubeObject) =>
    bindings.some(
      ({ spec }) => own(spec, 'policyName') === metadata.name && selects(own(spec, 'matchResources'), object),
    );
  const mutators = [
    ...webhookConfigurations.flatMap(({ webhooks }) => listAt(webhooks)),
    ...policies.filter(isBound).map(({ spec }) => own(spec, 'matchConstraints')),
  ];
  return interceptedWrites(mutators, object);
}

/** `matchers` are webhooks of either kind, or the `matchConstraints` of policies. */
export function interceptedWrites(matchers: (Json | undefined)[], object: AdmittedObject): Mutated {
  const rules = matchers
    .filter((mutator) => selects(mutator, object))
    .flatMap((mutator) => [...listAt(mutator, 'rules'), ...listAt(mutator, 'resourceRules')])
    .filter((rule) => coversResource(rule, object));
  const on = (operation: string) => rules.some((rule) => allows(rule, 'operations', operation));
  return { onCreate: on('CREATE'), onUpdate: on('UPDATE') };
}

const allows = (rule: Json, field: string, ...wanted: string[]) =>
  listAt(rule, field).some((entry) => entry === '*' || wanted.includes(String(entry)));

function coversResource(rule: Json, { live, plural }: AdmittedObject): boolean {
  const names = listAt(rule, 'resourceNames');
  return (
    allows(rule, 'apiGroups', groupOf(live)) &&
    allows(rule, 'resources', plural, `${plural}/*`, '*/*') &&
    own(rule, 'scope') !== (live.metadata.namespace ? 'Cluster' : 'Namespaced') &&
    (names.length === 0 || names.includes(live.metadata.name))
  );
}

function selects(mutator: Json | undefined, { recorded, live, namespace }: AdmittedObject): boolean {
  const matches = (selector: string, { metadata }: KubeObject) =>
    matchesLabels(own(mutator, selector), metadata.labels);
  const home = groupKind(live) === 'Namespace' ? live : namespace;
  return (
    (!home || matches('namespaceSelector', home)) &&
    [recorded, live].some((object) => matches('objectSelector', object))
  );
}

function matchesLabels(selector: Json | undefined, labels: Json | undefined): boolean {
  const meets = (expression: Json) => {
    const [value, operator] = [own(labels, stringAt(expression, 'key') ?? ''), own(expression, 'operator')];
    if (operator === 'Exists' || operator === 'DoesNotExist') return (value !== undefined) === (operator === 'Exists');
    return listAt(expression, 'values').some((listed) => listed === value) === (operator === 'In');
  };
  return (
    Object.entries(objectAt(selector, 'matchLabels')).every(([key, value]) => dig(labels, key) === value) &&
    listAt(selector, 'matchExpressions').every(meets)
  );
}

/** From plugin/pkg/admission in Kubernetes. Many plugins change a Pod, and platforms add more. */
const SET_BY_PLUGINS: Record<string, PathPattern> = {
  Pod: pathPattern('spec', 'metadata.annotations["*kubernetes.io/*|*openshift.io/*"]'),
  PersistentVolumeClaim: pathPattern('spec.storageClassName'),
  PersistentVolume: pathPattern('spec.nodeAffinity', 'metadata.labels["*kubernetes.io/zone|*kubernetes.io/region"]'),
  'Ingress.networking.k8s.io': pathPattern('spec.ingressClassName'),
  'VolumeAttributesClass.storage.k8s.io': pathPattern('metadata.finalizers[=kubernetes.io/vac-protection]'),
};

/** Whether an admission plugin of the API server itself, which no configuration shows, can have made this change. */
export function isAdmissionPluginChange({ path, change }: Change, live: KubeObject): boolean {
  const kind = groupKind(live);
  return (
    (change === 'added' || kind === 'Pod') &&
    Object.hasOwn(SET_BY_PLUGINS, kind) &&
    SET_BY_PLUGINS[kind]?.(path) === true
  );
}
