// What Helm's next upgrade would meet with the same chart and values.
import type { Observed } from '../cluster/live-objects.ts';
import { isServed } from '../cluster/live-objects.ts';
import { builtinShape, shapeOf } from '../compare/builtin-shapes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import type { Shape } from '../compare/shape.ts';
import { indexBy, once, unique } from '../core/collections.ts';
import { inSlices } from '../core/interruptible.ts';
import { capitalized, someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet } from '../manifest/field-path.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import { belongsTo } from '../manifest/marks.ts';
import { isPinnedNodePort } from '../manifest/node-ports.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { displayName, groupKind, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import { copiesOfSecrets, withKeysOfCopies } from '../manifest/repeated-secrets.ts';
import { survivesPruning } from '../manifest/resource-policy.ts';
import type { Method } from '../preview/model.ts';
import { sendsPatch } from '../preview/prediction/client-side-patch.ts';
import { failingFields, predictWrite } from '../preview/prediction/predict.ts';
import { blocksHook, namelessAmong, unrunnableHooks } from '../preview/prediction/predict-extras.ts';
import { isLeftAlone, isSetAgainByWebhook } from '../preview/prediction/predict-upgrade.ts';
import { findSchemaViolations } from '../preview/prediction/validation.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import { generatedKeys } from '../release/generated-secrets.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { LocatedHook } from '../release/hooks.ts';
import { deletesPredecessor, locateHooks, runsOnUpgrade } from '../release/hooks.ts';
import type { Effect } from '../risk/effect.ts';
import { costOfRecreating, HOOK_IN_THE_WAY, isChartsFault, isStaleConflict } from '../risk/failures.ts';
import { identityOfRisk } from '../risk/identity.ts';
import type { Obstacle } from '../risk/risk.ts';
import { obstacle, riskOf, toRiskResult } from '../risk/risk.ts';
import { lastApplyOf } from '../run/hand-over.ts';
import type { BlockedWrites, ComingWrite } from './blocked-writes.ts';
import type { CommonLists } from './common-lists.ts';
import { ConflictRemedies, isRevertible, revertOrKeep } from './conflict-remedies.ts';
import {
  caveatOf,
  effectOfSwitch,
  effectOfUpgrade,
  judgeOverwrites,
  judgeSwitch,
  partOf,
  UPGRADE_CHANGE,
} from './effects.ts';
import { findHookLosses } from './hook-losses.ts';
import { RENAME_THE_HOOK, whyForeign, withLiveNamesakes } from './hook-targets.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';
import type { NextObject, NextRender } from './next-render.ts';
import { findRemainingLosses } from './remaining-losses.ts';
import { findRenderDoubts } from './render-doubts.ts';
import type { RevertOutlook } from './revert-outlook.ts';
import { revertOutlook } from './revert-outlook.ts';
import type { SharedObjects } from './shared-objects.ts';
import { StaleOwners } from './stale-owners.ts';
import type { UnmetNeeds } from './unmet-needs.ts';
import { nextRecordOf, podsOfHooks } from './unmet-needs.ts';

const isJudgeable = <T extends Observed>(entry: T): entry is T & ComingWrite => !entry.error && isServed(entry);
const mayRunAgain = ({ hook }: Pick<LocatedHook, 'hook'>) => hook.events.some((event) => !event.endsWith('-install'));
const FAILS = { severity: 'error', breaks: 'upgrade' } as const;
const MOST_NAMED = 5;
const NOT_THE_RELEASES = obstacle(
  'rejected',
  "the next render adds it, and an object of that name exists and is not the release's",
  'rename it in the chart; or, if nothing else uses that object, upgrade with --take-ownership',
);

/** What the releases of one check have in common. */
export interface AcrossReleases {
  blocked: BlockedWrites;
  needs: UnmetNeeds;
  lists: CommonLists;
  shared: SharedObjects;
}

