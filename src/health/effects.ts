// What the next upgrade changes in live objects, though it succeeds and the chart is the same. The preview's rules judge it.
import type { Change } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { isMark } from '../compare/findings.ts';
import type { Reason, RiskId } from '../compare/result.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { groupBy, unique } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { dig, objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import type { Method, Prediction } from '../preview/model.ts';
import type { Sides } from '../preview/prediction/predict.ts';
import { failingFields, predictWrite } from '../preview/prediction/predict.ts';
import { findSchemaViolations } from '../preview/prediction/validation.ts';
import type { StoredTemplate } from '../release/templates.ts';
import { templateReader } from '../release/templates.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn } from '../risk/effect.ts';
import type { Risk } from '../risk/risk.ts';
import { toRiskResult } from '../risk/risk.ts';
import { assessIn } from '../survey/survey.ts';
import { looksUp } from './looked-up-keys.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

type LiveSides = Sides & { live: KubeObject };

const CLIENT_SIDE: Method = { kind: 'patch', forceConflicts: false, takesOver: false };
const LOSSES: RiskId[] = ['data-loss', 'credential', 'protection'];
const PASSING: (Reason | undefined)[] = ['aggregated', 'ca-injected', 'restarted'];
/** What a chart seeds a file with, for someone else to fill. */
const EMPTY_DOCUMENT = /^(---)?\s*(\[\s*\]|\{\s*\}|null|~)?$/;
const MOST_NAMED = 10;

/** Nothing is lost with what the cluster derives again, such as a known controller's annotation. */
export const comesBack = ({ reason, controller, path: [, field] }: Finding) =>
  PASSING.includes(reason) || (controller !== undefined && (field === 'annotations' || field === 'labels'));

