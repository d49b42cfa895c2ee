// The claims that Kubernetes' controllers make for a workload's pods.
import type { Json } from '../core/json.ts';
import { dig, listAt, objectAt, stringAt } from '../core/json.ts';
import { claimNamesOf } from './kinds.ts';
import type { KubeObject } from './object.ts';
import { podSpecOf } from './pod-spec.ts';
import { samplePodOf } from './sample-pod.ts';

function claimFrom(template: Json | undefined, name: string, { metadata }: KubeObject, labels = {}): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: {
      name,
      namespace: metadata.namespace,
      labels: { ...objectAt(template, 'metadata', 'labels'), ...labels },
      annotations: objectAt(template, 'metadata', 'annotations'),
    },
    spec: objectAt(template, 'spec'),
  } as KubeObject;
}

/** For each of a StatefulSet's templates, the claims of all its replicas. */
export function claimsByTemplate(set: KubeObject): KubeObject[][] {
  const labels = objectAt(set, 'spec', 'selector', 'matchLabels');
  return listAt(set, 'spec', 'volumeClaimTemplates').map((template) =>
    claimNamesOf(set, { template: stringAt(template, 'metadata', 'name') }).map((name) =>
      claimFrom(template, name, set, labels),
    ),
  );
}

/** The claims of one pod's ephemeral volumes. */
export function ephemeralClaimsOf(workload: KubeObject): KubeObject[] {
  return listAt(podSpecOf(workload), 'volumes').flatMap((volume) => {
    const template = dig(volume, 'ephemeral', 'volumeClaimTemplate');
    if (!template) return [];
    const pod = samplePodOf(workload) ?? workload;
    return claimFrom(template, `${pod.metadata.name}-${stringAt(volume, 'name')}`, workload);
  });
}
