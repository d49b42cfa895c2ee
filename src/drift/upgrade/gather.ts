// The three sides of an upgrade: the record, the chart's render, and the live objects. It only reads.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { type Located, locate, type Observed, observe } from '../../cluster/live-objects.ts';
import type { Policy } from '../../compare/conclude.ts';
import { Kinds } from '../../compare/written.ts';
import { startEarly, UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import type { ApplyOptions, Chart } from '../../helm/chart.ts';
import type { Helm, Rendered } from '../../helm/helm.ts';
import { type ReleaseName, withMarks } from '../../manifest/marks.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { findReleases } from '../../release/find.ts';
import { currentRecord, isInstalled, newestRecord, type Release, type Revision } from '../../release/model.ts';
import { driverResource, listRecords } from '../../release/records.ts';
import { crdsOf, decodeRecord, objectsOf } from '../../release/revision.ts';
import { DriftCheck, type Inspection } from '../check.ts';
import { type LocatedHook, locateHooks } from '../hooks.ts';

export interface UpgradeContext {
  cluster: Cluster;
  helm: Helm;
  policy: Policy;
  log: Log;
}

export type MethodOptions = Pick<ApplyOptions, 'serverSide' | 'forceConflicts' | 'forceReplace'>;

export interface UpgradeRequest extends ReleaseName {
  chart: Chart;
  apply: MethodOptions;
  tillerNamespace?: string;
}

/** How Helm will write an object that exists. */
export interface Method {
  kind: 'patch' | 'replace' | 'apply';
  forceConflicts: boolean;
  /** The first server-side apply, at which Helm takes over the fields that it wrote client-side. */
  switches: boolean;
}

/** An object of the render, as Helm will send it. */
export interface Target extends Observed {
  /** Its entry in the record. */
  recorded?: KubeObject;
}

export interface Upgrade {
  request: UpgradeRequest;
  /** In any status. */
  release?: Release;
  /** The revision that Helm upgrades from, with its drift. Absent for a first install. */
  inspection?: Inspection & { revision: Revision };
  rendered: Rendered;
  method: Method;
  targets: Target[];
  /** Recorded, and no longer rendered. */
  dropped: Observed[];
  hooks: LocatedHook[];
  /** The chart's own `crds/`. */
  crds: KubeObject[];
}

/** The release as Helm itself would find it. */
export async function storedRelease(cluster: Cluster, { name, namespace }: ReleaseName): Promise<Release | undefined> {
  const query = { storage: 'helm3', resource: driverResource(), name, namespace, skipSuperseded: true } as const;
  const records = await listRecords(cluster, query);
  return records.length > 0 ? { storage: 'helm3', name, namespace, records } : undefined;
}

/** Helm 2's records are searched for, across the cluster, only where Helm 3 has none. */
export async function findTarget(cluster: Cluster, request: UpgradeRequest): Promise<Release | undefined> {
  const { name, namespace, tillerNamespace } = request;
  cluster.discovery.prefetch();
  const stored = await unless(isForbidden, storedRelease(cluster, request));
  return stored ?? (await findReleases(cluster, { name, namespace, tillerNamespace })).releases[0];
}

export async function gatherUpgrade(
  context: UpgradeContext,
  request: UpgradeRequest,
  release: Release | undefined,
): Promise<Upgrade> {
  const { cluster, helm, policy } = context;
  const inspecting = startEarly(isInstalled(release) ? inspect(context, release) : Promise.resolve(undefined));
  const rendered = await helm.render(request.name, request.chart, release);
  const inspection = await inspecting;
  const recorded = new Map(inspection?.observed.map((entry) => [identityOf(entry.object), entry]));
  const crds = crdsOf(rendered);
  const isUnchanged = inspection?.revision.manifest === rendered.manifest;
  const written = isUnchanged ? inspection.observed.map(({ object }) => object) : objectsOf(rendered);
  const [located, hooks] = await Promise.all([
    locate(
      cluster,
      written.map((object) => withMarks(object, request)),
      request.namespace,
    ),
    locateHooks(cluster, request.chart.noHooks ? [] : rendered.hooks, request.namespace),
  ]);
  const kinds = new Kinds([...crds, ...written]);
  // A kind that is not served yet has the scope that the chart's CRD gives it.
  for (const entry of [...located, ...hooks]) {
    if (!entry.resource && entry.object.metadata.name)
      entry.object = kinds.settle([entry.object], request.namespace)[0] as KubeObject;
  }
  const targets = await observeTargets(cluster, located, recorded);
  policy.masker.learnObjects([...targets, ...hooks].map(({ object }) => object));
  policy.masker.learnObjects(targets.map(({ live }) => live));
  const kept = new Set(targets.map(({ object }) => identityOf(object)));
  const dropped = [...recorded].filter(([identity]) => !kept.has(identity)).map(([, entry]) => entry);
  const method = await methodOf(helm, request.apply, inspection);
  return { request, release, inspection, rendered, method, targets, dropped, hooks, crds };
}

async function inspect({ cluster, policy, log }: UpgradeContext, release: Release): Promise<Upgrade['inspection']> {
  const inspection = await new DriftCheck(cluster, policy, log).inspect(release);
  const { revision, error, observed } = inspection;
  // Without the recorded objects there is no telling what an upgrade would delete.
  if (!revision || (error && observed.length === 0)) throw new UserError(error);
  return Object.assign(inspection, { revision });
}

/** What the drift check has read is not read again. */
async function observeTargets(
  cluster: Cluster,
  located: Located[],
  recorded: Map<string, Observed>,
): Promise<Target[]> {
  const targets = located.map(
    (entry): Target => ({ ...entry, recorded: recorded.get(identityOf(entry.object))?.object }),
  );
  const unread = targets.filter((target) => {
    const known = recorded.get(identityOf(target.object));
    if (!known || known.resource?.apiVersion !== target.resource?.apiVersion) return target.object.metadata.name;
    Object.assign(target, { live: known.live, error: known.error });
    return false;
  });
  for (const [index, observed] of (await observe(cluster, unread)).entries())
    Object.assign(unread[index] as Target, observed);
  return targets;
}

async function methodOf(helm: Helm, options: MethodOptions, inspection: Upgrade['inspection']): Promise<Method> {
  const canApply = (await helm.major()) >= 4;
  if (options.serverSide && !canApply) throw new UserError('--server-side=true needs Helm 4; name one in HELM_BIN');
  if (options.serverSide && options.forceReplace)
    throw new UserError('--force-replace does not go with --server-side=true; leave out one of them');
  if (options.forceReplace) return { kind: 'replace', forceConflicts: false, switches: false };
  if (!canApply || !(options.serverSide ?? (await lastAppliedServerSide(inspection)))) {
    return { kind: 'patch', forceConflicts: false, switches: false };
  }
  return {
    kind: 'apply',
    forceConflicts: options.forceConflicts === true,
    switches: inspection?.revision.serverSideApply === false,
  };
}

/** Helm 4 keeps the method of the newest revision, and starts a new release server-side. */
async function lastAppliedServerSide(inspection: Upgrade['inspection']): Promise<boolean> {
  if (!inspection) return true;
  const newest = newestRecord(inspection.release);
  return (newest === currentRecord(inspection.release) ? inspection.revision : await decodeRecord(newest))
    .serverSideApply;
}

/** The `crds/` of the chart and its enabled subcharts. A record holds no subcharts, so those cost another render. */
export async function allCrdsOf({ helm }: UpgradeContext, { request, rendered, crds }: Upgrade): Promise<KubeObject[]> {
  const files = await helm.subchartCrds(request.name, request.chart, rendered);
  return [
    ...crds,
    ...files.flatMap((text) => parseManifest(text, `crds/ of a subchart of ${rendered.chart}`, { storedByHelm: true })),
  ];
}
