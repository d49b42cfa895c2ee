import { compareText } from '../core/collections.ts';

const INSTALL_ORDER = `PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy
  PodDisruptionBudget ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim
  CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod ReplicationController
  ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService
  MutatingWebhookConfiguration ValidatingWebhookConfiguration`.split(/\s+/);

function rank(kind: string): number {
  const index = INSTALL_ORDER.indexOf(kind);
  return index < 0 ? INSTALL_ORDER.length : index;
}

/** Helm's order of kinds on install; those that it does not list go last, by name. */
export function byInstallOrder(a: { kind: string }, b: { kind: string }): number {
  return rank(a.kind) - rank(b.kind) || compareText(a.kind, b.kind);
}
