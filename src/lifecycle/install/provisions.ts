// What the release needs before its objects can be made, and which of that it brings itself.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Located } from '../../cluster/live-objects.ts';
import { NAMESPACES } from '../../cluster/resource.ts';
import { schemaFromCrd } from '../../compare/schema-shapes.ts';
import { unique } from '../../core/collections.ts';
import { jsonEqual, stringAt } from '../../core/json.ts';
import { allCrdsOf, type Upgrade } from '../../drift/upgrade/gather.ts';
import { withMarks } from '../../manifest/marks.ts';
import { groupKind, type KubeObject, refOf } from '../../manifest/object.ts';
import { removalOf } from '../../manifest/removed-apis.ts';
import type { InstallContext, Problem, Step } from './model.ts';

export interface Provisions {
  steps: Step[];
  problems: Problem[];
  /** Namespaces that do not exist yet. */
  absentNamespaces: Set<string>;
  /** The server cannot judge these kinds yet: their CRD is new, or changes with them. */
  unsettledKinds: Set<string>;
}

const isCrd = ({ kind }: KubeObject) => kind === 'CustomResourceDefinition';
const kindDefinedBy = ({ spec }: KubeObject) => `${stringAt(spec, 'names', 'kind')}.${stringAt(spec, 'group')}`;

export function isServed({ object, resource }: Located): boolean {
  return resource?.apiVersion === object.apiVersion;
}

/** `extras` are what Helm creates besides the manifest: hooks, and `crds/`. */
export async function findProvisions(
  context: InstallContext,
  upgrade: Upgrade,
  extras: Located[],
): Promise<Provisions> {
  const provisions: Provisions = { steps: [], problems: [], absentNamespaces: new Set(), unsettledKinds: new Set() };
  await Promise.all([
    provideNamespaces(context, upgrade, extras, provisions),
    provideKinds(context, upgrade, extras, provisions),
  ]);
  return provisions;
}

async function provideNamespaces(
  { cluster }: InstallContext,
  { request, targets, release }: Upgrade,
  extras: Located[],
  provisions: Provisions,
) {
  const all = [...targets, ...extras].map(({ object }) => object);
  const templated = (name: string) =>
    all.find((object) => groupKind(object) === 'Namespace' && object.metadata.name === name);
  const names = unique([request.namespace, ...all.flatMap(({ metadata }) => metadata.namespace ?? [])]);
  const provide = async (name: string) => {
    if (name === request.namespace && release?.storage === 'helm3') return;
    // Someone who may not read namespaces works in one that was made for them.
    const exists = await unless(isForbidden, cluster.get(NAMESPACES, '', name).then(Boolean));
    if (exists !== false) return;
    provisions.absentNamespaces.add(name);
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    // Helm needs the namespace for its record first, and then adopts only a marked one as the chart's.
    if (name === request.namespace)
      provisions.steps.unshift({
        action: 'create-namespace',
        object: templated(name) ? withMarks(namespace, request) : namespace,
      });
    else if (!templated(name)) {
      provisions.problems.push({
        id: 'missing-namespace',
        object: refOf(namespace),
        message: 'the chart puts objects into it, and it does not exist',
        remedy: 'create it',
      });
    }
  };
  await Promise.all(names.map(provide));
}

async function provideKinds(context: InstallContext, upgrade: Upgrade, extras: Located[], provisions: Provisions) {
  const { request, targets, inspection } = upgrade;
  const templated = targets.filter(({ object }) => isCrd(object));
  for (const { object, recorded } of templated) {
    if (!jsonEqual(object.spec, recorded?.spec)) provisions.unsettledKinds.add(kindDefinedBy(object));
  }
  const unserved = [...targets, ...extras].filter((entry) => !isServed(entry) && !entry.error);
  if (unserved.length === 0) return;
  const shipped = request.chart.skipCrds ? [] : await allCrdsOf(context, upgrade);
  const early = new Set<KubeObject>();
  for (const entry of unserved) {
    const { object, resource } = entry;
    const defines = (crd: KubeObject) => kindDefinedBy(crd) === groupKind(object) && schemaFromCrd(crd, object);
    const crd = [...templated.map((target) => target.object), ...shipped].find(defines);
    const comesInTime =
      extras.includes(entry) && [...templated, ...extras].some((other) => isCrd(other.object) && defines(other.object));
    if (comesInTime) continue;
    if (!crd || resource) provisions.problems.push(missingKind(entry, crd !== undefined));
    // Helm resolves every kind before it creates anything, apart from crds/ at a first install.
    else if (inspection || !shipped.includes(crd)) early.add(crd);
  }
  for (const object of early) provisions.steps.push({ action: 'create-crd', object });
}

function missingKind({ object, resource }: Located, chartHasIt: boolean): Problem {
  const removal = removalOf(object);
  const message = `the cluster does not serve ${object.kind} in ${object.apiVersion}${resource ? `, only in ${resource.apiVersion}` : ''}`;
  const forCustomKind = chartHasIt
    ? "apply the chart's newer CRD first"
    : 'install its CRD first, or switch the object off in the values';
  const remedy = removal ? `Kubernetes 1.${removal.minor} removed it; use a newer chart` : forCustomKind;
  return { id: 'missing-crd', object: refOf(object), message, remedy };
}
