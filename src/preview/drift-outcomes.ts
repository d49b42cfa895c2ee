// What an upgrade does to the fields that have drifted.
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { dig } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet } from '../manifest/field-path.ts';
import { isCrd } from '../manifest/kinds.ts';
import { byObject, displayName, identityOf, identityOfRef } from '../manifest/object.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import { deletesPredecessor, hooksOfEvent } from '../release/hooks.ts';
import { outlivesPruning } from './effects.ts';
import type { Upgrade, UpgradeTarget } from './model.ts';
import { failingFields } from './prediction/predict.ts';

/** The upgrade with these targets, and with `onUpgrade` in the findings of its drift check to match. */
export function withTargets(upgrade: Upgrade, targets: UpgradeTarget[]): Upgrade {
  const { inspection, dropped } = upgrade;
  const [targetOf, droppedOf] = [byObject(targets), byObject(dropped)];
  const objects = (inspection?.objects ?? []).map((diff) => {
    const { ref, state, findings = [] } = diff;
    const target = targetOf.get(identityOfRef(ref));
    if (state === 'missing' && target && !diff.terminating)
      return {
        ...diff,
        note: diff.note ?? `the ${upgrade.operation === 'rollback' ? 'rollback' : 'upgrade'} creates it again`,
      };
    if (findings.length === 0) return diff;
    const gone = droppedOf.get(identityOfRef(ref));
    // A CRD of `crds/` is in neither manifest.
    if (!target && !gone && isCrd(ref)) return diff;
    if (!target && !gone) {
      const onUpgrade = outcomeForHook(upgrade, identityOfRef(ref));
      return { ...diff, findings: findings.map((finding): Finding => ({ ...finding, onUpgrade })) };
    }
    const live = gone?.live;
    const outcomeOfField = target
      ? outcomesIn(target)
      : () => (live && outlivesPruning(upgrade, live) ? 'keep' : 'revert');
    return {
      ...diff,
      findings: findings.map((finding): Finding => ({ ...finding, onUpgrade: outcomeOfField(finding.path) })),
    };
  });
  return { ...upgrade, targets, inspection: inspection && { ...inspection, objects } };
}

/** Helm leaves a hook's object alone, unless it runs the hook. */
function outcomeForHook({ hooks, operation }: Upgrade, identity: string): Finding['onUpgrade'] {
  const due = [`pre-${operation}`, `post-${operation}`]
    .flatMap((event) => hooksOfEvent(hooks, event))
    .find(({ object }) => identityOf(object) === identity);
  if (!due) return 'keep';
  return deletesPredecessor(due.hook) ? 'revert' : undefined;
}

function outcomesIn({ object, recorded, live, prediction }: UpgradeTarget): (path: FieldPath) => Finding['onUpgrade'] {
  if (!live || !prediction) return () => undefined;
  const { stored, shape } = prediction;
  const next = withPostRenderMarks(object, recorded);
  const [now, afterwards] = [live, stored].map((side) => new PathSet(findChanges(next, side, 'second', shape)));
  const [conflicts, others] = [true, false].map((wanted) =>
    failingFields(prediction, ({ id }) => (id === 'conflict') === wanted),
  );
  return (path) => {
    if (!now?.overlaps(path)) return 'adopt';
    if (conflicts?.overlaps(path)) return 'conflict';
    if (others?.overlaps(path)) return 'fail';
    return afterwards?.overlaps(path) ? 'keep' : 'revert';
  };
}

export function overruledAutoscalers({ inspection, targets, request, operation }: Upgrade): string[] {
  const targetOf = byObject(targets);
  return (inspection?.objects ?? []).flatMap(({ ref, findings = [] }) =>
    findings.flatMap(({ reason, onUpgrade, to }) => {
      if (reason !== 'autoscaled' || !(onUpgrade === 'revert' || onUpgrade === 'conflict')) return [];
      const target = targetOf.get(identityOfRef(ref));
      const replicas = dig(target?.object, 'spec', 'replicas');
      const effect =
        onUpgrade === 'conflict'
          ? 'conflicts with it over spec.replicas'
          : `resets its replicas from ${to} to ${replicas ?? 1}`;
      const advice =
        replicas == null
          ? 'that happens once, as the chart stops setting them'
          : 'leave spec.replicas out of the chart, which resets them to 1 once unless that upgrade is server-side';
      return target
        ? `${displayName(ref, request.namespace)} has an autoscaler, and the ${operation} ${effect}; ${advice}`
        : [];
    }),
  );
}