export class NextUpgrade {
  private readonly scope: ReleaseScope;
  private readonly inspected: Inspected;
  private readonly next: NextRender;
  private readonly method: Method;
  private readonly remedies: ConflictRemedies;
  private readonly staleOwners: StaleOwners;
  private readonly effectsOfSwitch: Effect[] = [];
  private readonly overwrites: Effect[] = [];
  private readonly revertOutlook = once(() =>
    revertOutlook(this.scope.snapshot, this.inspected.deployed ?? this.inspected),
  );
  private readonly copies = once(() =>
    copiesOfSecrets(this.inspected.current.objects, this.inspected.release.namespace),
  );
  /** What the upgrade makes of each object that it changes. */
  private readonly stored = new Map<KubeObject, KubeObject>();
  /** The same writes, without the fields on which they fail. */
  private readonly writes = new Map<KubeObject, Effect>();

  /** Helm 4 keeps the method of the newest revision, and takes over what the deployed one wrote client-side. */
  constructor(scope: ReleaseScope, inspected: Inspected, next: NextRender, wasAppliedServerSide: boolean) {
    const { revision } = (inspected.deployed ?? inspected).current;
    const applies = scope.serverSide || wasAppliedServerSide;
    this.scope = scope;
    this.inspected = inspected;
    this.next = next;
    this.remedies = new ConflictRemedies(inspected.release, inspected.observed, (paths) => this.fields(paths));
    this.staleOwners = new StaleOwners(scope, inspected, next, (paths) => this.fields(paths));
    this.method = {
      kind: applies ? 'apply' : 'patch',
      // Flux forces every apply (internal/action/upgrade.go in helm-controller).
      forceConflicts: isDeployedByFlux(revision),
      takesOver: applies && !revision.serverSideApply,
    };
  }

  async findings({ blocked, needs, lists: common, shared }: AcrossReleases): Promise<HealthFinding[]> {
    const { objects, current, release } = this.inspected;
    const drift = indexBy(objects, ({ ref }) => identityOfRef(ref));
    const { scope, inspected, next } = this;
    for (const { object, error } of next.objects)
      if (error && next.differs(object)) scope.gaps.messages.push(`${nameOf(object)}: ${error}`);
    const observed = next.objects.filter(isJudgeable);
    const located = await locateHooks(
      scope.snapshot.cluster,
      next.hooks.filter(mayRunAgain),
      current.release.namespace,
    );
    const hooks = located.filter(runsOnUpgrade).filter(isJudgeable);
    const targets = await withLiveNamesakes(scope.snapshot, common, inspected, hooks);
    shared.addHooks(current.release, [...targets, ...located.filter((entry) => !runsOnUpgrade(entry))]);
    const isSent = ({ object, recorded = object, live = object }: ComingWrite & NextObject) =>
      this.method.kind === 'apply' || sendsPatch({ next: object, recorded, live }, this.method);
    const lists = await Promise.all([
      ...observed.map((entry) => inSlices(() => this.checkObject(entry, drift.get(identityOf(entry.object))))),
      ...hooks.map((entry) => this.checkCreation(entry)),
      [...unrunnableHooks(hooks, this.method, 'upgrade'), ...namelessAmong(inspected.observed)].map((failure) =>
        this.rejection(failure),
      ),
      this.leftHooks(targets),
      this.untracked(observed),
      blocked.among([...observed, ...hooks, ...podsOfHooks(hooks), nextRecordOf(release)], isSent),
    ]);
    const findings = lists.flat();
    // Helm stops at a hook that is in its way, and so erases nothing of it.
    const inTheWay = new Set(findings.flatMap(({ id, object }) => (id === 'release-hook-left' ? object : [])));
    const runs = ({ object }: ComingWrite) => !inTheWay.has(nameOf(object));
    const manifest = observed.map(({ object, resource, live }): Effect => {
      const after = this.stored.get(object) ?? live ?? object;
      const effect = { origin: 'manifest', object, resource, before: live, after } as const;
      return { ...effect, action: live ? 'update' : 'create', generatedKeys: this.generatedKeysOf(object) };
    });
    const pruned = next.dropped.flatMap(({ object, resource, live }): Effect[] =>
      live && !survivesPruning(live) ? [{ action: 'delete', origin: 'manifest', object, resource, before: live }] : [],
    );
    const coming = { ...next, manifest: [...manifest, ...pruned] };
    const unmet = await needs.of(inspected, {
      manifest: coming.manifest,
      hooks: hooks.filter(runs),
      method: this.method,
    });
    const whole = coming.manifest.map((effect) =>
      effect.action === 'update' ? { ...effect, after: effect.before, ...this.writes.get(effect.object) } : effect,
    );
    const told = [
      ...findings,
      ...unmet,
      ...(await findHookLosses(scope, inspected, coming, targets.filter(runs), this.method)),
      ...(await judgeSwitch(scope, inspected, coming, this.effectsOfSwitch)),
      ...(await judgeOverwrites(scope, inspected, coming, [...this.overwrites, ...pruned])),
    ];
    return [
      ...told,
      ...(await findRemainingLosses(scope, inspected, whole, told)),
      ...findRenderDoubts(scope, inspected, next),
    ];
  }

