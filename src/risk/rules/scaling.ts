// Finds workloads that are scaled down, the claims that go with their pods, and autoscalers that could not be read.
import { AUTOSCALERS, CLAIMS, PODS, REPLICA_SETS } from '../../cluster/resource.ts';
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { isReplicaCount, scaledPathOf } from '../../compare/expected.ts';
import { dig, objectAt, stringAt } from '../../core/json.ts';
import { plural } from '../../core/text.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet, valueAt } from '../../manifest/field-path.ts';
import { claimNamesOf, claimsOfStatefulSet } from '../../manifest/kinds.ts';
import type { KindRef, KubeObject } from '../../manifest/object.ts';
import { byName, groupKind, identityOf } from '../../manifest/object.ts';
import { canLeaveOut } from '../consent.ts';
import type { Effect } from '../effect.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import { podsSelectedBy } from '../needs/selected-pods.ts';
import type { Cause, Risk } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { allowedIfMadeByThisRun, NEEDS_ALLOW_DATA_LOSS } from './deleted-data.ts';

/** Where each kind of autoscaler keeps its lower and upper limit. */
const LIMITS_OF_AUTOSCALER = new Map([
  ['HorizontalPodAutoscaler.autoscaling', ['minReplicas', 'maxReplicas']],
  ['ScaledObject.keda.sh', ['minReplicaCount', 'maxReplicaCount']],
]);

const UNSCALED_KINDS = ['DaemonSet', 'CronJob'];

/**
 * A change of a workload's replica count. `paths` are the written fields that cause it, which may be an autoscaler's.
 */
interface Scaling {
  before: KubeObject;
  after: KubeObject;
  from: number;
  to: number;
  paths?: FieldPath[];
  /** The workload is new and takes this one's place, so it scales none of that one's claims away. */
  predecessor?: KubeObject;
}

const SCALE_DOWN: Cause<Pick<Scaling, 'from' | 'to' | 'predecessor'> & { scaled?: KubeObject; isAutoscaled: boolean }> =
  {
    id: 'scale-down',
    message: ({ from, to, scaled, isAutoscaled, predecessor }, wording) =>
      `scales ${scaled ? `${wording.name(scaled)} ` : ''}down from ${from} to ${plural(to, 'replica')}${isAutoscaled ? ', against its autoscaler' : ''}${predecessor ? `, in place of ${wording.name(predecessor)}` : ''}`,
  };

const ORDINALS_SHIFTED: Cause<{ pods: string[] }> = {
  id: 'scale-down',
  message: ({ pods }, wording) => `its new ordinals leave out ${wording.some(pods)}, which will stop`,
};

