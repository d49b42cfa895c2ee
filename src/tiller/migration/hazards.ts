// What Helm 2 accepted, and will break or change under Helm 3 and 4.
import type { Cluster } from '../../cluster/cluster.ts';
import { isObject, type Json, listAt, stringAt, valuesAlong } from '../../core/json.ts';
import { groupOf, type KubeObject, nameOf, splitApiVersion } from '../../manifest/object.ts';
import type { StoredRevision } from '../../release/history.ts';
import { isPending, type Revision } from '../../release/model.ts';

/** A label that selects by `.Release.Service`, which renders as `Tiller` only under Helm 2. */
export interface TillerSelector {
  /** The field that holds the labels. */
  field: string;
  label: string;
  /** If true, the API server refuses a change to the field. If false, a change makes the selector miss the pods. */
  immutable: boolean;
}

const WORKLOAD_SELECTOR = { field: 'spec.selector.matchLabels', immutable: true };
const SELECTORS: Record<string, Omit<TillerSelector, 'label'>[]> = {
  Deployment: [WORKLOAD_SELECTOR],
  ReplicaSet: [WORKLOAD_SELECTOR],
  DaemonSet: [WORKLOAD_SELECTOR],
  StatefulSet: [WORKLOAD_SELECTOR, { field: 'spec.volumeClaimTemplates.*.metadata.labels', immutable: true }],
  Job: [{ field: 'spec.template.metadata.labels', immutable: true }],
  Service: [{ field: 'spec.selector', immutable: false }],
  ReplicationController: [{ field: 'spec.selector', immutable: false }],
  PodDisruptionBudget: [{ field: 'spec.selector.matchLabels', immutable: false }],
  NetworkPolicy: [{ field: 'spec.podSelector.matchLabels', immutable: false }],
};

export function tillerSelectors(object: KubeObject): TillerSelector[] {
  const places = Object.hasOwn(SELECTORS, object.kind) ? (SELECTORS[object.kind] ?? []) : [];
  return places.flatMap((place) => {
    const label = labelsAt(object, place.field).find(([, value]) => value === 'Tiller')?.[0];
    return label ? [{ ...place, label }] : [];
  });
}

/** Whether the rendered object would break what the live one selects. Dropping the label only widens a selector. */
export function breaksSelector(rendered: KubeObject, { field, label, immutable }: TillerSelector): boolean {
  const values = labelsAt(rendered, field).flatMap(([key, value]) => (key === label ? [value] : []));
  return values.some((value) => value !== 'Tiller') || (immutable && values.length === 0);
}

function labelsAt(object: KubeObject, field: string): [string, unknown][] {
  return valuesAlong(object, field.replace('.*', '')).filter(isObject).flatMap(Object.entries);
}

export function explainSelector({ field, label, immutable }: TillerSelector): { message: string; remedy: string } {
  const effect = immutable
    ? 'that field is immutable, so the upgrade fails'
    : 'it then stops matching the running pods';
  const alternative =
    ', or delete the object just before the upgrade (with --cascade=orphan its pods run on until you remove them)';
  return {
    message: `it has "${label}: Tiller" in ${field}. If the chart takes that from .Release.Service, Helm 3 renders "Helm": ${effect}`,
    remedy: `write "${label}: Tiller" literally in the chart's selectors and pod labels${immutable ? alternative : ''}`,
  };
}

export function findHazards(current: Revision, objects: KubeObject[], newestStatus: string): string[] {
  const hazards = objects.flatMap((object) =>
    tillerSelectors(object)
      .map(explainSelector)
      .map(({ message, remedy }) => `${nameOf(object, current.namespace)}: ${message}; ${remedy}`),
  );
  for (const { kind, name, events } of current.hooks) {
    if (events.includes('crd-install'))
      hazards.push(
        `${kind}/${name} is a crd-install hook, which Helm 3 ignores: it stays in the cluster, but nothing installs or updates it. See that the chart's crds/ folder has it`,
      );
    if (events.includes('test-failure'))
      hazards.push(
        `${kind}/${name} is a test-failure hook. Helm 3 has no test that must fail; turn it into one that must pass`,
      );
  }
  if (isPending(newestStatus))
    hazards.push(
      `its newest revision is ${newestStatus}, which blocks upgrades under Helm 3 too. Unless Tiller is still at work, upgrade with install --recover`,
    );
  return hazards;
}

/** `record` is in Helm 3's format, and so holds no subcharts. */
export function findTemplateHazards(record: Json | undefined): string[] {
  return listAt(record, 'chart', 'templates')
    .filter((template) => Buffer.from(stringAt(template, 'data') ?? '', 'base64').includes('.Release.Time'))
    .map(
      (template) =>
        `${stringAt(template, 'name')} uses .Release.Time, which Helm 3 does not have; write "now" in its place`,
    );
}

/**
 * Warns of objects in the `extensions` group. On an old cluster that still serves it, the migration does not map them.
 */
export async function findGroupHazards(
  cluster: Cluster,
  { objects, release: current }: StoredRevision,
): Promise<string[]> {
  const moved = objects.filter((object) => groupOf(object) !== splitApiVersion(object.apiVersion).group);
  const served = await Promise.all(moved.map((object) => cluster.discovery.find(object)));
  return moved
    .filter(({ apiVersion }, index) => served[index]?.apiVersion === apiVersion)
    .map(
      (object) =>
        `${nameOf(object, current.namespace)} is recorded as ${object.apiVersion}. When the chart moves it to ${groupOf(object)}, helm upgrade can take it for two objects and delete it; make that upgrade with the install command`,
    );
}
