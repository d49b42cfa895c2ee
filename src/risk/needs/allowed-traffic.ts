// What NetworkPolicies let through. Whatever cannot be told, such as a pod's address, counts as allowed.
import { type Json, type JsonObject, listAt, objectAt, own, stringifyJson } from '../../core/json.ts';
import { groupKind, type KubeObject } from '../../manifest/object.ts';
import { containersOf, matchesSelector, podLabelsOf } from '../../manifest/pod-spec.ts';

export type Direction = 'Ingress' | 'Egress';

const containerPortsOf = (workload: KubeObject) => containersOf(workload).flatMap((one) => listAt(one, 'ports'));

/** A pod's port as a number, whether `port` is that or its name. */
const numberOf = (port: Json | undefined, workload: KubeObject) =>
  Number(
    own(
      containerPortsOf(workload).find((one) => own(one, 'name') === port),
      'containerPort',
    ) ?? port,
  );

/** All of a Service or a workload that decides which of the pods' ports a call reaches. A policy may name a port. */
export const portsDeclaredBy = (object: KubeObject): Json =>
  (groupKind(object) === 'Service' ? listAt(object.spec, 'ports') : containerPortsOf(object)).map((port) =>
    ['name', 'port', 'targetPort', 'containerPort'].map((field) => own(port, field) ?? null),
  );

/** The pods' port to which one of a Service's ports leads. It is `NaN` for a name that the pods lack. */
export const podPortOf = (port: Json, workload: KubeObject) =>
  numberOf(own(port, 'targetPort') || own(port, 'port'), workload);

/** The pods' ports to which a Service leads, from one of its own or from any. */
export const targetsOf = (service: KubeObject, workload: KubeObject, from?: string) =>
  listAt(service.spec, 'ports')
    .filter((port) => from === undefined || String(own(port, 'port')) === from)
    .map((port) => podPortOf(port, workload))
    .filter(Number.isFinite);

function isolates({ spec }: KubeObject, direction: Direction): boolean {
  const types = listAt(spec, 'policyTypes');
  return types.length > 0 ? types.includes(direction) : direction === 'Ingress' || listAt(spec, 'egress').length > 0;
}

const isEmptyOrHas = (list: Json[], fits: (item: Json) => boolean) => list.length === 0 || list.some(fits);

export interface Traffic {
  /** Whether an entry of a rule's `ports` covers it. */
  isPort(allowed: Json): boolean;
  /** Whether an entry of a rule's `from` or `to` covers the other end. */
  isPeer(peer: Json): boolean;
}

/** Those of the policies that isolate the pods which they are `selecting`, if none of them allows the traffic. */
export function policiesAgainst({ isPort, isPeer }: Traffic, direction: Direction, selecting: KubeObject[]) {
  const isolating = selecting.filter((policy) => isolates(policy, direction));
  const allows = (rule: Json) =>
    isEmptyOrHas(listAt(rule, 'ports'), (allowed) => !own(allowed, 'port') || isPort(allowed)) &&
    isEmptyOrHas(listAt(rule, direction === 'Ingress' ? 'from' : 'to'), isPeer);
  return isolating.some(({ spec }) => listAt(spec, direction.toLowerCase()).some(allows)) ? [] : isolating;
}

export const isOneOfPorts = (targets: number[], workload: KubeObject) => (allowed: Json) => {
  const first = numberOf(own(allowed, 'port'), workload);
  return targets.some((target) => target >= first && target <= Number(own(allowed, 'endPort') ?? first));
};

/** Controllers add these labels to pods, so no template has them. */
const ADDED_LABELS = /pod-name|pod-index|job-name/;

/** For a policy in the namespace `home`. `labelsOf` gives a Namespace's labels, if they can be read. */
export const isPodsOf =
  (workload: KubeObject, home: string | undefined, labelsOf: (namespace: string) => JsonObject | undefined) =>
  (peer: Json) => {
    if (own(peer, 'ipBlock')) return true;
    const [{ namespace = '' }, pods] = [workload.metadata, objectAt(peer, 'podSelector')];
    if (!matchesSelector(pods, podLabelsOf(workload)) && !ADDED_LABELS.test(stringifyJson(pods))) return false;
    if (!own(peer, 'namespaceSelector')) return namespace === home;
    const labels = labelsOf(namespace);
    return !labels || matchesSelector(objectAt(peer, 'namespaceSelector'), labels);
  };

/** The name server runs in another namespace, on port 5353 in OpenShift. */
export const dnsFrom = (client: KubeObject): Traffic => ({
  isPort: (allowed) => /^dns/.test(String(own(allowed, 'port'))) || isOneOfPorts([53, 5353], client)(allowed),
  isPeer: (peer) =>
    Boolean(own(peer, 'ipBlock') ?? own(peer, 'namespaceSelector')) || client.metadata.namespace === 'kube-system',
});
