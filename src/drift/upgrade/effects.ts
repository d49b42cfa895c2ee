// What an upgrade does besides what the chart changes: to the drift, to autoscaled replicas, to generated values.

import type { Cluster } from '../../cluster/cluster.ts';
import { Schemas } from '../../cluster/schemas.ts';
import { builtinShape } from '../../compare/builtin-shapes.ts';
import type { Examined } from '../../compare/conclude.ts';
import type { Finding } from '../../compare/judge.ts';
import type { Masker } from '../../compare/masker.ts';
import { dig } from '../../core/json.ts';
import { displayName, identityOf, identityOfRef, type KubeObject } from '../../manifest/object.ts';
import { survivesPruning } from './changes.ts';
import { fateFinder } from './fate.ts';
import type { Upgrade } from './gather.ts';

/** Writes `onUpgrade` into the findings of the drift check, and gives a warning for each autoscaler that is overruled. */
export async function predictFates(
  cluster: Cluster,
  { request, inspection, targets, dropped, method }: Upgrade,
): Promise<string[]> {
  const schemas = new Schemas(cluster);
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
      for (const finding of findings) finding.onUpgrade = live && survivesPruning(live) ? 'keep' : 'revert';
      continue;
    }
    const { recorded, object: next, live, resource } = target;
    if (!recorded || !live || !resource) continue;
    const schema = builtinShape(next) ? undefined : await schemas.shapeOf(resource);
    const fateOf = fateFinder({ recorded, next, live }, method, schema);
    for (const finding of findings) {
      finding.onUpgrade = fateOf(finding);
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

export function rotationWarnings(changes: Examined[], namespace: string, masker: Masker): string[] {
  return changes.flatMap(({ ref, findings = [] }) => {
    const paths = findings.filter(({ reason }) => reason === 'unstable').map(({ steps }) => masker.path(steps));
    return paths.length > 0
      ? [`${displayName(ref, namespace)} differs on each render, so the upgrade will rotate ${paths.join(', ')}`]
      : [];
  });
}
