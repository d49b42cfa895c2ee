// What the next upgrade changes in live objects, though it succeeds and the chart is the same. The preview's rules judge it.
import { AUTOSCALERS } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { isMark } from '../compare/findings.ts';
import type { Reason } from '../compare/result.ts';
import { storedDataOf } from '../compare/server-rewrites.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { groupBy, unique } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { dig, objectAt } from '../core/json.ts';
import { shellWord, someOf } from '../core/text.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { RESOURCE_POLICY_ANNOTATION } from '../manifest/resource-policy.ts';
import type { Method, Prediction } from '../preview/model.ts';
import type { Sides } from '../preview/prediction/predict.ts';
import { failingFields, predictWrite } from '../preview/prediction/predict.ts';
import { findSchemaViolations } from '../preview/prediction/validation.ts';
import { keysGeneratedAnew } from '../release/generated-secrets.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn } from '../risk/effect.ts';
import { identityOfRisk } from '../risk/identity.ts';
import type { Risk } from '../risk/risk.ts';
import { isLoss, riskLine, toRiskResult } from '../risk/risk.ts';
import { credentialsAt } from '../secrets/credentials.ts';
import { assessIn } from '../survey/survey.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';
import type { NextRender } from './next-render.ts';

type LiveSides = Sides & { live: KubeObject };

/** The next render, with an effect for each object of the manifest and each that is pruned. */
export type ComingRender = NextRender & { manifest: Effect[] };

const CLIENT_SIDE: Method = { kind: 'patch', forceConflicts: false, takesOver: false };
const PASSING: (Reason | undefined)[] = ['aggregated', 'ca-injected', 'restarted'];
/** What a chart seeds a file with, for someone else to fill. */
const EMPTY_DOCUMENT = /^(---)?\s*(\[\s*\]|\{\s*\}|null|~)?$/;
const SERVING_KIND = /^(Service|Ingress|Gateway|\w*Route)$/;
const MOST_NAMED = 10;

/** Nothing is lost with what the cluster derives again, such as a known controller's annotation. */
export const comesBack = ({ reason, controller, path: [, field] }: Finding) =>
  PASSING.includes(reason) || (controller !== undefined && (field === 'annotations' || field === 'labels'));

/** The predicted write, cut down to the changes that fit. A failure has its own finding. */
export function partOf(
  sides: LiveSides,
  prediction: Prediction,
  fits: (change: Change) => boolean,
): Effect | undefined {
  const failing = failingFields(prediction, () => true);
  const isPart = (change: Change) => !failing.overlaps(change.path) && fits(change);
  const changes = prediction.changes.filter(isPart);
  if (changes.length === 0) return undefined;
  const others = prediction.changes.filter((change) => !isPart(change));
  const { stored, shape } = prediction;
  const after = undoChanges(stored, others);
  return { action: 'update', origin: 'manifest', object: sides.next, before: sides.live, after, changes, shape };
}

/**
 * The part of the predicted apply that a client-side upgrade would not do too. Helm takes over all that it ever wrote
 * client-side, and the server then prunes whatever of that the manifest lacks.
 */
export function effectOfSwitch(sides: LiveSides, applied: Prediction): Effect | undefined {
  if (applied.changes.length === 0) return undefined;
  const { shape } = applied;
  const repeated = new PathSet(findSchemaViolations(sides.next, shape).repeated.map((path) => ({ path })));
  const patched = new PathSet(predictWrite(sides, CLIENT_SIDE, shape).changes);
  // A map that the manifest fills with nulls is not pruned: the server puts its defaults there again.
  const isDefaultedAgain = ({ change, path }: Change) =>
    change === 'removed' && Object.values(objectAt(valueAt(sides.next, path))).includes(null);
  return partOf(
    sides,
    applied,
    (change) => !isDefaultedAgain(change) && !repeated.overlaps(change.path) && !patched.overlaps(change.path),
  );
}