const CLAIMS_SCALED_AWAY: Cause<{ names: string[]; related: KubeObject[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: ({ related }, consent) => allowedIfMadeByThisRun(related, consent),
  message: ({ names }, wording) => `scaling down deletes the claims of the pods that go: ${wording.some(names)}`,
  remedy: () => 'to keep them, leave the replicas, or set persistentVolumeClaimRetentionPolicy.whenScaled to Retain',
};

const WRITER_UNREAD: Cause<{ paths: FieldPath[]; kind: KindRef; unread: string }> = {
  id: 'unchecked',
  ruling: ({ paths }, { picks }, object) => (paths.every((path) => picks?.(object, path)) ? 'note' : undefined),
  message: ({ paths, kind, unread }, wording) =>
    `a ${kind.kind} may have set ${wording.fields(paths)}, and none could be read: ${unread}`,
  remedy: ({ paths: [path = []] }, wording) =>
    eitherOf(
      'use an identity that may list them',
      canLeaveOut(wording.command) && `pass --only ${wording.target}:${wording.masker.path(path)}`,
    ),
};

export function findScalingRisks(context: RuleContext): Risk[] {
  return context.effects.flatMap((effect) => {
    const scaling =
      scalingBy(effect) ??
      scalingThroughLimit(effect, context) ??
      scalingOfOrphans(effect, context) ??
      scalingOfSuccessor(effect, context);
    return [...(scaling ? risksOf(scaling, effect, context) : []), ...unreadableControllers(effect, context)];
  });
}

function scalingBy(effect: Effect): Scaling | undefined {
  const { before, after, shape = shapeOf(effect.object) } = effect;
  if (!before || !after || isPassingHook(effect)) return undefined;
  const paths = changesIn(effect)
    .filter((change) => isReplicaCount(change, shape) || change.path[1] === 'ordinals')
    .map(({ path }) => path);
  const countIn = (side: KubeObject) => Number(valueAt(side, scaledPathOf(shape)) ?? 1);
  return paths.length > 0 ? { before, after, from: countIn(before), to: countIn(after), paths } : undefined;
}

/** A successor starts at its own count, whatever an autoscaler or a person had given its predecessor. */
function scalingOfSuccessor(effect: Effect, { timeline }: RuleContext): Scaling | undefined {
  const [before, { after }] = [timeline.formerOf(effect), effect];
  if (effect.before || !before || !after || [before, after].some(({ kind }) => UNSCALED_KINDS.includes(kind)))
    return undefined;
  const countIn = (side: KubeObject) => Number(dig(side, 'spec', 'replicas') ?? 1);
  return { before, after, from: countIn(before), to: countIn(after), predecessor: before };
}

/** Lowering an autoscaler's upper limit scales its target down. So does lowering the minimum at which the target stands. */
function scalingThroughLimit(
  { object, before: was, after: autoscaler }: Effect,
  context: RuleContext,
): Scaling | undefined {
  const [floor, ceiling] = (LIMITS_OF_AUTOSCALER.get(groupKind(object)) ?? []).map((field) => {
    const path = ['spec', field];
    const [old, to] = [Number(valueAt(was, path)), valueAt(autoscaler, path)];
    return typeof to !== 'number' || old <= to ? undefined : { path, old, to };
  });
  if (!ceiling && !floor?.old) return undefined;
  const text = (field: string) => stringAt(autoscaler, 'spec', 'scaleTargetRef', field);
  const target = {
    apiVersion: text('apiVersion') ?? 'apps/v1',
    kind: text('kind') ?? 'Deployment',
    name: text('name') ?? '',
    namespace: object.metadata.namespace ?? '',
  };
  const live = target.name ? context.surroundings.get(target).found : undefined;
  const predecessor = context.timeline.predecessorOf(target);
  const before = predecessor ? context.timeline.successorOf(predecessor) : live && context.timeline.atTheEnd(live);
  const from = Number(dig(before, 'spec', 'replicas') ?? 1);
  const limits = [floor && from <= floor.old ? floor : [], ceiling ?? []].flat().filter(({ to }) => to < from);
  if (!before || limits.length === 0) return undefined;
  const to = Math.min(...limits.map((limit) => limit.to));
  const after = { ...before, spec: { ...objectAt(before, 'spec'), replicas: to } };
  return { before, after, from, to, paths: limits.map(({ path }) => path), predecessor };
}

/** A new workload adopts the pods that an earlier one left running, and scales them to its own count. */
function scalingOfOrphans(effect: Effect, context: RuleContext): Scaling | undefined {
  const { before, after } = effect;
  const running = after && !before && !isPassingHook(effect) ? orphanedReplicas(after, context) : 0;
  if (!after || running === 0) return undefined;
  const earlier = { ...after, spec: { ...objectAt(after, 'spec'), replicas: running } };
  return { before: earlier, after, from: running, to: Number(dig(after, 'spec', 'replicas') ?? 1) };
}

function orphanedReplicas(workload: KubeObject, { surroundings }: RuleContext): number {
  const { name, namespace = '' } = workload.metadata;
  const selector = objectAt(workload, 'spec', 'selector');
  const adoptedAmong = (objects: KubeObject[]) =>
    podsSelectedBy(selector, objects).filter(({ metadata }) => !metadata.ownerReferences?.length);
  if (groupKind(workload) === 'Deployment.apps') {
    const sets = adoptedAmong(surroundings.list(REPLICA_SETS, namespace).found);
    return sets.reduce((sum, set) => sum + Number(dig(set, 'spec', 'replicas')), 0);
  }
  if (groupKind(workload) !== 'StatefulSet.apps') return 0;
  const pods = surroundings.list(PODS, namespace, { metadataOnly: true });
  // If pods cannot be listed, assume one pod for each claim.
  const members = pods.unread
    ? claimsOfStatefulSet(surroundings.list(CLAIMS, namespace, { metadataOnly: true }).found, workload)
    : adoptedAmong(pods.found).filter((pod) => pod.metadata.name.replace(/-\d+$/, '') === name);
  const start = firstOrdinalOf(workload);
  return members.reduce((most, { metadata }) => Math.max(most, Number(metadata.name.split('-').at(-1)) + 1 - start), 0);
}

const firstOrdinalOf = (set: KubeObject) => Number(dig(set, 'spec', 'ordinals', 'start') ?? 0);

function risksOf(
  { before, after, from, to, paths, predecessor }: Scaling,
  effect: Effect,
  { surroundings }: RuleContext,
): Risk[] {
  const { object, drift = [] } = effect;
  const scaled = identityOf(after) === identityOf(object) ? undefined : before;
  const isAutoscaled = drift.some(({ reason }) => reason === 'autoscaled');
  const risks = to < from ? [riskOf(SCALE_DOWN, object, { from, to, scaled, isAutoscaled, paths, predecessor })] : [];
  const [was, start] = [firstOrdinalOf(before), firstOrdinalOf(after)];
  if (to >= from && was !== start && before.kind === after.kind) {
    const pods = Array.from({ length: from }, (_, index) => was + index)
      .filter((ordinal) => ordinal < start || ordinal >= start + to)
      .map((ordinal) => `${before.metadata.name}-${ordinal}`);
    if (pods.length > 0) risks.push(riskOf(ORDINALS_SHIFTED, object, { pods, paths }));
  }
  if (predecessor || dig(after, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled') !== 'Delete')
    return risks;

  const kept = new Set(
    claimNamesOf({
      ...after,
      spec: { ...objectAt(after, 'spec'), volumeClaimTemplates: dig(before, 'spec', 'volumeClaimTemplates') },
    }),
  );
  const names = claimNamesOf(before).filter((name) => !kept.has(name));
  if (names.length === 0) return risks;
  const { namespace } = before.metadata;
  const { found, unread } = surroundings.list(CLAIMS, namespace ?? '', { metadataOnly: true });
  const claims = byName(found);
  const related = names.flatMap(
    (name) =>
      claims.get(name) ?? (unread ? { apiVersion: 'v1', kind: CLAIMS.kind, metadata: { name, namespace } } : []),
  );
  return [...risks, riskOf(CLAIMS_SCALED_AWAY, object, { names, related, paths })];
}

/**
 * Refuses to overwrite drift that an autoscaler or another controller may explain, while their objects cannot be
 * listed.
 */
function unreadableControllers(effect: Effect, { surroundings }: RuleContext): Risk[] {
  const { object, drift = [], shape = shapeOf(object) } = effect;
  const written = new PathSet(drift.length > 0 ? changesIn(effect) : []);
  return drift
    .filter(({ reason, path }) => !reason && written.overlaps(path))
    .flatMap((finding) =>
      [...(isReplicaCount(finding, shape) ? [AUTOSCALERS] : []), ...(finding.wantsWitness ?? [])]
        .flatMap((kind) => {
          const { unread } = surroundings.list(kind, object.metadata.namespace ?? '');
          return unread ? riskOf(WRITER_UNREAD, object, { paths: [finding.path], kind, unread }) : [];
        })
        .slice(0, 1),
    );
}
