import type { Observed } from '../cluster/live-objects.ts';
import type { Change } from '../compare/changes.ts';
import type { Policy } from '../compare/policy.ts';
import type { Operation } from '../compare/result.ts';
import type { Shape } from '../compare/shape.ts';
import type { Inspection } from '../drift/inspection.ts';
import type { ApplyOptions, Chart } from '../helm/chart.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { LocatedHook } from '../release/hooks.ts';
import type { ApiMapping } from '../release/map-apis.ts';
import type { Release, StoredRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Effect } from '../risk/effect.ts';
import type { Obstacle } from '../risk/risk.ts';
import type { Subject } from '../survey/survey.ts';

export interface UpgradeContext {
  snapshot: Snapshot;
  helm: Helm;
  policy: Policy;
}

export type MethodOptions = Pick<
  ApplyOptions,
  'serverSide' | 'forceConflicts' | 'forceReplace' | 'takeOwnership' | 'wait'
>;

/** How the tool that runs Helm takes a failure back. */
export interface Undo {
  /** `cleanup` deletes only what the upgrade has created. */
  action: 'rollback' | 'uninstall' | 'cleanup';
  /** The setting that asks for it. */
  setting: string;
  /** We cannot see whether it is set. */
  isAssumed?: boolean;
  /** The objects' dependants stay. */
  orphans?: boolean;
}

export interface UpgradeRequest extends ReleaseName, Pick<Subject, 'leaving' | 'coming'> {
  chart: Chart;
  apply: MethodOptions;
  /** For a rollback, whose `chart` only says whether hooks run. */
  rollback?: { revision?: number };
  /** For a caller that has rendered the chart already. */
  render?(): Promise<Rendered>;
  upgradeCrds?: boolean;
  /** Not for `install --atomic`, whose undo spares older data. */
  undo?: Undo;
  /** Takes the place of `undo` where an immutable field fails the upgrade. */
  undoIfImmutable?: Undo;
  /** `KIND/NAME` of the objects that are made anew where an immutable field changes. */
  recreate?: string[];
  /** Other tools' keep annotations also stop pruning, as `install` arranges by adding Helm's own. */
  honoursEveryPolicy?: boolean;
  /** What another writer may have made of a dropped object by the time that Helm prunes. */
  beforePruning?(live: KubeObject): KubeObject;
  /** The writer that would take a keep policy off the live object again. */
  removerOfPolicy?(object: ObjectRef): string | undefined;
  /** The tool that runs Helm, where that decides how. It also creates at every upgrade what is missing of `crds/`. */
  deployer?: { name: 'Flux'; method: Method };
  /** Other releases may be applied first, and bring a CRD that this one needs. Always so with a `deployer`. */
  isAmongOthers?: boolean;
  /** For the `plan` of a helmfile, whose remedies name its settings and not our flags. */
  isOfHelmfile?: boolean;
  /** For `plan`, which also judges the effects of all its releases together. */
  onEffects?(effects: Effect[]): void;
  tillerNamespace?: string;
}

/** How Helm will write an object that exists. */
export interface Method {
  kind: 'patch' | 'replace' | 'apply';
  /** The field manager, where that is not `helm`. */
  manager?: string;
  forceConflicts: boolean;
  /** Before its apply, Helm takes over the fields that it wrote client-side. */
  takesOver: boolean;
  /** Before Kubernetes 1.30, the server holds a whole custom resource to its schema, not only what a write changes. */
  checksUnchanged?: boolean;
  /** A client-side patch reaches a custom resource that Helm adopts. */
  mergesAdopted?: boolean;
  /** A first install creates an object that has only a `generateName`. */
  installsNameless?: boolean;
  /** A replacement fails on a field that the schema lacks, as an apply always does. */
  replacesStrictly?: boolean;
  /** The writer decodes a built-in kind into its Go type first, which drops the fields that this lacks. */
  dropsUnknownFields?: boolean;
}

/** An object of the render, as Helm will send it. */
export interface UpgradeTarget extends Readonly<Observed> {
  /** The object as the record has it. */
  readonly recorded?: KubeObject;
  /** Absent where the object does not change, or could not be read. */
  readonly prediction?: Prediction;
  readonly isRecreated?: boolean;
  /** For a recreated object: what `install` creates in its place, for Helm to update. */
  readonly interim?: KubeObject;
  /** `install` hands its stale owners' fields back to Helm first, so the apply meets no conflict. */
  readonly isHandedOver?: boolean;
}

export interface RecordRewrite {
  record: StoredRecord;
  manifest: string;
  mappings: ApiMapping[];
  /** Objects that exist, and were added to the manifest. */
  unlisted?: ObjectRef[];
}

/** Built once. What is learned later makes a new one: see `withTargets`. */
export type Upgrade = Readonly<{
  request: UpgradeRequest;
  operation: Operation;
  /** The stored release, even if it is uninstalled or pending. */
  release?: Release;
  /** The revision that Helm upgrades from, with its drift. Absent for a first install. */
  inspection?: Inspection & { current: StoredRevision };
  rendered: Rendered;
  method: Method;
  targets: UpgradeTarget[];
  /** The objects that are recorded, and no longer rendered. */
  dropped: Observed[];
  /** The identities of the dropped objects that a policy keeps, and that the garbage collector takes with an owner. */
  collected?: Set<string>;
  /** The identities of the dropped objects that this version of Helm fails to prune. */
  unpruned?: ReadonlySet<string>;
  /** What this version of Helm would get wrong. */
  defects?: Obstacle[];
  hooks: LocatedHook[];
  /** The chart's own `crds/`. */
  crds: KubeObject[];
  /** The `crds/` of the chart and its enabled subcharts. This may cost a render. */
  allCrds(): Promise<KubeObject[]>;
  /** For a rollback: the records that Helm cannot work from as they are. */
  rewrites?: RecordRewrite[];
  /** For a rollback: every revision. */
  history?: StoredRevision[];
  /** A second render, to tell what is random. */
  renderAgain(): Promise<Rendered>;
}>;

export interface UndeclaredField {
  path: FieldPath;
  isInNewerCrd: boolean;
}

export interface Prediction {
  /** The object after the write, without the server's defaults. If the write fails: as it would have been. */
  stored: KubeObject;
  /** The changes from the live object to `stored`. Empty where the object is recreated. */
  changes: Change[];
  /** Why the write will fail. */
  failures: Obstacle[];
  /** Fields of a custom resource that its CRD lacks. A client-side write loses them, and does not fail. */
  pruned?: UndeclaredField[];
  shape: Shape;
  /** `stored` is the server's own answer to a dry run, webhooks included. */
  isFromDryRun?: boolean;
}
