// The names by which kubectl knows a kind.
import { cached } from '../core/collections.ts';
import type { KindRef } from './object.ts';
import { groupKind, splitApiVersion } from './object.ts';

/** The short names of built-in kinds, from `kubectl api-resources`. Those of custom kinds come from the cluster. */
const SHORT_NAMES = new Map(
  `ConfigMap=cm Endpoints=ep LimitRange=limits Namespace=ns Node=no PersistentVolumeClaim=pvc PersistentVolume=pv Pod=po
  ReplicationController=rc ResourceQuota=quota ServiceAccount=sa Service=svc DaemonSet.apps=ds Deployment.apps=deploy
  ReplicaSet.apps=rs StatefulSet.apps=sts HorizontalPodAutoscaler.autoscaling=hpa CronJob.batch=cj
  CustomResourceDefinition.apiextensions.k8s.io=crd,crds Ingress.networking.k8s.io=ing NetworkPolicy.networking.k8s.io=netpol
  PodDisruptionBudget.policy=pdb PodSecurityPolicy.policy=psp PriorityClass.scheduling.k8s.io=pc StorageClass.storage.k8s.io=sc`
    .split(/\s+/)
    .map((entry) => entry.split('=') as [string, string]),
);

const known = new Map<string, string[]>();

/** In lower case: the kind, its plural and short names, each also with its group, as in `deployments.v1.apps`. */
export function spellingsOfKind(ref: KindRef & { plural?: string; shortNames?: string[] }): string[] {
  return cached(known, `${ref.apiVersion} ${ref.kind} ${ref.plural} ${ref.shortNames}`, () => {
    const kind = ref.kind.toLowerCase();
    const { group, version } = splitApiVersion(ref.apiVersion);
    const plural =
      ref.plural ??
      kind
        .replace(/([^aeiou])y$/, '$1ie')
        .replace(/(s|x|ch|sh)$/, '$1e')
        .concat('s');
    const names = [kind, plural, ...(ref.shortNames ?? SHORT_NAMES.get(groupKind(ref))?.split(',') ?? [])];
    return names.flatMap((name) => [name, ...(group ? [`${name}.${group}`, `${name}.${version}.${group}`] : [])]);
  });
}