  private async checkObject(entry: ComingWrite & NextObject, diff: ObjectDiff | undefined): Promise<HealthFinding[]> {
    const { object, recorded, live } = entry;
    if (!live)
      return [...(await this.checkCreation(entry)), ...(recorded && isJobOrPod(object) ? [rerunOf(object)] : [])];
    // Flux takes over whatever is in its way.
    if (!recorded && !belongsTo(live, this.inspected.release) && !isDeployedByFlux(this.inspected.current.revision))
      return [this.rejection(NOT_THE_RELEASES, object)];
    const violations = await this.schemaViolations(entry);
    const drift = diff?.findings ?? [];
    const isBuiltin = builtinShape(object) !== undefined;
    const method = {
      ...this.method,
      manager: this.method.takesOver ? undefined : lastApplyOf(live)?.manager,
      checksUnchanged: !isBuiltin && (await this.scope.checksUnchanged()),
    };
    // A CRD can change under an object that nobody has touched.
    const hasSameSchema = isBuiltin || (method.kind !== 'apply' && !method.checksUnchanged);
    if (hasSameSchema && drift.length === 0 && !diff?.state && isLeftAlone(entry, method)) return violations;

    const shape = await this.shapeOf(entry);
    // Of a Secret that is there twice, a new render gives only the last copy.
    const earlier = this.copies().get(identityOf(object))?.slice(0, -1) ?? [];
    const next = withKeysOfCopies(object, [...earlier, object]);
    const sides = { next, recorded, live, admitted: drift.filter(isSetAgainByWebhook) };
    const prediction = predictWrite(sides, method, shape);
    const { failures } = prediction;
    if (prediction.changes.length > 0) this.stored.set(object, prediction.stored);
    const write = partOf(sides, prediction, () => true);
    if (write) this.writes.set(object, { ...write, drift });
    const ofSwitch = method.takesOver ? effectOfSwitch(sides, prediction) : undefined;
    if (ofSwitch) this.effectsOfSwitch.push({ ...ofSwitch, resource: entry.resource });
    const rerendered = recorded === object ? [] : findChanges(recorded ?? live, object, 'neither', shape);
    const overwrite = effectOfUpgrade(sides, prediction, drift, rerendered, ofSwitch);
    if (overwrite) this.overwrites.push({ ...overwrite, resource: entry.resource });
    // Neither a revert, a hand-over nor force gets past an immutable field, so its own remedy is the only one.
    const immutable = failingFields(prediction, ({ id }) => id === 'immutable');
    const stale =
      method.kind === 'apply' && !method.forceConflicts
        ? this.staleOwners.findings({ ...entry, live }, shape, immutable)
        : [];
    const anew = new PathSet(rerendered);
    const isOfRender = (failure: Obstacle) =>
      ['conflict', 'immutable'].includes(failure.id) && fieldsIn(failure).some(({ path }) => anew.overlaps(path));
    // A value that only the server spells otherwise, such as 0.5 and 500m, conflicts though nothing has drifted.
    if (stale[0]?.repair && failures.length > 0 && failures.every(isStaleConflict) && !failures.some(isOfRender)) {
      const message = `${this.worded(failures[0] as Obstacle).message}, whose value is the chart's in another spelling`;
      return [...violations, { ...stale[0], ...FAILS, id: 'release-conflict', message }];
    }
    const reported = failures.filter(
      (failure) => failure.id !== 'conflict' || !fieldsIn(failure).every(({ path }) => immutable.overlaps(path)),
    );
    const failed = await Promise.all(
      reported.map((failure) =>
        isOfRender(failure) ? this.failedRender(failure, object) : this.failedWrite(failure, live, drift, shape),
      ),
    );
    return [...violations, ...failed, ...stale];
  }

