// The Pod that Kubernetes' controller would make from a workload's template.
import type { JsonObject } from '../core/json.ts';
import { dig, listAt, objectAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { groupKind } from './object.ts';
import { podSpecOf, podSpecPathOf } from './pod-spec.ts';

/** As long as the hash of most templates. */
const HASH = '5d4f7c9b68';
const UID = '00000000-0000-4000-8000-000000000000';
const LONGEST_PREFIX = 58;

/** What a controller adds to the template. */
interface Additions {
  owner: { apiVersion: string; kind: string; name: string };
  name?: string;
  labels: JsonObject;
  spec?: JsonObject;
}

const ofJob = (name: string): Additions => ({
  owner: { apiVersion: 'batch/v1', kind: 'Job', name },
  labels: Object.fromEntries(
    ['', 'batch.kubernetes.io/'].flatMap((prefix) => [
      [`${prefix}job-name`, name],
      [`${prefix}controller-uid`, UID],
    ]),
  ),
});

function ofStatefulSet(set: KubeObject, setName: string): Additions {
  const ordinal = String(dig(set, 'spec', 'ordinals', 'start') ?? 0);
  const name = `${setName}-${ordinal}`;
  const templates = listAt(set, 'spec', 'volumeClaimTemplates').flatMap(
    (template) => stringAt(template, 'metadata', 'name') ?? [],
  );
  const volumes = [
    ...templates.map((volume) => ({ name: volume, persistentVolumeClaim: { claimName: `${volume}-${name}` } })),
    ...listAt(podSpecOf(set), 'volumes').filter((volume) => !templates.includes(String(own(volume, 'name')))),
  ];
  return {
    owner: { apiVersion: 'apps/v1', kind: 'StatefulSet', name: setName },
    name,
    labels: {
      'controller-revision-hash': `${setName}-${HASH}`,
      'statefulset.kubernetes.io/pod-name': name,
      'apps.kubernetes.io/pod-index': ordinal,
    },
    spec: { hostname: name, subdomain: stringAt(set, 'spec', 'serviceName') ?? '', volumes },
  };
}

const CONTROLLERS: Record<string, (workload: KubeObject, name: string) => Additions> = {
  'Deployment.apps': (_, name) => ({
    owner: { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: `${name}-${HASH}` },
    labels: { 'pod-template-hash': HASH },
  }),
  'ReplicaSet.apps': ({ apiVersion, kind }, name) => ({ owner: { apiVersion, kind, name }, labels: {} }),
  'DaemonSet.apps': ({ apiVersion, kind }, name) => ({
    owner: { apiVersion, kind, name },
    labels: { 'controller-revision-hash': HASH, 'pod-template-generation': '1' },
  }),
  'StatefulSet.apps': ofStatefulSet,
  'Job.batch': (_, name) => ofJob(name),
  // A CronJob numbers its Jobs by the minute.
  'CronJob.batch': (_, name) => ofJob(`${name}-29000000`),
};

export const hasBuiltinController = (workload: KubeObject) =>
  Object.hasOwn(CONTROLLERS, groupKind(workload)) && podSpecOf(workload) !== undefined;

export function samplePodOf(workload: KubeObject): KubeObject | undefined {
  const { name: given, namespace, uid = UID } = workload.metadata;
  const added = CONTROLLERS[groupKind(workload)]?.(
    workload,
    given || `${stringAt(workload, 'metadata', 'generateName')}x7k2p`,
  );
  if (!added) return undefined;
  const template = objectAt(workload, ...podSpecPathOf(workload).slice(0, -1), 'metadata');
  const generateName = `${added.owner.name}-`;
  const metadata = {
    name: added.name ?? `${generateName.slice(0, LONGEST_PREFIX)}x7k2p`,
    generateName,
    namespace,
    labels: { ...objectAt(template, 'labels'), ...added.labels },
    annotations: objectAt(template, 'annotations'),
    // `blockOwnerDeletion` is left out, since setting it may need a permission of its own.
    ownerReferences: [{ ...added.owner, uid: added.owner.kind === workload.kind ? uid : UID, controller: true }],
  };
  return { apiVersion: 'v1', kind: 'Pod', metadata, spec: { ...podSpecOf(workload), ...added.spec } } as KubeObject;
}
