// What an upgrade does to the fields that have drifted.
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { dig } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet } from '../manifest/field-path.ts';
import { byObject, displayName, identityOfRef } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import type { Upgrade, UpgradeTarget } from './model.ts';

/** Writes `onUpgrade` into the findings of the drift check. */
export function settleDriftOutcomes({ inspection, targets, dropped }: Upgrade): void {
  const [targetOf, droppedOf] = [byObject(targets), byObject(dropped)];
  for (const examined of inspection?.objects ?? []) {
    const { ref, state, findings = [] } = examined;
    const target = targetOf.get(identityOfRef(ref));
    if (state === 'missing' && target && !examined.terminating) examined.note ??= 'the upgrade creates it again';
    if (findings.length === 0) continue;
    const { live } = droppedOf.get(identityOfRef(ref)) ?? {};
    const outcomeOfField = target ? outcomesIn(target) : () => (live && keepPolicyOf(live) ? 'keep' : 'revert');
    for (const finding of findings) finding.onUpgrade = outcomeOfField(finding.path);
  }
}

function outcomesIn({ object, recorded, live, prediction }: UpgradeTarget): (path: FieldPath) => Finding['onUpgrade'] {
  if (!live || !prediction) return () => undefined;
  const { stored, failures, shape } = prediction;
  const next = withPostRenderMarks(object, recorded);
  const [now, afterwards] = [live, stored].map((side) => new PathSet(findChanges(next, side, 'second', shape)));
  const [conflicts, others] = [true, false].map(
    (wanted) => new PathSet(failures.filter(({ id }) => (id === 'conflict') === wanted)),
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
          : 'leave spec.replicas out of the chart';
      return target
        ? `${displayName(ref, request.namespace)} has an autoscaler, and the ${operation} ${effect}; ${advice}`
        : [];
    }),
  );
}
