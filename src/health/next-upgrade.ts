// What Helm's next upgrade would meet if it sent the recorded objects again.
import type { Observed } from '../cluster/live-objects.ts';
import { isServed } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { builtinShape, shapeOf } from '../compare/builtin-shapes.ts';
import type { Finding } from '../compare/findings.ts';
import { isHelmManager, isPersonsTool, managersOf } from '../compare/managed-fields.ts';
import type { Shape } from '../compare/shape.ts';
import { indexBy, unique } from '../core/collections.ts';
import { inSlices } from '../core/computing.ts';
import { someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { belongsTo } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import type { Method } from '../preview/model.ts';
import { predictWrite } from '../preview/prediction/predict.ts';
import { isLeftAlone } from '../preview/prediction/predict-upgrade.ts';
import { findUnfit } from '../preview/prediction/validation.ts';
import { verdictOf } from '../readiness/verdict.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import { deletesPredecessor, locateHooks } from '../release/hooks.ts';
import { isStaleConflict } from '../risk/failures.ts';
import type { Obstacle } from '../risk/risk.ts';
import { toRiskResult } from '../risk/risk.ts';
import { handOverStep, staleOwnersFor } from '../run/hand-over.ts';
import { UPGRADE_EVENTS } from './apis.ts';
import type { HealthFinding, Inspected, ReleaseScope, Repair } from './model.ts';

type Served = Observed & { resource: Resource };

const isJudgeable = <T extends Observed>(entry: T): entry is T & Served => !entry.error && isServed(entry);
const MOST_NAMED = 5;

export class NextUpgrade {
  private readonly scope: ReleaseScope;
  private readonly inspected: Inspected;
  private readonly method: Method;
  /** Flux forces its applies, so it meets no conflict. */
  private readonly isForced: boolean;

  /** Helm 4 keeps the method of the newest revision, and takes over what the deployed one wrote client-side. */
  constructor(scope: ReleaseScope, inspected: Inspected, wasAppliedServerSide: boolean) {
    const { revision } = inspected.current;
    const applies = scope.serverSide || wasAppliedServerSide;
    this.scope = scope;
    this.inspected = inspected;
    this.isForced = !scope.serverSide && isDeployedByFlux(revision);
    this.method = {
      kind: applies ? 'apply' : 'patch',
      forceConflicts: this.isForced,
      takesOver: applies && !revision.serverSideApply,
    };
  }

  async findings(): Promise<HealthFinding[]> {
    const { observed, objects } = this.inspected;
    const drift = indexBy(objects, ({ ref }) => identityOfRef(ref));
    const ofObjects = observed
      .filter(isJudgeable)
      .map((entry) => inSlices(() => this.checkObject(entry, drift.get(identityOf(entry.object))?.findings ?? [])));
    return (await Promise.all([...ofObjects, this.checkHooks()])).flat();
  }

  private async checkObject(entry: Served, drift: Finding[]): Promise<HealthFinding[]> {
    const { object, live } = entry;
    const applies = this.method.kind === 'apply';
    if (!applies && drift.length === 0) return [];
    const shape = await this.shapeOf(entry);
    const unfit = applies ? await this.unfitFields(entry, shape) : [];
    if (!live || (drift.length === 0 && isLeftAlone({ ...entry, recorded: object }, this.method))) return unfit;

    const admitted = drift.filter(({ reason }) => reason === 'admission');
    const method = { ...this.method, forceConflicts: this.isForced || this.isAppliedByAnotherTool(live) };
    const { failures } = predictWrite({ next: object, recorded: object, live, admitted }, method, shape);
    const stale = applies && !method.forceConflicts ? this.staleOwners({ ...entry, live }, shape) : [];
    // A value that only the server spells otherwise, such as 0.5 and 500m, conflicts though nothing has drifted.
    if (stale[0] && failures.length > 0 && failures.every(isStaleConflict)) {
      const message = `${this.worded(failures)}, whose value is the chart's in another spelling`;
      return [...unfit, { ...stale[0], id: 'release-conflict', severity: 'error', breaks: 'upgrade', message }];
    }
    return [...unfit, ...failures.map((failure) => this.failing(failure, live)), ...stale];
  }

  /** Such as Terraform, which applies under its own name. Whether it forces conflicts is not recorded. */
  private isAppliedByAnotherTool({ metadata }: KubeObject): boolean {
    const appliers = metadata.managedFields?.filter(({ operation }) => operation === 'Apply') ?? [];
    return !this.scope.serverSide && appliers.some(({ manager = '' }) => manager !== 'helm' && isHelmManager(manager));
  }

  private async shapeOf({ object, resource }: Served): Promise<Shape> {
    return builtinShape(object) ?? (await this.scope.snapshot.schemas.shapeOf(resource)) ?? shapeOf(object);
  }

  private async unfitFields({ object, resource }: Served, shape: Shape): Promise<HealthFinding[]> {
    const { repeated, undeclared: suspected } = findUnfit(object, shape);
    // The server may be newer than our tables.
    const served = suspected.length > 0 ? await this.scope.snapshot.schemas.shapeOf(resource) : undefined;
    const undeclared = served ? findUnfit(object, served).undeclared : [];
    const finding = { id: 'release-rejected', severity: 'error', breaks: 'upgrade', object: nameOf(object) } as const;
    const faults = [
      {
        paths: repeated,
        cause: 'two elements of a list with the same key',
        remedy: 'Leave one of the two out of the chart or its values',
      },
      {
        paths: undeclared,
        cause: 'a field that the schema lacks',
        remedy: `Correct the field in the chart or its values, or leave it out, since it has no effect now${builtinShape(object) ? '' : '; or upgrade the CRD, if a newer one has it'}`,
      },
    ];
    return faults
      .filter(({ paths }) => paths.length > 0)
      .map(({ paths, cause, remedy }) => ({
        ...finding,
        message: `server-side apply refuses ${cause}: ${this.fields(paths)}`,
        remedy,
      }));
  }

  private staleOwners({ object, resource, live }: Served & { live: KubeObject }, shape: Shape): HealthFinding[] {
    const { release: stored, current } = this.inspected;
    const step = { ...handOverStep(resource, object, current), isBeforeSwitch: true, shape };
    const owners = belongsTo(live, stored) ? staleOwnersFor(live, step) : [];
    if (owners.length === 0) return [];
    const managers = unique(owners.map(({ entry }) => entry.manager)).join(' and ');
    const fields = this.fields(owners.flatMap(({ paths }) => paths));
    const description = `hand back to Helm what ${managers} owns of ${nameOf(live)}: ${fields}`;
    const repair: Repair = { step: { ...step, description }, of: { stored, current } };
    const finding: HealthFinding = {
      id: 'release-stale-owner',
      severity: 'warning',
      object: nameOf(live),
      message: `${managers} still owns ${fields}. The value is the chart's, so nothing has drifted, but the next upgrade that changes it conflicts`,
      remedy: `Run health --fix${this.scope.serverSide ? ' --server-side' : ''} -n ${stored.namespace}, which hands it back to Helm; no value changes and no pod restarts`,
      repair,
    };
    return [finding];
  }

  private failing(failure: Obstacle, live: KubeObject): HealthFinding {
    const { name, namespace } = this.inspected.release;
    const revert = `Run revert ${name} -n ${namespace}, which undoes the edit`;
    const finding = { severity: 'error', breaks: 'upgrade', object: nameOf(live) } as const;
    const message = this.worded([failure]);
    if (failure.id !== 'conflict') {
      const remedy =
        failure.id === 'immutable' ? 'Put the live value into the chart' : `${revert}; or make it in the chart`;
      return {
        ...finding,
        id: 'release-rejected',
        message: `the next upgrade fails on what was edited: ${message}`,
        remedy,
      };
    }
    const managers = (failure.facts.paths ?? []).flatMap((path) =>
      managersOf(live, path).map(({ manager }) => manager),
    );
    const controllers = unique(managers).filter((manager) => !isPersonsTool(manager) && !isHelmManager(manager));
    const remedy =
      controllers.length > 0
        ? `If that is the job of ${controllers.join(' and ')}, leave the field out of the chart: after --force-conflicts it writes the field again, and the conflict is back. Else put the live value into the chart, or upgrade with --force-conflicts, which erases it`
        : `${revert}; or put the live value into the chart, and upgrade with install, which hands the field back to Helm`;
    return { ...finding, id: 'release-conflict', message, remedy };
  }

  /** Helm makes a hook anew, unless its delete policy lets the last run's object stay. */
  private async checkHooks(): Promise<HealthFinding[]> {
    const { snapshot, gaps } = this.scope;
    const { hooks, release } = this.inspected.current;
    const due = hooks.filter(({ hook }) => hook.events.some((event) => UPGRADE_EVENTS.includes(event)));
    const located = (await locateHooks(snapshot.cluster, due, release.namespace)).filter(isJudgeable);
    const applies = this.method.kind === 'apply';
    const unfit = (applies ? located : []).map(async (entry) => this.unfitFields(entry, await this.shapeOf(entry)));
    const staying = located.filter(({ hook, object }) => object.metadata.name && !deletesPredecessor(hook));
    const left = (await snapshot.observe(staying)).map(async (entry): Promise<HealthFinding[]> => {
      const { object, live, error } = entry;
      if (error) gaps.messages.push(`${nameOf(object)}: ${error}`);
      if (!live || live.metadata.deletionTimestamp) return [];
      const method = { ...this.method, takesOver: false };
      const failures = applies ? predictWrite({ next: object, live }, method, await this.shapeOf(entry)).failures : [];
      if (applies && failures.length === 0 && verdictOf(live).state !== 'failed') return [];
      const effect = applies ? this.worded(failures) || 'it has failed' : 'Helm cannot create it again';
      const finding: HealthFinding = {
        id: 'release-hook-left',
        severity: 'error',
        breaks: 'upgrade',
        object: nameOf(live),
        message: `this upgrade hook is still there from an earlier run, so the next upgrade fails: ${effect}`,
        remedy:
          'If it holds nothing that you need, delete it, or add before-hook-creation to its helm.sh/hook-delete-policy',
      };
      return [finding];
    });
    return (await Promise.all([...unfit, ...left])).flat();
  }

  private worded(failures: Obstacle[]): string {
    const { masker } = this.scope.snapshot;
    const audience = { command: 'health', namespace: this.inspected.release.namespace, masker } as const;
    return failures.map((failure) => toRiskResult(failure, audience).message).join('; ');
  }

  private fields(paths: FieldPath[]): string {
    return someOf(unique(paths.map((path) => this.scope.snapshot.masker.path(path))), MOST_NAMED);
  }
}