/** The predicted write, cut down to the changes that fit. A failure has its own finding. */
function partOf(sides: LiveSides, prediction: Prediction, fits: (change: Change) => boolean): Effect | undefined {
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

/** The part of the predicted write that overwrites what others wrote, and that is not in `ofSwitch`. */
export function effectOnDrift(
  sides: LiveSides,
  prediction: Prediction,
  drift: Finding[],
  ofSwitch?: Effect,
): Effect | undefined {
  // Another release's marks have their own finding.
  const drifted = new PathSet(drift.filter((finding) => !isMark(finding) && !comesBack(finding)));
  const told = new PathSet(ofSwitch ? changesIn(ofSwitch) : []);
  const effect = partOf(sides, prediction, ({ path }) => drifted.overlaps(path) && !told.overlaps(path));
  return effect && { ...effect, drift };
}

interface Judged {
  effect: Effect;
  risks: Risk[];
  isLoss: boolean;
  scalesDown: boolean;
  /** Such as "removes data.password". */
  action: string;
  consequences: string[];
}

async function judge({ snapshot }: ReleaseScope, { current }: Inspected, effects: Effect[]): Promise<Judged[]> {
  if (effects.length === 0) return [];
  const { masker } = snapshot;
  const { release } = current;
  const audience = { command: 'health', namespace: release.namespace, masker } as const;
  const all = await assessIn(snapshot, { release, revisions: [current], ownsAll: true }, effects);
  const risksOf = groupBy(all, ({ object }) => (object ? identityOfRef(object) : ''));
  return effects.map((effect) => {
    const changes = changesIn(effect);
    // `rotated-secret` would only repeat the changed keys.
    const risks = (risksOf.get(identityOf(effect.object)) ?? []).filter(({ id }) => id !== 'rotated-secret');
    const actions = [...groupBy(changes, ({ change }) => (change === 'removed' ? 'removes' : 'changes'))].map(
      ([verb, alike]) => `${verb} ${someOf(unique(alike.map(({ path }) => masker.path(path))), MOST_NAMED)}`,
    );
    return {
      effect,
      risks,
      isLoss: risks.some((risk) => isLossIn(effect, risk)) || changes.some((one) => erasesData(effect, one)),
      scalesDown: risks.some(({ id }) => id === 'scale-down'),
      action: actions.join(' and '),
      consequences: risks.map((risk) => toRiskResult(risk, audience).message),
    };
  });
}

export const isLossIn = ({ after }: Effect, { id }: Risk) =>
  LOSSES.includes(id) || id === 'in-use' || (id === 'scale-down' && dig(after, 'spec', 'replicas') === 0);

export const holdsKeys = (object: KubeObject) => ['Secret', 'ConfigMap'].includes(groupKind(object));

/** Counts even where an old record still has the value: pods read the object, and Helm deletes old records. */
export function erasesData({ object }: Effect, { from, to, path: [field] }: Change): boolean {
  if (!holdsKeys(object) || (field !== 'data' && field !== 'binaryData')) return false;
  const encoding = object.kind === 'Secret' || field === 'binaryData' ? 'base64' : 'utf8';
  const isEmpty = (value: Json = '') =>
    typeof value === 'string' && EMPTY_DOCUMENT.test(Buffer.from(value, encoding).toString().trim());
  return !to || (isEmpty(to) && !isEmpty(from));
}

/** How much a loss weighs. The record cannot show what a `lookup` in `template` renders next time. */
export function upgradeLoss(effects: Effect[], risks: Risk[], erased: Change[], template: StoredTemplate) {
  const losses = risks.filter((risk) => effects.some((effect) => isLossIn(effect, risk)));
  const changed = effects.flatMap(changesIn).map(({ path }) => path);
  const lost = [...erased.map(({ path }) => path), ...losses.flatMap(({ facts }) => facts.paths ?? changed)];
  // Charts look up credentials and keys, not volumes or protections.
  const isOfValues = !risks.some(({ id }) => id === 'data-loss' || id === 'protection');
  const mayKeepIt = isOfValues && looksUp(template, lost);
  const caveat = mayKeepIt === false ? '' : 'unless a lookup in its template keeps it, ';
  return { id: 'release-upgrade-loss', severity: mayKeepIt ? 'info' : 'warning', breaks: 'upgrade', caveat } as const;
}

export const upgradeOf = ({ release }: Inspected, { serverSide }: Pick<ReleaseScope, 'serverSide'>) =>
  `${release.name} CHART -n ${release.namespace}${serverSide ? ' --server-side=true' : ''}`;

export async function judgeSwitch(
  scope: ReleaseScope,
  inspected: Inspected,
  effects: Effect[],
): Promise<HealthFinding[]> {
  const upgrade = upgradeOf(inspected, { serverSide: true });
  return (await judge(scope, inspected, effects)).map(({ effect, isLoss, scalesDown, action, consequences }) => ({
    ...(isLoss || scalesDown
      ? ({ id: 'release-switch-loss', severity: 'error', breaks: 'upgrade' } as const)
      : ({ id: 'release-switch-change', severity: 'info' } as const)),
    object: nameOf(effect.object),
    message: [
      `the switch to server-side apply ${action}, which a client-side upgrade leaves alone`,
      ...consequences,
    ].join('; '),
    remedy: `To keep what is live, make the chart render it on every upgrade, until diff ${upgrade} no longer shows the change. To give it up, switch with install ${upgrade}, which first saves a credential that no record holds`,
  }));
}

export async function judgeOverwrites(
  scope: ReleaseScope,
  inspected: Inspected,
  effects: Effect[],
): Promise<HealthFinding[]> {
  // What a controller is expected to write, it writes again, so only the harm in between is worth a finding.
  const judged = (await judge(scope, inspected, effects)).filter(
    ({ effect, isLoss, scalesDown }) => isLoss || scalesDown || undoesEdit(effect),
  );
  if (judged.length === 0) return [];
  const upgrade = upgradeOf(inspected, scope);
  const templateOf = templateReader(inspected.current);
  return judged.map(({ effect, risks, isLoss, scalesDown, action, consequences }) => {
    const { object } = effect;
    const erased = changesIn(effect).filter((change) => erasesData(effect, change));
    const { caveat, ...weight } = isLoss
      ? upgradeLoss([effect], risks, erased, templateOf(object))
      : scalesDown && scope.serverSide
        ? ({ id: 'release-upgrade-loss', severity: 'warning', breaks: 'upgrade', caveat: '' } as const)
        : ({ id: 'release-upgrade-change', severity: 'info', caveat: '' } as const);
    return {
      ...weight,
      object: nameOf(object),
      message: [`${caveat}the next upgrade ${action}, even with the same chart`, ...consequences].join('; '),
      remedy: `To keep what is live, change the chart or its values until diff ${upgrade} no longer shows the change${isLoss ? `. To give it up, upgrade with install ${upgrade}, which first saves a credential that no record holds` : ''}`,
    };
  });
}

function undoesEdit(effect: Effect): boolean {
  const changed = new PathSet(changesIn(effect));
  return (effect.drift ?? []).some(({ reason, path }) => !reason && changed.overlaps(path));
}
