// The prediction for an object that `--recreate` deletes and makes anew.
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { findChanges } from '../../compare/changes.ts';
import { reversed } from '../../compare/sides.ts';
import { jsonEqual, objectAt } from '../../core/json.ts';
import { claimPrefixesOf } from '../../manifest/kinds.ts';
import { orphansItsPods } from '../effects.ts';
import type { Method, UpgradeTarget } from '../model.ts';
import { predictWrite } from './predict.ts';

export function asRecreated(target: UpgradeTarget, method: Method): UpgradeTarget {
  const { object, live = object, prediction: { shape = shapeOf(object) } = {} } = target;
  const changes = findChanges(object, live, 'second', shape).map(reversed);
  return withInterim(
    { ...target, isRecreated: true, prediction: { stored: object, changes, failures: [], shape } },
    method,
  );
}

const FIXED_IN_A_STATEFUL_SET = ['serviceName', 'podManagementPolicy', 'revisionHistoryLimit', 'volumeClaimTemplates'];

/**
 * Where the chart leaves the replicas to an autoscaler, Helm would create the StatefulSet with one, and so stop its
 * other pods. We create it instead, as it was but for the immutable fields, and Helm updates that as usual.
 */
function withInterim(target: UpgradeTarget, method: Method): UpgradeTarget {
  const { object: next, recorded, live, prediction } = target;
  if (!live || !prediction || !orphansItsPods(live) || method.kind === 'replace') return target;
  const [wanted, running] = [objectAt(next, 'spec'), objectAt(live, 'spec')];
  const keepsItsPods =
    jsonEqual(wanted.selector, running.selector) && jsonEqual(claimPrefixesOf(next), claimPrefixesOf(live));
  if (!keepsItsPods || typeof wanted.replicas === 'number' || running.replicas === 1) return target;
  const spec = Object.fromEntries([
    ...Object.entries(running).filter(([field]) => !FIXED_IN_A_STATEFUL_SET.includes(field)),
    ...Object.entries(wanted).filter(([field]) => FIXED_IN_A_STATEFUL_SET.includes(field)),
  ]);
  const interim = { ...live, spec };
  const { failures, ...written } = predictWrite({ next, recorded, live: interim }, method, prediction.shape);
  return { ...target, interim, prediction: { ...written, failures: failures.filter(({ id }) => id === 'conflict') } };
}