/** The part of the predicted write that overwrites what others wrote or is `rerendered`, and that is not in `ofSwitch`. */
export function effectOfUpgrade(
  sides: LiveSides,
  prediction: Prediction,
  drift: Finding[],
  rerendered: Change[],
  ofSwitch?: Effect,
): Effect | undefined {
  // Another release's marks have their own finding.
  const drifted = new PathSet(drift.filter((finding) => !isMark(finding) && !comesBack(finding)));
  const told = new PathSet(ofSwitch ? changesIn(ofSwitch) : []);
  // The server stores a Secret's stringData as data.
  const isOfSecret = groupKind(sides.next) === 'Secret';
  const anew = new PathSet(
    rerendered.map(({ path }) => ({
      path: isOfSecret && path[0] === 'stringData' ? ['data', ...path.slice(1)] : path,
    })),
  );
  const fits = ({ path }: Change) => (drifted.overlaps(path) || anew.overlaps(path)) && !told.overlaps(path);
  const effect = partOf(sides, prediction, fits);
  return effect && { ...effect, drift };
}

interface Judged {
  effect: Effect;
  isLoss: boolean;
  scalesDown: boolean;
  /** A generated password or setting is replaced, or a Secret by one of another name. */
  regenerates: boolean;
  /** A loss beyond what any new chart may remove or scale down. */
  doesHarm: boolean;
  /** Such as "removes data.password". */
  action: string;
  risks: HealthFinding['risks'];
  /** The risks in words. */
  consequences: string[];
  /** What follows `install` in a remedy that gives the live value up. */
  givingUp: string;
}

/** What a new render costs also depends on the release's other objects, such as the workloads with claims. */
export function assessAmong(
  { snapshot }: ReleaseScope,
  { current, deployed }: Inspected,
  coming: ComingRender,
  effects: Effect[],
) {
  const judged = new Set(effects.map(({ object }) => identityOf(object)));
  const others = effects.some(({ object }) => coming.differs(object) || coming.isMeant(object))
    ? coming.manifest.filter(({ object }) => !judged.has(identityOf(object)))
    : [];
  const revisions = deployed ? [deployed.current, current] : [current];
  return assessIn(snapshot, { release: current.release, revisions, ownsAll: true }, [...effects, ...others]);
}

/** The generated passwords that the write replaces, and the risks of the pods that go on using the old ones. */
export function regeneratedBy({ object, before, after }: Effect, { current }: Inspected, risks: Risk[]) {
  if (!before || !after || groupKind(object) !== 'Secret') return { keys: [], consumers: [] };
  const [live, next] = [storedDataOf(before), storedDataOf(after)];
  const replaced = Object.keys(live).filter(
    (key) =>
      next[key] && next[key] !== live[key] && credentialsAt('Secret', ['data', key], live[key] ?? null).length > 0,
  );
  const keys = keysGeneratedAnew(before, current, replaced, next);
  const reads = ({ id, facts }: Risk) =>
    id === 'stale-config' && facts.related?.some((config) => identityOf(config) === identityOf(object));
  return { keys, consumers: keys.length > 0 ? risks.filter(reads) : [] };
}

/** A risk's message, with its object where that is not `about`. */
export function consequenceOf(risk: Risk, about: KubeObject, { snapshot }: ReleaseScope, { release }: Inspected) {
  const { namespace } = release;
  const { object, message } = toRiskResult(risk, { command: 'health', namespace, masker: snapshot.masker });
  return object && identityOfRef(object) !== identityOf(about) ? riskLine({ object, message }, namespace) : message;
}

