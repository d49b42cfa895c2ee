// The words that the tables of known writes share.
import type { JsonObject } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Change } from '../changes.ts';
import { CA_BUNDLE_PATHS } from '../expected.ts';
import type { ControllerWrite, ValueShape } from './controller-write.ts';

export const github = (repository: string, path: string) => `https://github.com/${repository}/blob/HEAD/${path}`;
export const annotationPaths = (...keys: string[]) => keys.map((key) => `metadata.annotations["${key}"]`);
export const labelPaths = (...keys: string[]) => keys.map((key) => `metadata.labels["${key}"]`);
export const dataKeys = (...keys: string[]) => keys.map((key) => `data["${key}"]`);

export const DEPLOYMENT = 'Deployment.apps';
export const ROLLOUT = 'Rollout.argoproj.io';
export const DAEMON_SET = 'DaemonSet.apps';
export const INGRESS = 'Ingress.networking.k8s.io';
export const SCALED_OBJECT = 'ScaledObject.keda.sh';
export const WORKLOADS = [DEPLOYMENT, 'StatefulSet.apps', DAEMON_SET, 'Job.batch', 'CronJob.batch', 'Pod', ROLLOUT];
export const WEBHOOKS = ['Validating', 'Mutating'].map(
  (type) => `${type}WebhookConfiguration.admissionregistration.k8s.io`,
);
export const CRD = 'CustomResourceDefinition.apiextensions.k8s.io';
const CA_HOLDERS = [...WEBHOOKS, CRD, 'APIService.apiregistration.k8s.io'];

export const SET: Change['change'][] = ['added', 'modified'];
export const ANY_CHANGE: Change['change'][] = [...SET, 'removed'];
export const COUNT = /^\d+$/;
export const PEM: ValueShape = (value) => Buffer.from(String(value), 'base64').includes('-----BEGIN ');
export const PAUSED_REPLICAS = 'autoscaling.keda.sh/paused-replicas';

export const caBundles = (managers: string[], source: string, markers?: string[]): ControllerWrite => ({
  managers,
  kinds: CA_HOLDERS,
  paths: CA_BUNDLE_PATHS,
  changes: SET,
  value: PEM,
  markers,
  source,
});
export const CERTIFICATE_ROTATOR = github('open-policy-agent/cert-controller', 'pkg/rotator/rotator.go');

/** Where `reference` names no kind, a Deployment is meant. */
export const refersTo = (reference: JsonObject, live: KubeObject) =>
  reference.name === live.metadata.name && (reference.kind ?? 'Deployment') === live.kind;
