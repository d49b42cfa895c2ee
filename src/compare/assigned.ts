// What a cluster assigns by itself. The value differs from one cluster to the next, so no table can hold it.
import type { Json } from '../core/json.ts';
import { dig, own, stringAt } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { annotationOf, groupKind, holdsCopyOfObject } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import {
  isKnownInstaller,
  isUnnamedManager,
  managersOf,
  RESTORE_MANAGER,
  REVERT_MANAGER,
  writesForPeople,
} from './managed-fields.ts';

type Condition = (change: { path: FieldPath; value: Json | undefined; live: KubeObject }) => boolean;

const rule = (patterns: string | string[], holds: Condition = () => true): Condition => {
  const matches = pathPattern(...[patterns].flat());
  return (change) => matches(change.path) && holds(change);
};

const annotations = (...keys: string[]) => `metadata.annotations["${keys.join('|')}"]`;
const elementIn = (path: FieldPath) => path.find((step) => typeof step !== 'string')?.item;

/** A Job or ReplicationController that is created without labels gets those of its pod template. */
const inheritedLabel = rule(
  'metadata.labels',
  ({ path, value, live }) => dig(live, 'spec', 'template', 'metadata', 'labels', String(path[2])) === value,
);

const BY_KIND: Record<string, Condition[]> = {
  Service: [
    rule(
      ['spec.clusterIP|clusterIPs|ipFamilies|healthCheckNodePort', 'spec.ports[].nodePort'],
      ({ value }) => String(value) !== 'None',
    ),
  ],
  Namespace: [rule(['metadata.labels["kubernetes.io/metadata.name"]', 'spec.finalizers'])],
  PersistentVolumeClaim: [
    rule([
      'spec.volumeName',
      'metadata.finalizers[=kubernetes.io/pvc-protection]',
      annotations(
        'pv.kubernetes.io/bind-completed',
        'pv.kubernetes.io/bound-by-controller',
        'pv.kubernetes.io/migrated-to',
      ),
      annotations(
        'volume*.kubernetes.io/storage-provisioner',
        'volume.kubernetes.io/selected-node',
        'volume.kubernetes.io/storage-resizer',
      ),
    ]),
  ],
  PersistentVolume: [
    rule([
      'metadata.finalizers[=kubernetes.io/pv-protection]',
      annotations('pv.kubernetes.io/bound-by-controller'),
      'spec.claimRef.apiVersion|kind|uid|resourceVersion',
    ]),
    rule('spec.claimRef', ({ live }) => annotationOf(live, 'pv.kubernetes.io/bound-by-controller') === 'yes'),
  ],
  ServiceAccount: [
    rule(
      'secrets|imagePullSecrets[]',
      ({ path, live }) =>
        /^(.*)-(token|dockercfg)-\w{5}$/.exec(stringAt(elementIn(path), 'name') ?? '')?.[1] === live.metadata.name,
    ),
  ],
  Secret: [
    rule(
      [
        'data["token|namespace|ca.crt|service-ca.crt"]',
        'metadata.*["kubernetes.io/service-account.uid|kubernetes.io/legacy-token-*"]',
      ],
      ({ live }) => live.type === 'kubernetes.io/service-account-token',
    ),
  ],
  Pod: [
    rule(['spec.nodeName', '**.volumeMounts[mountPath=/var/run/secrets/kubernetes.io/serviceaccount]']),
    rule('spec.volumes[]', ({ path }) =>
      /^(kube-api-access|.*-token)-\w{5}$/.test(stringAt(elementIn(path), 'name') ?? ''),
    ),
    // Copied from the node, from Kubernetes 1.35 on.
    rule(
      'metadata.labels["topology.kubernetes.io/zone|topology.kubernetes.io/region"]',
      ({ path, live }) => managersOf(live, path).length === 0,
    ),
    rule('spec.tolerations[]', ({ path }) => isDefaultToleration(elementIn(path))),
  ],
  Endpoints: [rule(annotations('endpoints.kubernetes.io/last-change-trigger-time'))],
  'Deployment.apps': [rule(annotations('deployment.kubernetes.io/revision'))],
  'DaemonSet.apps': [rule(annotations('deprecated.daemonset.template.generation'))],
  'HorizontalPodAutoscaler.autoscaling': [
    rule(annotations('autoscaling.alpha.kubernetes.io/conditions', 'autoscaling.alpha.kubernetes.io/current-metrics')),
  ],
  ReplicationController: [inheritedLabel],
  'Job.batch': [
    rule([
      ...['metadata.labels', 'spec.template.metadata.labels', 'spec.selector.matchLabels'].map(
        (labels) => `${labels}["*controller-uid|*job-name"]`,
      ),
      annotations('batch.kubernetes.io/job-tracking'),
    ]),
    inheritedLabel,
  ],
};

const NODE_PORT = pathPattern('spec.ports[].nodePort');
/** These decide which data a claim holds, and where a pod runs. */
const PLACEMENT = pathPattern('spec.volumeName|nodeName');

const isPerson = (manager: string) =>
  writesForPeople(manager) && !isKnownInstaller(manager) && !isUnnamedManager(manager) && manager !== REVERT_MANAGER;

/** What the server assigns has no manager, or one of the control plane. */
function isChosenByHand(path: FieldPath, live: KubeObject): boolean {
  if (!NODE_PORT(path) && !PLACEMENT(path)) return false;
  const owners = managersOf(live, path).flatMap(({ manager, depth }) => (depth === path.length ? manager : []));
  if (NODE_PORT(path)) return owners.some(isPerson);
  // An apply of an exported claim shares the field with the binder. A restore puts back what was there.
  return owners.length > 0 && owners.every((manager) => isPerson(manager) && manager !== RESTORE_MANAGER);
}

function isDefaultToleration(toleration: Json | undefined): boolean {
  const key = stringAt(toleration, 'key') ?? '';
  return /^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key) && own(toleration, 'tolerationSeconds') === 300;
}

export const isAssigned = (path: FieldPath, value: Json | undefined, live: KubeObject) =>
  isAssignable(path, value, live) && !isChosenByHand(path, live);

/** Whether the cluster fills in the field where a manifest leaves it out. */
export function isAssignable(path: FieldPath, value: Json | undefined, live: KubeObject): boolean {
  const [first, second, key] = path;
  if (first === 'metadata' && second === 'annotations' && typeof key === 'string' && holdsCopyOfObject(key))
    return true;
  const kind = groupKind(live);
  return Object.hasOwn(BY_KIND, kind) && BY_KIND[kind]?.some((holds) => holds({ path, value, live })) === true;
}
