// Finds every Tiller by what it runs, whatever it is called.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster, ListOptions } from '../cluster/cluster.ts';
import { listWherePermitted } from '../cluster/live-objects.ts';
import { DEPLOYMENTS, PODS, type Resource } from '../cluster/resource.ts';
import { compareText } from '../core/collections.ts';
import { type JsonObject, listAt, objectAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { podLabelsOf, podSpecOf, selectorText, selects } from '../manifest/pod-spec.ts';
import { DEFAULT_TILLER_NAMESPACE } from '../release/model.ts';
import { commandWords, readSettings, TILLER_PORT, type TillerSettings } from './settings.ts';

/** The names that `helm init` gives, and that clients expect. */
export const TILLER_SERVICE = 'tiller-deploy';
export const TILLER_SECRET = 'tiller-secret';
export const TILLER_LABELS = { app: 'helm', name: 'tiller' };

export interface Tiller extends TillerSettings {
  /** Tiller's Deployment, or its Pod if something else runs it. */
  workload: KubeObject;
  namespace: string;
  container: JsonObject;
  image: string;
  account: string;
  /** The labels of its pods, and those by which its workload selects them. */
  podLabels: JsonObject;
  selector: JsonObject;
}

export interface TillerSearch {
  tillers: Tiller[];
  /** Places that could not be searched. */
  gaps: string[];
}

const TILLER_IMAGE = /(^|\/)([\w.-]*helm[-_])?tiller(-(amd64|arm\w*|ppc64le|s390x))?([:@][^/]*)?$/;

export async function findTillers(cluster: Cluster, namespace?: string): Promise<TillerSearch> {
  const gaps: string[] = [];
  const [deployments, pods] = await Promise.all([
    listForTillers(cluster, DEPLOYMENTS, namespace, {}, gaps),
    listForTillers(cluster, PODS, namespace, { labelSelector: selectorText(TILLER_LABELS) }, gaps),
  ]);
  // A ReplicaSet's pod is found through its Deployment, or is being deleted along with it.
  const ofOthers = pods.filter(({ metadata }) => !metadata.ownerReferences?.some(({ kind }) => kind === 'ReplicaSet'));
  const tillers = [...deployments, ...ofOthers]
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .flatMap((workload) => tillerIn(workload) ?? []);
  return { tillers: tillers.sort((a, b) => compareText(a.namespace, b.namespace)), gaps };
}

function tillerIn(workload: KubeObject): Tiller | undefined {
  const podSpec = podSpecOf(workload) ?? {};
  const podLabels = podLabelsOf(workload);
  const containers = listAt(podSpec, 'containers').map((container) => objectAt(container));
  const container = containers.find(runsTiller) ?? (selects(TILLER_LABELS, podLabels) ? containers[0] : undefined);
  if (!container) return undefined;
  const namespace = workload.metadata.namespace ?? '';
  const matchLabels = workload.kind === 'Pod' ? TILLER_LABELS : objectAt(workload, 'spec', 'selector', 'matchLabels');
  return {
    ...readSettings(container, podSpec, namespace),
    workload,
    namespace,
    container,
    image: stringAt(container, 'image') ?? '',
    account: accountOf(workload),
    podLabels,
    selector: Object.keys(matchLabels).length > 0 ? matchLabels : podLabels,
  };
}

function runsTiller(container: JsonObject): boolean {
  const opensPort = listAt(container, 'ports').some((port) => own(port, 'containerPort') === TILLER_PORT);
  const [first = '', ...rest] = commandWords(container);
  const program = /sh$/.test(first) ? rest.find((word) => !/^(-\w+|exec)$/.test(word)) : first;
  return (
    TILLER_IMAGE.test(stringAt(container, 'image') ?? '') ||
    /(^|\/)tiller$/.test(program ?? '') ||
    (opensPort && container.name === 'tiller')
  );
}

export function tillerName({ workload }: Tiller): string {
  return nameOf(workload);
}

export function accountOf(workload: KubeObject): string {
  return stringAt(podSpecOf(workload), 'serviceAccountName') || 'default';
}

/** Lists in one namespace, or in all that this user may list. What is forbidden is added to `gaps`. */
export async function listForTillers(
  cluster: Cluster,
  resource: Resource,
  namespace: string | undefined,
  options: ListOptions,
  gaps: string[],
): Promise<KubeObject[]> {
  const list = (place: string) => cluster.list(resource, place, options);
  const inOne = namespace && (await unless(isForbidden, list(namespace)));
  const { items, denied } = namespace
    ? { items: inOne || [], denied: inOne ? [] : [namespace] }
    : await listWherePermitted(cluster, list, [DEFAULT_TILLER_NAMESPACE, cluster.connection.namespace]);
  if (denied.length > 0) gaps.push(`not allowed to list ${resource.plural} in: ${denied.join(', ')}`);
  return items;
}