  private async checkCreation(entry: ComingWrite): Promise<HealthFinding[]> {
    const { object } = entry;
    const { failures } = predictWrite({ next: object }, this.method, await this.shapeOf(entry));
    return [...(await this.schemaViolations(entry)), ...failures.map((failure) => this.rejection(failure, object))];
  }

  private generatedKeysOf(object: KubeObject): Effect['generatedKeys'] {
    if (groupKind(object) !== 'Secret' || !this.next.differs(object)) return undefined;
    const { record, revision } = this.inspected.current;
    return () => generatedKeys(object, { ...revision, json: readHelm3Json(record.object) });
  }

  private rejection(failure: Obstacle, object?: KubeObject): HealthFinding {
    return {
      ...FAILS,
      id: 'release-rejected',
      object: object ? nameOf(object) : displayName(failure.object as ObjectRef),
      risks: [identityOfRisk(failure)],
      ...this.worded(failure),
    };
  }

  private async shapeOf({ object, resource }: ComingWrite): Promise<Shape> {
    return builtinShape(object) ?? (await this.scope.snapshot.schemas.shapeOf(resource)) ?? shapeOf(object);
  }

  private async schemaViolations(entry: ComingWrite): Promise<HealthFinding[]> {
    if (this.method.kind !== 'apply') return [];
    const { object, resource } = entry;
    const { repeated, undeclared: suspected } = findSchemaViolations(object, await this.shapeOf(entry));
    // The server may be newer than our tables.
    const served = suspected.length > 0 ? await this.scope.snapshot.schemas.shapeOf(resource) : undefined;
    const faults = [
      {
        paths: repeated,
        cause: 'two elements of a list with the same key',
        remedy:
          'Leave one of the two out of the chart or its values, and make that upgrade with --server-side=true: a client-side one would delete both',
      },
      {
        paths: served ? findSchemaViolations(object, served).undeclared : [],
        cause: 'a field that the schema lacks',
        remedy: `Correct the field in the chart or its values, or leave it out, since it has no effect now${builtinShape(object) ? '' : '; or upgrade the CRD, if a newer one has it'}`,
      },
    ];
    return faults
      .filter(({ paths }) => paths.length > 0)
      .map(({ paths, cause, remedy }) => ({
        ...FAILS,
        id: 'release-rejected',
        object: nameOf(object),
        message: `server-side apply refuses ${cause}: ${this.fields(paths)}`,
        remedy,
      }));
  }

  private failedRender(failure: Obstacle, object: KubeObject): HealthFinding {
    const rejection = this.rejection(failure, object);
    const finding: HealthFinding = failure.id === 'conflict' ? { ...rejection, id: 'release-conflict' } : rejection;
    if (this.next.isMeant(object)) {
      const remedy = `Keep the live value in the chart or its values, or delete the object before the upgrade: ${costOfRecreating(object)}`;
      return { ...finding, remedy: finding.remedy || remedy };
    }
    return {
      ...finding,
      message: `the next render differs from the record, even with the same chart: ${finding.message}`,
      remedy: `Make the chart render the live value on every upgrade${isJobOrPod(object) ? ', or make the object a hook' : ', from the values or by a lookup'}`,
    };
  }

  /** The next apply gives all of such an object to before-first-apply. An aggregated API may track no owners at all. */
  private untracked(observed: ComingWrite[]): HealthFinding[] {
    const { kind, forceConflicts, takesOver } = this.method;
    if (kind !== 'apply' || forceConflicts || takesOver) return [];
    return observed
      .filter(({ object, live }) => live && !live.metadata.managedFields?.length && builtinShape(object))
      .map(({ object }) => ({
        id: 'release-stale-owner',
        severity: 'warning',
        object: nameOf(object),
        message: 'it has no managedFields, so the next upgrade that changes a field conflicts with before-first-apply',
        remedy: `Upgrade once with the same chart and values, then run health --fix -n ${this.inspected.release.namespace}`,
      }));
  }

