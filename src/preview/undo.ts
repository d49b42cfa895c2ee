// The data that is lost where an install or upgrade fails, and the tool that runs Helm takes it back. A mere timeout will do.
import { claimNamesOf, isReclaimed } from '../manifest/kinds.ts';
import { belongsTo } from '../manifest/marks.ts';
import { annotationOf, type KubeObject } from '../manifest/object.ts';
import { RESOURCE_POLICY_ANNOTATION, survivesPruning } from '../manifest/resource-policy.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Effect } from '../risk/effect.ts';
import { type Risk, riskOf } from '../risk/risk.ts';
import { assessIn, type Subject } from '../survey/survey.ts';
import { claimsDeletedByUndo, listClaims } from './made-by-run.ts';
import type { Undo, Upgrade, UpgradeTarget } from './model.ts';

const VERBS = { uninstall: 'uninstalls the release', rollback: 'rolls it back', cleanup: 'deletes what it made' };

type Undone = Pick<Upgrade, 'targets' | 'operation' | 'request'>;

/** A first install has no revision to go back to. */
const actionOf = ({ action }: Undo, { operation }: Undone) =>
  action === 'rollback' && operation === 'install' ? 'uninstall' : action;

/** `foreseen` are the risks of the upgrade itself. */
export async function lossesOfUndo(
  snapshot: Snapshot,
  upgrade: Upgrade,
  subject: Subject,
  foreseen: Risk[],
): Promise<Risk[]> {
  const { request } = upgrade;
  const undo = (foreseen.some(({ id }) => id === 'immutable') && request.undoIfImmutable) || request.undo;
  if (!undo) return [];
  const sets = upgrade.targets.filter(({ object }) => claimNamesOf(object).length > 0);
  const claims = (await listClaims(snapshot, { targets: sets })) ?? [];
  const effects = deletedByUndo(upgrade, undo, claims).map(
    (object): Effect => ({
      action: 'delete',
      object,
      before: object,
      origin: 'manifest',
      isUndo: true,
      orphans: undo.orphans,
    }),
  );
  if (effects.length === 0) return [];
  const why = `if the ${upgrade.operation} fails, ${undo.setting}${undo.isAssumed ? ', if it is set,' : ''} ${VERBS[actionOf(undo, upgrade)]}`;
  const remedy = `leave out ${undo.setting} for this ${upgrade.operation}`;
  const risks = await assessIn(snapshot, { ...subject, ownsAll: true }, effects);
  return risks
    .filter(({ id }) => id === 'data-loss')
    .map(({ cause, object, facts }) =>
      riskOf(
        { ...cause, message: (known, wording) => `${why}; ${cause.message(known, wording)}`, remedy: () => remedy },
        object,
        facts,
      ),
    );
}

/** What the undo deletes, of that which was there before the run. `claims` are today's. */
export function deletedByUndo(upgrade: Undone, undo: Undo, claims: KubeObject[]): KubeObject[] {
  const { request, targets } = upgrade;
  const action = actionOf(undo, upgrade);
  if (action === 'cleanup' && upgrade.operation === 'install') return [];
  // An uninstall reads the policy in the record, a rollback on the live object, and a cleanup nowhere.
  const isKept = ({ object, live }: UpgradeTarget) =>
    action === 'uninstall'
      ? annotationOf(object, RESOURCE_POLICY_ANNOTATION) !== undefined
      : action === 'rollback' && [object, live ?? object].some(survivesPruning);
  const deleted = targets
    .filter((target) => !isKept(target))
    .flatMap(({ object, live, recorded, error, prediction }) => {
      if (!live) return !error && isReclaimed(object) ? object : [];
      const goes = recorded
        ? action === 'uninstall'
        : action !== 'cleanup' && (request.apply.takeOwnership || belongsTo(live, request));
      return goes ? { ...(prediction?.stored ?? live), metadata: live.metadata } : [];
    });
  const shrunk = targets.filter(({ live }) => !live || action === 'rollback');
  return [...deleted, ...(undo.orphans ? [] : claimsDeletedByUndo({ targets: shrunk }, claims))];
}
