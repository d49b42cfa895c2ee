// Tiller's pod, its image and its storage driver.
import { PODS } from '../../cluster/resource.ts';
import { dig } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { selectorText } from '../../manifest/pod-spec.ts';
import { diagnose } from '../../readiness/diagnosis.ts';
import { faultOf } from '../../readiness/faults.ts';
import type { Tiller } from '../find.ts';
import { tillerName } from '../find.ts';
import { storageResource } from '../settings.ts';
import type { TillerFinding, TillerScope } from './finding.ts';

const RETIRED_REGISTRY = /^gcr\.io\/kubernetes-helm\//;

export async function podsOfTiller(
  { snapshot: { cluster } }: TillerScope,
  { workload, namespace, selector }: Tiller,
): Promise<KubeObject[]> {
  const pods =
    workload.kind === 'Pod'
      ? [workload]
      : await cluster.list(PODS, namespace, { labelSelector: selectorText(selector) });
  return pods.filter(({ metadata }) => !metadata.deletionTimestamp);
}

export function isReady(pod: KubeObject): boolean {
  return conditionOf(pod, 'Ready')?.holds === true;
}

export async function checkPods(
  { snapshot }: TillerScope,
  tiller: Tiller,
  pods: KubeObject[],
): Promise<TillerFinding[]> {
  const object = tillerName(tiller);
  const findings = imageFindings(
    tiller,
    snapshot.masker.text(pods.map((pod) => faultOf(pod)).find((fault) => fault?.kind === 'image-pull')?.cause ?? ''),
  );
  if (pods.some(isReady)) return findings;
  const notReady = { id: 'tiller-pod-not-ready', severity: 'error', object } as const;
  if (dig(tiller.workload, 'spec', 'replicas') === 0) {
    return [
      ...findings,
      {
        ...notReady,
        message: 'it is scaled to 0, so helm says "could not find tiller"',
        remedy: 'Scale it to 1, or remove it with migrate --remove-tiller',
      },
    ];
  }
  const { cause, logs } = await diagnose(snapshot, pods[0] ?? tiller.workload);
  const lastLogLine = logs.at(-1)?.lines.at(-1);
  const message = `it has no ${pods.length > 0 ? 'ready ' : ''}pod: ${cause}${lastLogLine ? `. Its log ends: ${lastLogLine}` : ''}`;
  return [
    ...findings,
    {
      ...notReady,
      message,
      remedy: `Mend the other findings about this Tiller first; then see kubectl describe ${pods[0] ? `pod ${pods[0].metadata.name}` : `deployment ${tiller.workload.metadata.name}`} -n ${tiller.namespace}`,
    },
  ];
}

function imageFindings(tiller: Tiller, pullFailure: string): TillerFinding[] {
  const { image, workload, container, namespace } = tiller;
  if (!pullFailure && !RETIRED_REGISTRY.test(image)) return [];
  const version = /:(v2\.[\d.]+)$/.exec(image)?.[1] ?? 'v2.17.0';
  return [
    {
      id: 'tiller-image-unavailable',
      severity: pullFailure ? 'error' : 'warning',
      object: tillerName(tiller),
      message:
        pullFailure ||
        `the image ${image} is no longer published. A node may still have a copy, but the pod cannot start on any other`,
      remedy: `Tiller's images are at ghcr.io/helm/tiller: kubectl set image ${workload.kind.toLowerCase()}/${workload.metadata.name} ${container.name}=ghcr.io/helm/tiller:${version} -n ${namespace}`,
    },
  ];
}

export function checkStorageDriver(tiller: Tiller): TillerFinding[] {
  const { storage } = tiller;
  if (storageResource(tiller) || storage === 'sql') return [];
  const loss = 'keeps its releases in memory, and forgets them when the pod restarts';
  const remedy = `Save each release with helm get first, since the change restarts the pod; then set --storage=${/^s/i.test(storage) ? 'secret' : 'configmap'}`;
  const object = tillerName(tiller);
  return storage === 'memory'
    ? [{ id: 'tiller-storage-memory', severity: 'warning', object, message: `it ${loss}`, remedy }]
    : [
        {
          id: 'tiller-storage-unknown',
          severity: 'error',
          object,
          message: `"${storage}" is not a storage driver, so Tiller silently ${loss}`,
          remedy,
        },
      ];
}