  private async failedWrite(
    failure: Obstacle,
    live: KubeObject,
    drift: Finding[],
    shape: Shape,
  ): Promise<HealthFinding> {
    const finding = this.rejection(failure, live);
    const edits = drift.filter(isRevertible);
    const { refuses, costs = [] } = edits.length > 0 ? await this.revertOutlook() : ({} as Partial<RevertOutlook>);
    const refused = edits.filter((edit) => refuses?.(live, edit.path) || isPinnedNodePort(edit, live));
    if (failure.id === 'conflict')
      return {
        ...finding,
        id: 'release-conflict',
        message: caveatOf(this.next, live) + finding.message,
        remedy: this.remedies.remedyFor(failure.facts.paths ?? [], live, drift, shape, refused, costs),
      };
    if (isChartsFault(failure)) return finding;
    const edited = new PathSet(edits);
    if (failure.id === 'immutable' && !fieldsIn(failure).some(({ path }) => edited.overlaps(path)))
      return {
        ...finding,
        message: `the chart's value would replace what the cluster has set: ${finding.message}`,
        remedy: isJobOrPod(live)
          ? `Take that field out of the chart or give it a value, and delete the object before that upgrade: ${costOfRecreating(live)}`
          : `Put the live value into the chart${this.method.kind === 'patch' ? '. Leaving the field out fails too, since Helm then erases it' : ''}`,
      };
    return {
      ...finding,
      message: `the next upgrade fails on what was edited: ${finding.message}`,
      remedy:
        failure.id !== 'immutable' && edits.length > 0 && refused.length === 0
          ? revertOrKeep(this.inspected.release, 'make it in the chart', costs)
          : 'Put the live value into the chart',
    };
  }

  /** Helm makes a hook anew, unless its delete policy lets the last run's object stay. */
  private async leftHooks(hooks: (LocatedHook & ComingWrite)[]): Promise<HealthFinding[]> {
    const { gaps } = this.scope;
    const applies = this.method.kind === 'apply';
    const staying = hooks.filter(({ hook }) => !deletesPredecessor(hook));
    const left = staying.map(async (entry): Promise<HealthFinding[]> => {
      const { object, live, error } = entry;
      if (error) gaps.messages.push(`${nameOf(object)}: ${error}`);
      if (!live) return [];
      const method = { ...this.method, takesOver: false };
      const failures = applies ? predictWrite({ next: object, live }, method, await this.shapeOf(entry)).failures : [];
      const failure = failures.find((found) => !isChartsFault(found));
      if (!failure && !blocksHook({ live }, this.method)) return [];
      const foreign = whyForeign(entry, this.inspected);
      const words = foreign
        ? { message: `Helm cannot create a hook of this name, since the object ${foreign}`, remedy: RENAME_THE_HOOK }
        : this.worded(riskOf(HOOK_IN_THE_WAY, live, { live, failure }));
      return [{ ...FAILS, id: 'release-hook-left', object: nameOf(live), ...words }];
    });
    return (await Promise.all(left)).flat();
  }

  private worded(failure: Obstacle): Pick<HealthFinding, 'message' | 'remedy'> {
    const { masker } = this.scope.snapshot;
    const audience = { command: 'health', namespace: this.inspected.release.namespace, masker } as const;
    const { message, remedy = '' } = toRiskResult(failure, audience);
    return { message, remedy: capitalized(remedy) };
  }

  private fields(paths: FieldPath[]): string {
    return someOf(unique(paths.map((path) => this.scope.snapshot.masker.path(path))), MOST_NAMED);
  }
}

const rerunOf = (task: KubeObject): HealthFinding => ({
  ...UPGRADE_CHANGE,
  object: nameOf(task),
  message: 'it is gone, so the next upgrade creates it and it runs again, even with the same chart',
  remedy: 'If it must run only once, make it a post-install hook',
});

const fieldsIn = ({ facts }: Obstacle) => (facts.paths ?? []).map((path) => ({ path }));
