import type { JsonObject } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import type { LabelTest } from './label-selector.ts';

/** Helm 3 and 4 share one format. */
export type RecordFormat = 'helm2' | 'helm3';

/** One stored revision, known by its labels and not yet decoded. Statuses are spelled as Helm 3 spells them. */
export interface StoredRecord {
  storage: RecordFormat;
  name: string;
  revision: number;
  status: string;
  /** The Secret or ConfigMap. Tiller and Flux keep it outside the release's namespace. */
  object: KubeObject;
  /** Caches the decoded revision. The reference is weak, so that many large records do not fill the memory. */
  decoded?: WeakRef<Revision>;
}

export interface Hook {
  name: string;
  kind: string;
  path: string;
  manifest: string;
  /** `pre-install`, `test`, and so on. */
  events: string[];
  weight: number;
  deletePolicies: string[];
  /** `Running`, `Succeeded`, `Failed` or `Unknown`; absent if it has not run in this revision. */
  phase?: string;
  /** When that run began and ended, by Helm's clock. */
  ran?: { from: number; to: number };
}

/** A decoded revision, of any Helm. */
export interface Revision extends ReleaseName {
  storage: RecordFormat;
  revision: number;
  status: string;
  /** `web-1.4.2` */
  chart: string;
  appVersion?: string;
  /** The annotations in Chart.yaml. Fleet names its bundle there. */
  chartAnnotations?: JsonObject;
  /** The range of Kubernetes versions that the chart allows. Unknown under Helm 2. */
  kubeVersion?: string;
  updated?: string;
  /** When the release's first revision began. Unknown under Helm 2. */
  installed?: string;
  /** When its uninstall began. */
  deleted?: string;
  description: string;
  manifest: string;
  hooks: Hook[];
  /** The user's values. */
  values: JsonObject;
  /** The chart's default values. Unknown under Helm 2. */
  defaultValues?: JsonObject;
  /** The text of the chart's `crds/` files. */
  crds(): string[];
  serverSideApply: boolean;
  /** The kinds that the chart's own templates may render. Unknown under Helm 2. */
  templateKinds?: KindRef[];
  rendersSubchart?: boolean;
  /** An upgrade whose chart has subcharts or conditions that may render other objects for an install. */
  mayDifferFromInstall?: boolean;
  /** An upgrade whose chart has such a condition in the template of a hook. */
  hasInstallHookTemplate?: boolean;
}

export interface Release extends ReleaseName {
  storage: RecordFormat;
  /** Oldest first. From `findReleases`, superseded ones may be left out; `readRecords` gives all. */
  records: StoredRecord[];
  /** The numbers of all its records, where the search has seen them. */
  storedRevisions?: number[];
}

export function newestRecord({ records }: Pick<Release, 'records'>): StoredRecord {
  return records.at(-1) as StoredRecord;
}

/** The revision that the cluster should match: after a failed upgrade, that is the one still deployed. */
export function currentRecord(release: Pick<Release, 'records'>): StoredRecord {
  const newest = newestRecord(release);
  if (newest.status.startsWith('uninstall')) return newest;
  return release.records.findLast((record) => record.status === 'deployed') ?? newest;
}

export function isInstalled(release: Release | undefined): release is Release {
  return release !== undefined && newestRecord(release).status !== 'uninstalled';
}

export function isPending(status: string): boolean {
  return status.startsWith('pending-');
}

export function storageNamespaceOf(release: Pick<Release, 'records'>): string {
  return newestRecord(release).object.metadata.namespace ?? '';
}

export interface ReleaseQuery {
  /** The releases' own namespace or, under Helm 3 and 4, the one that holds their records. Absent for all. */
  namespace?: string;
  name?: string;
  /** Narrows where Helm 2 records are looked for. */
  tillerNamespace?: string;
  /** The flag that gave the namespace, where it is not -n. */
  namespaceFlag?: string;
  /** Also reads superseded revisions. */
  wholeHistory?: boolean;
  excludedNamespaces?: RegExp[];
  /** Tests the labels of the newest record. */
  selector?: LabelTest;
}

export type Narrowing = Pick<ReleaseQuery, 'excludedNamespaces' | 'selector'>;

export function isExcluded({ excludedNamespaces = [] }: Narrowing, namespace: string): boolean {
  return excludedNamespaces.some((pattern) => pattern.test(namespace));
}

export function filterReleases(releases: Release[], narrowing: Narrowing): Release[] {
  return releases.filter(
    (release) =>
      !isExcluded(narrowing, release.namespace) &&
      narrowing.selector?.(newestRecord(release).object.metadata.labels ?? {}) !== false,
  );
}

export const DEFAULT_TILLER_NAMESPACE = 'kube-system';

/** A query that may name several releases. */
export type ReleasesQuery = Omit<ReleaseQuery, 'name'> & { name?: string | string[] };
