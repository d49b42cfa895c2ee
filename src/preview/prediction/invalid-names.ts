// Names that the API server refuses for a new object.
import { own } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, groupOf } from '../../manifest/object.ts';
import type { FieldFault } from '../../risk/failures.ts';
import { DNS_LABEL } from '../../risk/value-rules.ts';

const NAMED_BY_ONE_LABEL = ['Service', 'Namespace'];
/** Other built-in kinds, such as roles, take nearly any name. */
const NAMED_BY_SUBDOMAIN = [
  ...['ConfigMap', 'Secret', 'ServiceAccount', 'PersistentVolumeClaim', 'PersistentVolume', 'Pod'],
  ...['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'Job.batch', 'CronJob.batch'],
  ...['Ingress.networking.k8s.io', 'NetworkPolicy.networking.k8s.io', 'HorizontalPodAutoscaler.autoscaling'],
];
/** These groups are not made by CRDs, and have rules of their own. */
const OWN_RULES = /^[^.]*$|\.(k8s|openshift)\.io$/;

export function findInvalidName(object: KubeObject): FieldFault[] {
  const [{ name }, kind] = [object.metadata, groupKind(object)];
  const isOneLabel = NAMED_BY_ONE_LABEL.includes(kind);
  const isKnown = isOneLabel || NAMED_BY_SUBDOMAIN.includes(kind) || !OWN_RULES.test(groupOf(object));
  if (!name || typeof name !== 'string' || !isKnown) return [];
  // A Job's name becomes a label of its pods.
  const isLabel = isOneLabel || (kind === 'Job.batch' && !own(object.spec, 'manualSelector'));
  const longest = isLabel ? 63 : kind === 'CronJob.batch' ? 52 : 253;
  const path = ['metadata', 'name'];
  if (name.length > longest) return [{ path, message: `is longer than ${longest} characters` }];
  if ((isOneLabel ? [name] : name.split('.')).every((part) => DNS_LABEL.test(part))) return [];
  const signs = isOneLabel ? '"-"' : '"-" or "."';
  return [{ path, message: `may have only lower-case letters and digits, with ${signs} between them` }];
}
