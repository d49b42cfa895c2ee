// What a cluster assigns by itself. The value differs from one cluster to the next, so no table can hold it.
import { dig, type Json, own, stringAt } from '../core/json.ts';
import { groupKind, type KubeObject } from '../manifest/object.ts';
import { formatPath, type Step } from './path.ts';

const EMBEDDING_ANNOTATION =
  /^(kubectl\.kubernetes\.io\/last-applied-configuration|kapp\.k14s\.io\/original.*|objectset\.rio\.cattle\.io\/applied|banzaicloud\.com\/last-applied)$/;

/** Annotations in which a tool keeps a copy of the whole object, Secret data included. */
export function embedsObject(annotation: string): boolean {
  return EMBEDDING_ANNOTATION.test(annotation);
}

const JOB_LABEL = /(controller-uid|job-name)("\])?$/;
const isTokenSecret = (object: KubeObject) => object.type === 'kubernetes.io/service-account-token';

type Rule = (path: string, value: Json | undefined, object: KubeObject, steps: readonly Step[]) => boolean;

const matching =
  (pattern: RegExp): Rule =>
  (path) =>
    pattern.test(path);

/** Made without labels, these kinds take their pod template's. */
const inheritsLabel: Rule = (_path, value, object, [, section, key]) =>
  section === 'labels' && dig(object, 'spec', 'template', 'metadata', 'labels', String(key)) === value;

const BY_KIND: Record<string, Rule> = {
  Service: (path, value) =>
    /^spec\.(clusterIPs?|ipFamilies|healthCheckNodePort|ports\[.*\]\.nodePort)$/.test(path) && String(value) !== 'None',
  Namespace: matching(/^metadata\.labels\["kubernetes\.io\/metadata\.name"\]$|^spec\.finalizers$/),
  PersistentVolumeClaim: matching(
    /^spec\.volumeName$|^metadata\.(finalizers\[=kubernetes\.io\/pvc-protection\]|annotations\["(pv|volume|volume\.beta)\.kubernetes\.io\/(bind-completed|bound-by-controller|storage-provisioner|selected-node|storage-resizer|migrated-to)"\])$/,
  ),
  PersistentVolume: (path, _value, object) =>
    /^metadata\.(finalizers\[=kubernetes\.io\/pv-protection\]|annotations\["pv\.kubernetes\.io\/bound-by-controller"\])$/.test(
      path,
    ) ||
    /^spec\.claimRef\.(apiVersion|kind|uid|resourceVersion)$/.test(path) ||
    (path.startsWith('spec.claimRef') &&
      own(object.metadata.annotations, 'pv.kubernetes.io/bound-by-controller') === 'yes'),
  ServiceAccount: (path, _value, { metadata }) =>
    /^(secrets|imagePullSecrets)\[name=(.*)-(token|dockercfg)-\w{5}\]/.exec(path)?.[2] === metadata.name,
  Secret: (path, _value, object) =>
    isTokenSecret(object) &&
    /^data(\.token|\.namespace|\["(service-)?ca\.crt"\])$|^metadata\.\w+\["kubernetes\.io\/(service-account\.uid|legacy-token-.*)"\]$/.test(
      path,
    ),
  Pod: (path, _value, _object, steps) =>
    /^spec\.(nodeName$|volumes\[name=(kube-api-access|.*-token)-\w{5}\])/.test(path) ||
    path.includes('.volumeMounts[mountPath=/var/run/secrets/kubernetes.io/serviceaccount]') ||
    isDefaultToleration(steps),
  Endpoints: matching(/^metadata\.annotations\["endpoints\.kubernetes\.io\/last-change-trigger-time"\]$/),
  'Deployment.apps': matching(/^metadata\.annotations\["deployment\.kubernetes\.io\/revision"\]$/),
  'DaemonSet.apps': matching(/^metadata\.annotations\["deprecated\.daemonset\.template\.generation"\]$/),
  'HorizontalPodAutoscaler.autoscaling': matching(
    /^metadata\.annotations\["autoscaling\.alpha\.kubernetes\.io\/(conditions|current-metrics)"\]$/,
  ),
  ReplicationController: inheritsLabel,
  'Job.batch': (path, value, object, steps) =>
    (/^(spec\.selector\.matchLabels|(spec\.template\.)?metadata\.labels)/.test(path) && JOB_LABEL.test(path)) ||
    path === 'metadata.annotations["batch.kubernetes.io/job-tracking"]' ||
    inheritsLabel(path, value, object, steps),
};

function isDefaultToleration([, list, entry]: readonly Step[]): boolean {
  if (list !== 'tolerations' || typeof entry !== 'object') return false;
  const key = stringAt(entry.item, 'key') ?? '';
  return /^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key) && own(entry.item, 'tolerationSeconds') === 300;
}

export function isAssigned(steps: readonly Step[], value: Json | undefined, live: KubeObject): boolean {
  const [first, second, key] = steps;
  if (first === 'metadata' && second === 'annotations' && typeof key === 'string' && embedsObject(key)) return true;
  const kind = groupKind(live);
  return Object.hasOwn(BY_KIND, kind) && BY_KIND[kind]?.(formatPath(steps), value, live, steps) === true;
}
