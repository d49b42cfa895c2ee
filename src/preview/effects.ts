// What an upgrade does besides what the chart changes: to the drift, to autoscaled replicas, to generated values.
import { builtinShape } from '../compare/builtin-shapes.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { dig } from '../core/json.ts';
import { displayName, identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Masker } from '../secrets/masker.ts';
import { driftOutcomeFinder } from './drift-outcome.ts';
import type { Upgrade } from './upgrade.ts';

/** Writes `onUpgrade` into the findings of the drift check, and gives a warning for each autoscaler that is overruled. */
export async function predictDriftOutcomes(
  { schemas }: Snapshot,
  { request, inspection, targets, dropped, method }: Upgrade,
): Promise<string[]> {
  const targetOf = new Map(targets.map((target) => [identityOf(target.object), target]));
  const droppedOf = new Map(dropped.map((entry) => [identityOf(entry.object), entry]));
  const warnings: string[] = [];
  for (const examined of inspection?.objects ?? []) {
    const { ref, state, findings = [] } = examined;
    const target = targetOf.get(identityOfRef(ref));
    if (state === 'missing' && target && !examined.terminating) examined.note ??= 'the upgrade creates it again';
    if (findings.length === 0) continue;
    if (!target) {
      const live = droppedOf.get(identityOfRef(ref))?.live;
      for (const finding of findings) finding.onUpgrade = live && keepPolicyOf(live) ? 'keep' : 'revert';
      continue;
    }
    const { recorded, object: next, live, resource } = target;
    if (!recorded || !live || !resource) continue;
    const schema = builtinShape(next) ? undefined : await schemas.shapeOf(resource);
    const outcomeFor = driftOutcomeFinder({ recorded, next, live }, method, schema);
    for (const finding of findings) {
      finding.onUpgrade = outcomeFor(finding);
      if (finding.reason !== 'autoscaled' || finding.onUpgrade === 'keep' || finding.onUpgrade === 'adopt') continue;
      warnings.push(overruledAutoscaler(displayName(ref, request.namespace), finding, next));
    }
  }
  return warnings;
}

function overruledAutoscaler(name: string, { onUpgrade, to }: Finding, next: KubeObject): string {
  const replicas = dig(next, 'spec', 'replicas');
  const effect =
    onUpgrade === 'conflict'
      ? 'conflicts with it over spec.replicas'
      : `resets its replicas from ${to} to ${replicas ?? 1}`;
  const advice =
    replicas == null ? 'that happens once, as the chart stops setting them' : 'leave spec.replicas out of the chart';
  return `${name} has an autoscaler, and the upgrade ${effect}; ${advice}`;
}

export function rotationWarnings(changes: ObjectDiff[], namespace: string, masker: Masker): string[] {
  return changes.flatMap(({ ref, findings = [] }) => {
    const paths = findings.filter(({ reason }) => reason === 'unstable').map(({ path }) => masker.path(path));
    return paths.length > 0
      ? [`${displayName(ref, namespace)} differs on each render, so the upgrade will rotate ${paths.join(', ')}`]
      : [];
  });
}
