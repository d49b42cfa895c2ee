import type { Gaps } from '../cluster/gaps.ts';
import type { Inspection } from '../drift/inspection.ts';
import type { Helm } from '../helm/helm.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Narrowing, Release } from '../release/model.ts';
import type { ApplyMethod } from '../release/summary.ts';
import type { Step } from '../run/steps.ts';
import type { TillerSummary } from '../tiller/health/check.ts';
import type { TillerFinding, TillerFindingId, TillerScope } from '../tiller/health/finding.ts';

/** docs/health.md explains each. */
export type ReleaseFindingId =
  | 'release-failed'
  | 'release-not-deployed'
  | 'release-running'
  | 'release-stuck'
  | 'release-rolling-out'
  | 'release-not-ready'
  | 'release-object-shared'
  | 'release-object-terminating'
  | 'release-conflict'
  | 'release-stale-owner'
  | 'release-switch-loss'
  | 'release-switch-change'
  | 'release-upgrade-loss'
  | 'release-upgrade-change'
  | 'release-to-review'
  | 'release-rejected'
  | 'release-blocked'
  | 'release-hook-left'
  | 'release-missing-crd'
  | 'release-removed-api'
  | 'release-chart-outdated'
  | 'release-kube-version'
  | 'release-record-corrupt'
  | 'release-record-large'
  | 'release-record-lost'
  | 'release-held-by-both'
  | 'release-not-migrated'
  | 'helmrelease-failed';

export type Severity = TillerFinding['severity'];
export const SEVERITIES: Severity[] = ['error', 'warning', 'info'];

export interface HealthFinding extends Omit<TillerFinding, 'id' | 'repair'> {
  id: TillerFindingId | ReleaseFindingId;
  /** Absent where it is about Tiller. */
  release?: ReleaseName;
  /** Events and logs, masked. */
  evidence?: string[];
  /** What it breaks, and so under which flag it counts. `upgrade` counts under both. */
  breaks?: 'upgrade' | 'next-kubernetes';
  /** The identities of the risks that it tells of, so that no other finding repeats them. */
  risks?: string[];
  repair?: Repair;
}

/** What `--fix` does about a finding. It may hold a private key, so only its description is ever shown. */
export interface Repair {
  step: Step & { description: string };
  /** Absent for a part of Tiller. */
  of?: { stored: Release; current: StoredRevision };
}

export interface HealthScope extends TillerScope, Narrowing {
  /** Renders the stored charts whose next render can differ from the record. */
  helm?: Pick<Helm, 'version' | 'render' | 'renderOffline'>;
  /** Only this namespace's releases are checked. */
  namespace?: string;
  allNamespaces?: boolean;
  /** Judges each release as if its next upgrade applied server-side. */
  serverSide?: boolean;
  /** Judges each release on this Kubernetes, such as `1.35` or `1.35.2`. */
  kubeVersion?: string;
  /** The labels of the releases whose records `--fix` has just mapped, which is all that it can do for them. */
  justMapped?: ReadonlySet<string>;
}

/** What every check of a release is given. */
export interface ReleaseScope extends HealthScope {
  gaps: Gaps;
  now: number;
  /** Whether the server also validates the unchanged fields of a custom resource, as before Kubernetes 1.30. */
  checksUnchanged(): Promise<boolean>;
}

/** A release whose record could be read, with its live objects. */
export interface Inspected extends Inspection {
  current: StoredRevision;
  /** Set where `current` is a later revision that failed or never ended. */
  deployed?: Inspected;
}

export type HealthOutcome = 'healthy' | 'unhealthy' | 'incomplete';

export interface ReleaseHealth extends ReleaseName {
  /** `revision` and `status` are the newest revision's. Absent if the release has lost its records. */
  revision?: number;
  status?: string;
  chart?: string;
  applyMethod?: ApplyMethod;
  result: HealthOutcome;
}

export interface Health {
  result: HealthOutcome;
  /** Set where no namespace was named, and this is the only one that the user may read. */
  onlyNamespace?: string;
  tillers: TillerSummary[];
  releasesChecked: number;
  releases: ReleaseHealth[];
  findings: HealthFinding[];
  /** What could not be checked. */
  errors: string[];
}