async function judge(
  scope: ReleaseScope,
  inspected: Inspected,
  coming: ComingRender,
  effects: Effect[],
): Promise<Judged[]> {
  if (effects.length === 0) return [];
  const { masker } = scope.snapshot;
  const all = await assessAmong(scope, inspected, coming, effects);
  const risksOf = groupBy(all, ({ object }) => (object ? identityOfRef(object) : ''));
  const created = new Set(coming.objects.flatMap(({ object, recorded }) => (recorded ? [] : groupKind(object))));
  return effects.map((effect) => {
    const { object } = effect;
    const changes = changesIn(effect);
    const { keys, consumers } = regeneratedBy(effect, inspected, coming.differs(object) ? all : []);
    // These would only repeat the action.
    const risks = (risksOf.get(identityOf(object)) ?? []).filter(
      ({ id }) => id !== 'rotated-secret' && id !== 'deleted',
    );
    const actions = [...groupBy(changes, ({ change }) => (change === 'removed' ? 'removes' : 'changes'))].map(
      ([verb, alike]) => `${verb} ${someOf(unique(alike.map(({ path }) => masker.path(path))), MOST_NAMED)}`,
    );
    // A task has run, and an object with the revision or a random text in its name has a successor.
    const isGone = effect.action === 'delete' && !isJobOrPod(object) && !created.has(groupKind(object));
    return {
      effect,
      isLoss:
        isGone ||
        consumers.length > 0 ||
        risks.some((risk) => isLossIn(effect, risk)) ||
        changes.some((one) => erasesData(effect, one)),
      doesHarm:
        (isGone && coming.differs(object) && (podSpecOf(object) !== undefined || SERVING_KIND.test(object.kind))) ||
        risks.some((risk) => risk.id !== 'scale-down' && isLossIn(effect, risk)),
      scalesDown: risks.some(({ id }) => id === 'scale-down'),
      regenerates:
        effect.action === 'delete'
          ? groupKind(object) === 'Secret'
          : coming.differs(object) && (keys.length > 0 || changes.some((one) => replacesSetting(effect, one))),
      action: effect.action === 'delete' ? 'deletes it' : actions.join(' and '),
      risks: [...risks, ...consumers].map(identityOfRisk),
      consequences: [...risks, ...consumers].map((risk) => consequenceOf(risk, object, scope, inspected)),
      givingUp: howToGiveUp(risks),
    };
  });
}

/** Charts change annotations to restart pods, and make certificates anew, on purpose. A Secret's keys are judged apart. */
const replacesSetting = ({ object }: Effect, { change, path }: Change) =>
  change === 'modified' && groupKind(object) !== 'Secret' && !path.includes('metadata') && !path.includes('caBundle');

export const howToGiveUp = (risks: Risk[]) =>
  [
    risks.some(({ id }) => id === 'data-loss') ? ' --allow-data-loss' : '',
    risks.some(({ id }) => id === 'credential') ? ', which first saves the credential' : '',
  ].join('');

export const isLossIn = ({ after }: Effect, risk: Risk) =>
  isLoss(risk) || (risk.id === 'scale-down' && dig(after, 'spec', 'replicas') === 0);

export const holdsKeys = (object: KubeObject) => ['Secret', 'ConfigMap'].includes(groupKind(object));

/** Counts even where an old record still has the value: pods read the object, and Helm deletes old records. */
export function erasesData({ object }: Effect, { from, to, path: [field] }: Change): boolean {
  if (!holdsKeys(object) || (field !== 'data' && field !== 'binaryData')) return false;
  const encoding = object.kind === 'Secret' || field === 'binaryData' ? 'base64' : 'utf8';
  const isEmpty = (value: Json = '') =>
    typeof value === 'string' && EMPTY_DOCUMENT.test(Buffer.from(value, encoding).toString().trim());
  return !to || (isEmpty(to) && !isEmpty(from));
}

export const UPGRADE_LOSS = { id: 'release-upgrade-loss', severity: 'warning', breaks: 'upgrade' } as const;
export const UPGRADE_CHANGE = { id: 'release-upgrade-change', severity: 'info' } as const;
/** For a render that is not known, and a replaced password, which something outside the cluster may hold. */
export const TO_REVIEW = { id: 'release-to-review', severity: 'info' } as const;

export const caveatOf = (next: NextRender, object: KubeObject) =>
  next.isInDoubt(object) ? 'unless a lookup in its template keeps the live value, ' : '';

export const upgradeOf = ({ release }: Inspected, { serverSide }: Pick<ReleaseScope, 'serverSide'>) =>
  `${release.name} CHART -n ${release.namespace}${serverSide ? ' --server-side=true' : ''}`;

