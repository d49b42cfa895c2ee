// New plain objects whose kind or namespace the cluster lacks, and which nothing in the merge may bring.
import { isServed, type Located, namespaceExists } from '../../cluster/live-objects.ts';
import { builtinScope } from '../../compare/builtin-shapes.ts';
import { schemaFromCrd } from '../../compare/schema-shapes.ts';
import { cached, unique } from '../../core/collections.ts';
import { dig } from '../../core/json.ts';
import { isCrd, kindDefinedBy } from '../../manifest/kinds.ts';
import { groupKind, groupOf, identityOf, type KubeObject } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { removalOf } from '../../manifest/removed-apis.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { type Obstacle, obstacle } from '../../risk/risk.ts';
import type { PlannedRelease } from '../model.ts';
import type { Writes } from '../together.ts';
import type { Intent } from './intent.ts';
import type { Merge } from './merge.ts';
import { FLUX_KINDS, isAmong, isNotApplied } from './objects.ts';
import { IN_TIME, isDefinedInTime, isStuckBehind, tooLate } from './waiting.ts';

/** A plain object that the Kustomization with the key `by` creates or changes. */
export interface PlainWrite extends Located {
  by: string;
  isNew: boolean;
}

export interface ForeseenRelease {
  intent: Intent;
  planned: PlannedRelease;
  writes: Writes;
}

/** Whether an operator may register the kind. The group of a CRD must have a dot. */
const isCustom = (object: KubeObject) =>
  groupOf(object).includes('.') && !removalOf(object) && !isAmong(FLUX_KINDS, object);

/**
 * By the object's identity. Flux applies a Kustomization's CRDs and Namespaces first, and the rest all or not at all.
 * So a release or an operator helps only if another Kustomization has it, and none helps that waits for this one.
 */
export async function missingPrerequisites(
  { cluster }: Snapshot,
  merge: Merge,
  writes: PlainWrite[],
  releases: ForeseenRelease[],
): Promise<Map<string, Obstacle>> {
  const outcomes = [...merge.outcomes.values()];
  // A build that failed may hold anything, and is an error already.
  if (outcomes.some(({ state }) => state === 'failed')) return new Map();
  const crds = outcomes
    .flatMap(({ state, objects }) => (state === 'built' ? [...(objects?.values() ?? [])] : []))
    .filter((object) => isCrd(object) && !isNotApplied(object, false));
  const acting = releases.filter(({ planned }) => planned.action !== 'none' && planned.action !== 'uninstall');
  // An operator may register kinds when it starts, or when it is given a custom resource.
  const bringersOfKinds = unique([
    ...acting.filter(mayBringKinds).map(({ intent }) => intent.key),
    ...writes
      .filter(
        (write) =>
          isServed(write) &&
          !isAmong(FLUX_KINDS, write.object) &&
          (podSpecOf(write.object) || !builtinScope(write.object)),
      )
      .map(({ by }) => by),
  ]);
  const pending = new Set(acting.flatMap(({ intent }) => (intent.pending ? intent.key : [])));
  const helps = (supplier: string, by: string) =>
    !isStuckBehind(merge, supplier, by) &&
    (pending.has(supplier) || merge.applied(supplier)?.by !== by || !supplier.startsWith('HelmRelease/'));
  const existing = new Map<string, Promise<boolean | undefined>>();

  function missingKind(write: PlainWrite): Obstacle | undefined {
    const { object, resource, by } = write;
    if (isServed(write)) return undefined;
    const defining = crds.filter((crd) => kindDefinedBy(crd) === groupKind(object) && schemaFromCrd(crd, object));
    if (defining.some((crd) => isDefinedInTime(merge, crd, by))) return undefined;
    if (defining[0]) return obstacle('missing-crd', `its CRD ${tooLate(merge, defining[0])}`, IN_TIME, object);
    if (isCustom(object) && bringersOfKinds.some((supplier) => helps(supplier, by))) return undefined;
    const message = `the cluster does not serve ${object.kind} in ${object.apiVersion}${resource ? `, only in ${resource.apiVersion}` : ''}`;
    const orCrd = isCustom(object)
      ? ', or have another Kustomization that does not wait for this one bring its CRD'
      : '';
    return obstacle('missing-crd', message, `correct its apiVersion or kind${orCrd}`, object);
  }

  async function missingNamespace({ object, resource, by }: PlainWrite): Promise<Obstacle | undefined> {
    const name = object.metadata.namespace;
    if (!name || !resource?.namespaced) return undefined;
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    if (isDefinedInTime(merge, namespace, by)) return undefined;
    if ((await cached(existing, name, () => namespaceExists(cluster, name))) !== false) return undefined;
    if (acting.some((release) => mayBringNamespace(release, name) && helps(release.intent.key, by))) return undefined;
    if (merge.coming.has(identityOf(namespace)))
      return obstacle('missing-namespace', `the namespace ${name} ${tooLate(merge, namespace)}`, IN_TIME, object);
    return obstacle('missing-namespace', `the namespace ${name} does not exist`, 'declare it, or name another', object);
  }

  const found = writes
    .filter((write) => write.isNew || !isServed(write))
    .map(async (write): Promise<[string, Obstacle][]> => {
      const missing = missingKind(write) ?? (await missingNamespace(write));
      return missing ? [[identityOf(write.object), missing]] : [];
    });
  return new Map((await Promise.all(found)).flat());
}

/** False only for an upgrade that keeps its chart and images, and neither adds an object nor changes a CRD. */
function mayBringKinds({ planned: { action, chart, upgrade } }: ForeseenRelease): boolean {
  if (action !== 'upgrade' || !upgrade || upgrade.chart !== chart) return true;
  return (
    upgrade.crds.some(({ status }) => status !== 'same') ||
    upgrade.attention.some(({ id }) => id === 'image') ||
    upgrade.objects.some(({ kind, status }) => status === 'extra' || kind === 'CustomResourceDefinition')
  );
}

function mayBringNamespace(
  { intent: { target, inputs }, planned: { upgrade } }: ForeseenRelease,
  name: string,
): boolean {
  if (!upgrade) return true;
  if (target.namespace === name && dig(inputs?.helmRelease, 'spec', 'install', 'createNamespace')) return true;
  return upgrade.objects.some((object) => object.kind === 'Namespace' && object.name === name);
}
