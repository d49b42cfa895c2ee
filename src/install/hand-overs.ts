// A stale owner is another field manager that holds a field with Helm's own value. Its fields are handed back to Helm:
// before an apply that would conflict, and afterwards for the next one.
import { followTrail } from '../compare/field-sets.ts';
import { findStaleOwners } from '../compare/stale-owners.ts';
import { PathSet } from '../manifest/field-path.ts';
import { belongsTo } from '../manifest/marks.ts';
import { type KubeObject, nameOf } from '../manifest/object.ts';
import { withTargets } from '../preview/drift-outcomes.ts';
import type { Upgrade, UpgradeTarget } from '../preview/model.ts';
import { mayLackField } from '../release/conditional-fields.ts';
import { CONFLICT, isStaleConflict } from '../risk/failures.ts';
import type { Obstacle } from '../risk/risk.ts';
import { handOverStep } from '../run/hand-over.ts';
import type { Step } from '../run/steps.ts';
import { keptFiles, withGapsClosed } from '../values/edits.ts';

/** The recorded object, with the live text of each file whose edit the upgrade keeps. */
function withKeptFiles({ object, recorded, live, prediction }: UpgradeTarget): KubeObject | undefined {
  const files = recorded && live ? keptFiles(recorded, object, live, prediction?.shape) : [];
  return recorded && files.length > 0 ? withGapsClosed(recorded, files) : undefined;
}

function endsWithHandOver(failure: Obstacle, target: UpgradeTarget, { method }: Upgrade): boolean {
  if (isStaleConflict(failure)) return true;
  const settled = failure.cause === CONFLICT && withKeptFiles(target);
  if (!settled || !target.live || method.kind !== 'apply') return false;
  const owners = findStaleOwners(settled, target.live, method.takesOver, target.prediction?.shape);
  const given = new PathSet(owners.flatMap(({ paths }) => paths.map((path) => ({ path }))));
  return failure.facts.paths?.every((path) => given.overlaps(path)) === true;
}

/** The upgrade without the conflicts that a hand-over ends. */
export function withHandOvers(upgrade: Upgrade): Upgrade {
  const targets = upgrade.targets.map((target) => {
    const { live, prediction } = target;
    if (!live || !prediction || !belongsTo(live, upgrade.request)) return target;
    const failures = prediction.failures.filter((failure) => !endsWithHandOver(failure, target, upgrade));
    if (failures.length === prediction.failures.length) return target;
    return { ...target, isHandedOver: true, prediction: { ...prediction, failures } };
  });
  return targets.some(({ isHandedOver }) => isHandedOver) ? withTargets(upgrade, targets) : upgrade;
}

export function handOversBeforeHelm({ targets, inspection, request }: Upgrade): Step[] {
  return targets.flatMap((target) => {
    const { isHandedOver, object, resource, recorded, prediction } = target;
    if (!isHandedOver || !resource || !recorded || !inspection) return [];
    const settled = withKeptFiles(target);
    const description = `hand back to Helm the fields of ${nameOf(recorded, request.namespace)} that others own with the record's value${settled ? ', or with an edit that the chart now has' : ''}`;
    const step = handOverStep(resource, settled ?? recorded, inspection.current);
    // The next render is at hand, so no template need be judged.
    const mayBeDropped = (trail: readonly string[]) => !followTrail(object, [...trail]);
    return { ...step, mayBeDropped, isBeforeSwitch: true, shape: prediction?.shape, description };
  });
}

/** An apply only shares ownership of a field that has the chart's value already, so the next change would conflict. */
export function handOversAfterHelm({ targets, method, request, rendered }: Upgrade): Step[] {
  return targets.flatMap(({ object, resource, live, prediction, isRecreated }): Step[] => {
    if (method.kind !== 'apply' || !resource || !live || !prediction || isRecreated) return [];
    const { shape } = prediction;
    const mayBeDropped = (trail: readonly string[]) => mayLackField(rendered, object, trail);
    const owners = findStaleOwners(object, live, method.takesOver, shape);
    if (owners.every(({ trails }) => trails.every(mayBeDropped))) return [];
    const description = `hand back to Helm the fields of ${nameOf(object, request.namespace)} that others own with the chart's value`;
    const installer = { storage: 'helm3', operation: 'Apply', manager: method.manager ?? 'helm' } as const;
    return [{ action: 'hand-over', resource, recorded: object, kept: [], installer, shape, mayBeDropped, description }];
  });
}