export async function judgeSwitch(
  scope: ReleaseScope,
  inspected: Inspected,
  coming: ComingRender,
  effects: Effect[],
): Promise<HealthFinding[]> {
  const upgrade = upgradeOf(inspected, { serverSide: true });
  return (await judge(scope, inspected, coming, effects)).map(
    ({ effect, isLoss, scalesDown, action, risks, consequences, givingUp }) => ({
      ...(isLoss || scalesDown
        ? ({ id: 'release-switch-loss', severity: 'error', breaks: 'upgrade' } as const)
        : ({ id: 'release-switch-change', severity: 'info' } as const)),
      object: nameOf(effect.object),
      risks,
      message: [
        `the switch to server-side apply ${action}, which a client-side upgrade leaves alone`,
        ...consequences,
      ].join('; '),
      remedy: `To keep what is live, make the chart render it on every upgrade, until diff ${upgrade} no longer shows the change. To give it up, switch with install ${upgrade}${givingUp}`,
    }),
  );
}

export async function judgeOverwrites(
  scope: ReleaseScope,
  inspected: Inspected,
  coming: ComingRender,
  effects: Effect[],
): Promise<HealthFinding[]> {
  // What a controller is expected to write, it writes again, so only the harm in between is worth a finding.
  const judged = (await judge(scope, inspected, coming, effects)).filter(
    ({ effect, isLoss, scalesDown, regenerates, doesHarm }) =>
      undoesEdit(effect) || (coming.isMeant(effect.object) ? doesHarm : isLoss || scalesDown || regenerates),
  );
  const upgrade = upgradeOf(inspected, scope);
  const scaled = judged.filter(({ scalesDown }) => scalesDown).map(({ effect }) => effect);
  const belowMinimum = await belowAutoscalers(scope, scaled);
  return judged.map(({ effect, isLoss, scalesDown, regenerates, action, risks, consequences, givingUp }) => {
    const { object, drift = [] } = effect;
    const wasScaled = drift.some(({ path }) => path.at(-1) === 'replicas');
    const counts = isLoss || (scalesDown && (scope.serverSide || !wasScaled || belowMinimum.has(effect)));
    const caveat = isLoss ? caveatOf(coming, object) : '';
    return {
      ...(counts ? UPGRADE_LOSS : regenerates ? TO_REVIEW : UPGRADE_CHANGE),
      object: nameOf(object),
      risks,
      message: [`${caveat}the next upgrade ${action}, even with the same chart`, ...consequences].join('; '),
      remedy:
        effect.action === 'delete'
          ? `Make the chart render it on every upgrade, or annotate the live object, since Helm reads the policy there: ${keepCommand(object)}`
          : `To keep what is live, change the chart or its values until diff ${upgrade} no longer shows the change${isLoss ? `. To give it up, upgrade with install ${upgrade}${givingUp}` : ''}`,
    };
  });
}

/** The writes that leave a workload with fewer replicas than its autoscaler's minimum. */
async function belowAutoscalers({ snapshot }: ReleaseScope, effects: Effect[]): Promise<Set<Effect>> {
  const below = new Set<Effect>();
  for (const effect of effects) {
    const { kind, metadata } = effect.object;
    const autoscalers = await orUserError(snapshot.list(AUTOSCALERS, metadata.namespace ?? ''));
    const isBelow = ({ spec }: KubeObject) =>
      dig(spec, 'scaleTargetRef', 'kind') === kind &&
      dig(spec, 'scaleTargetRef', 'name') === metadata.name &&
      Number(dig(effect.after, 'spec', 'replicas') ?? 1) < Number(dig(spec, 'minReplicas'));
    if (!isUserError(autoscalers) && autoscalers.some(isBelow)) below.add(effect);
  }
  return below;
}

function keepCommand(object: KubeObject): string {
  const { name, namespace } = object.metadata;
  const target = shellWord(`${groupKind(object).toLowerCase()}/${name}`);
  return `kubectl annotate --overwrite ${target}${namespace ? ` -n ${namespace}` : ''} ${RESOURCE_POLICY_ANNOTATION}=keep`;
}

function undoesEdit(effect: Effect): boolean {
  const changed = new PathSet(changesIn(effect));
  return (effect.drift ?? []).some(({ reason, path }) => !reason && changed.overlaps(path));
}
