// Which additions pass as a controller's though the table of known writes has no entry for them.
import { objectAt } from '../core/json.ts';
import { groupKind, type KubeObject } from '../manifest/object.ts';
import type { PathPattern } from '../manifest/path-pattern.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import type { Change } from './changes.ts';
import type { DriftedObject } from './expected.ts';
import { areControllers } from './expected.ts';
import { type FieldManager, isEditingTool } from './managed-fields.ts';
import { foldStringData } from './server-rewrites.ts';

const METADATA = pathPattern(
  ...['', 'spec.template.', 'spec.jobTemplate.spec.template.'].map(
    (holder) => `${holder}metadata.labels|annotations|finalizers|ownerReferences`,
  ),
);
/** Labels and annotations that stop a workload, weaken a guard, grant an identity or steer traffic. */
const CONSEQUENTIAL_METADATA = pathPattern(
  ...[
    'autoscaling.keda.sh/paused*|downscaler/*|*/safe-to-evict|karpenter.sh/do-not-*|scheduler.alpha.kubernetes.io/*',
    'pod-security.kubernetes.io/enforce*|admission.gatekeeper.sh/ignore|admissions.enforcer/disabled',
    'container.apparmor.security.beta.kubernetes.io/*|*seccomp.security.alpha.kubernetes.io/*',
    '*sidecar.istio.io/*|istio-injection|istio.io/dataplane-mode|istio.io/*waypoint*|*/inject|*/inject-*|*/agent-inject*',
    'rbac.authorization.k8s.io/aggregate-to-*|*/is-default-class|helm.sh/resource-policy',
    'eks.amazonaws.com/role-arn|iam.amazonaws.com/*|iam.gke.io/*|azure.workload.identity/*',
    'service.kubernetes.io/service-proxy-name|service.kubernetes.io/headless|service.beta.kubernetes.io/*|external-dns.alpha.kubernetes.io/*',
    '*.ingress.kubernetes.io/*|kubernetes.io/ingress.*|cert-manager.io/*issuer',
    'velero.io/exclude-from-backup|backup.velero.io/*|k8up.io/backup*|janitor/*|cleanup.kyverno.io/ttl',
    'reflector.*/reflection-allowed*|replicator.*/replicate-to*|replicator.*/replication-allowed*|kubed.appscode.com/sync*',
  ].map((keys) => `**.metadata.labels|annotations["${keys}"]`),
);
/** Other programs take their settings from the annotations of these, and from a pod's labels and annotations. */
const CONFIGURED_BY_ANNOTATIONS = /^(Service|ServiceAccount|Ingress|Gateway|\w*Route|\w+Class)$/;

const CONTROLLER_FIELDS: Record<string, PathPattern> = {
  Service: pathPattern('spec.loadBalancerIP|loadBalancerClass'),
  ServiceAccount: pathPattern('secrets|imagePullSecrets[]'),
  PersistentVolumeClaim: pathPattern('spec.storageClassName'),
  'Route.route.openshift.io': pathPattern('spec.host'),
};
/** An application writes these under its own name, to elect a leader. */
const ELECTION_FIELDS: Record<string, PathPattern> = {
  Endpoints: pathPattern('subsets[]'),
  'Lease.coordination.k8s.io': pathPattern('spec.*'),
};

const PLATFORM = /controller-manager|cloud-(controller|provider)|^(glbc|kube-vip|k3s|openshift|cilium)|-ccm$/i;
const CONTROLLER_NAME = /controller|operator|manager|injector|patcher|webhook|generator|cert/i;
const RECORD_WORD =
  /^(status|state|hash|checksum|sha\d*|digest|revision|generation|time|timestamp|date|last|at|by|u?id|ref|managed|owner|leader|instance|(restart|reload|sync|observ|reconcil)\w*|\w*updated?)$/;
/** A key with one of these words tells another program what to do with the object. */
const DIRECTIVE_WORD = /^(excluded?|skip|ignore|disabled?|paused?|suspend|ttl|expires?|delete|prune)$/;
const COMMON_WORD = /^(controller|operator|manager|kube|kubernetes|server|service|agent|helm|name|release)$/;

const wordsOf = (text: string) =>
  text
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .split(/[^a-z\d]+/);
/** Whether a key is named like a status, such as `last-sync`, and not like a setting. */
const namesAStatus = (key: string) => wordsOf(key).some((word) => RECORD_WORD.test(word));
const namesManager = (text: string, manager: string) =>
  wordsOf(manager).some((word) => word.length > 3 && !COMMON_WORD.test(word) && wordsOf(text).includes(word));

export function isControllersAddition(change: Change, owners: FieldManager[], subject: DriftedObject): boolean {
  return (
    areControllers(owners, subject.installers) &&
    owners.every(({ manager }) => !isEditingTool(manager) && isJobOf(manager, change, subject))
  );
}

function isJobOf(manager: string, change: Change, { recorded, live }: DriftedObject): boolean {
  const isNamedAsController = PLATFORM.test(manager) || CONTROLLER_NAME.test(manager);
  const key = String(change.path.at(-1));
  if (fillsEmptyData(change, recorded)) {
    const { name, labels, annotations } = live.metadata;
    const isSecret = live.kind === 'Secret';
    const content = Buffer.from(String(change.to), isSecret ? 'base64' : 'utf8');
    const asksForIt = namesManager([name, ...Object.keys({ ...labels, ...annotations })].join(), manager);
    return asksForIt || content.includes('-----BEGIN ') || (isSecret ? isNamedAsController : namesAStatus(key));
  }
  if (isHarmlessMetadata(change))
    return !mayBeSetting(change, live) || namesAStatus(key) || namesManager(key, manager) || PLATFORM.test(manager);

  const kind = groupKind(recorded);
  const isIn = (fields: Record<string, PathPattern>) =>
    change.change === 'added' && Object.hasOwn(fields, kind) && fields[kind]?.(change.path) === true;
  return isIn(ELECTION_FIELDS) || (isNamedAsController && isIn(CONTROLLER_FIELDS));
}

/** A new label, annotation, finalizer or owner that is not known to change behaviour. */
export function isHarmlessMetadata({ change, path }: Change): boolean {
  return change === 'added' && METADATA(path) && !CONSEQUENTIAL_METADATA(path);
}

/** An annotation that another program reads has that program's domain as its prefix. A selector reads any label. */
function mayBeSetting({ path }: Change, { kind }: KubeObject): boolean {
  const isOfPod = path[0] === 'spec';
  if (wordsOf(String(path.at(-1))).some((word) => DIRECTIVE_WORD.test(word))) return true;
  if (path.at(-2) === 'labels') return isOfPod;
  return (
    path.at(-2) === 'annotations' &&
    String(path.at(-1)).includes('/') &&
    (isOfPod || CONFIGURED_BY_ANNOTATIONS.test(kind))
  );
}

function fillsEmptyData({ path: [section], change, from }: Change, recorded: KubeObject): boolean {
  const kind = groupKind(recorded);
  if ((kind !== 'Secret' && kind !== 'ConfigMap') || (section !== 'data' && section !== 'binaryData')) return false;
  if (change !== 'added') return from === '' && change === 'modified';
  const { data, binaryData } = foldStringData(recorded);
  return Object.values({ ...objectAt(data), ...objectAt(binaryData) }).every((value) => !value);
}
