// What the switch to server-side apply changes in live objects, though the chart is the same. Helm takes over all that
// it ever wrote client-side, and the server then prunes whatever of that the manifest lacks.
import type { Change } from '../compare/changes.ts';
import type { RiskId } from '../compare/result.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { groupBy, unique } from '../core/collections.ts';
import { objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import type { Method, Prediction } from '../preview/model.ts';
import type { Sides } from '../preview/prediction/predict.ts';
import { failingFields, predictWrite } from '../preview/prediction/predict.ts';
import { findSchemaViolations } from '../preview/prediction/validation.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn } from '../risk/effect.ts';
import { toRiskResult } from '../risk/risk.ts';
import { assessIn } from '../survey/survey.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

const CLIENT_SIDE: Method = { kind: 'patch', forceConflicts: false, takesOver: false };
const LOSSES: RiskId[] = ['data-loss', 'credential', 'protection', 'scale-down'];
const MOST_NAMED = 10;

/** The part of the predicted apply that a client-side upgrade would not do too. A failure has its own finding. */
export function effectOfSwitch(sides: Sides & { live: KubeObject }, applied: Prediction): Effect | undefined {
  if (applied.changes.length === 0) return undefined;
  const { shape } = applied;
  const failing = failingFields(applied, () => true);
  const repeated = new PathSet(findSchemaViolations(sides.next, shape).repeated.map((path) => ({ path })));
  const patched = new PathSet(predictWrite(sides, CLIENT_SIDE, shape).changes);
  // A map that the manifest fills with nulls is not pruned: the server puts its defaults there again.
  const isDefaultedAgain = ({ change, path }: Change) =>
    change === 'removed' && Object.values(objectAt(valueAt(sides.next, path))).includes(null);
  const isOfSwitch = (change: Change) =>
    !isDefaultedAgain(change) && ![failing, repeated, patched].some((paths) => paths.overlaps(change.path));
  const changes = applied.changes.filter(isOfSwitch);
  if (changes.length === 0) return undefined;
  const others = applied.changes.filter((change) => !isOfSwitch(change));
  const after = undoChanges(applied.stored, others);
  return { action: 'update', origin: 'manifest', object: sides.next, before: sides.live, after, changes, shape };
}

export async function judgeSwitch(
  { snapshot }: ReleaseScope,
  { release, current }: Inspected,
  effects: Effect[],
): Promise<HealthFinding[]> {
  if (effects.length === 0) return [];
  const { masker } = snapshot;
  const { name, namespace } = release;
  const risks = await assessIn(
    snapshot,
    { release: { name, namespace }, revisions: [current], ownsAll: true },
    effects,
  );
  const risksOf = groupBy(risks, ({ object }) => (object ? identityOfRef(object) : ''));
  const upgrade = `${name} CHART -n ${namespace} --server-side=true`;
  return effects.map((effect) => {
    const changes = changesIn(effect);
    // `rotated-secret` would only repeat the changed keys.
    const ownRisks = (risksOf.get(identityOf(effect.object)) ?? []).filter(({ id }) => id !== 'rotated-secret');
    const isLoss = ownRisks.some(({ id }) => LOSSES.includes(id)) || changes.some((one) => erasesData(effect, one));
    const actions = [...groupBy(changes, ({ change }) => (change === 'removed' ? 'removes' : 'changes'))].map(
      ([verb, alike]) => `${verb} ${someOf(unique(alike.map(({ path }) => masker.path(path))), MOST_NAMED)}`,
    );
    const consequences = ownRisks.map((risk) => toRiskResult(risk, { command: 'health', namespace, masker }).message);
    return {
      ...(isLoss
        ? ({ id: 'release-switch-loss', severity: 'error', breaks: 'upgrade' } as const)
        : ({ id: 'release-switch-change', severity: 'info' } as const)),
      object: nameOf(effect.object),
      message: [
        `the switch to server-side apply ${actions.join(' and ')}, which a client-side upgrade leaves alone`,
        ...consequences,
      ].join('; '),
      remedy: `To keep what is live, make the chart render it on every upgrade, until diff ${upgrade} no longer shows the change. To give it up, switch with install ${upgrade}, which first saves a credential that no record holds`,
    };
  });
}

/** Counts even where an old record still has the value: pods read the object, and Helm deletes old records. */
function erasesData({ object }: Effect, { change, path: [field] }: Change): boolean {
  const holdsData = ['Secret', 'ConfigMap'].includes(groupKind(object));
  return holdsData && change === 'removed' && (field === 'data' || field === 'binaryData');
}
