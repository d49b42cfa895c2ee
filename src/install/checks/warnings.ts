// What does not stop an install, and yet surprises people afterwards.
import { findValueChanges } from '../../compare/changes.ts';
import { someOf } from '../../core/text.ts';
import { isTask } from '../../manifest/kinds.ts';
import { displayName, type KubeObject, nameOf } from '../../manifest/object.ts';
import { dueHooksOf } from '../../preview/attention/concerns.ts';
import { markUnstable, objectChanges, rotationWarnings } from '../../preview/changes.ts';
import { overruledAutoscalers } from '../../preview/drift-outcomes.ts';
import { lossesInManifest } from '../../preview/losses.ts';
import { methodNotes } from '../../preview/method.ts';
import type { Upgrade } from '../../preview/model.ts';
import { claimGrowthIn } from '../../preview/prediction/immutable.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { InstallContext, InstallFacts, InstallRequest } from '../model.ts';

const MOST_NAMED = 10;

export function findWarnings(facts: InstallFacts, { atomic }: InstallRequest, masker: Masker): string[] {
  const { upgrade } = facts;
  return [
    ...methodNotes(upgrade),
    ...droppedValues(upgrade, masker),
    ...overruledAutoscalers(upgrade),
    ...revertedDrift(upgrade, masker),
    ...(atomic && upgrade.inspection ? beyondRollback(facts).map((what) => `--atomic cannot undo this: ${what}`) : []),
  ];
}

function beyondRollback({ upgrade, crdUpgrades }: InstallFacts): string[] {
  const name = ({ object }: { object: KubeObject }) => nameOf(object, upgrade.request.namespace);
  const tasks = dueHooksOf(upgrade).filter(({ object }) => isTask(object));
  return [
    ...upgrade.targets.flatMap((target) => {
      const { live, prediction, isRecreated } = target;
      if (isRecreated) return `${name(target)} is made anew, and a rollback fails on the same immutable field`;
      return live && prediction && claimGrowthIn(prediction.changes, live)
        ? `${name(target)} grows, and a rollback fails on shrinking it`
        : [];
    }),
    ...lossesInManifest(upgrade).flatMap(({ object, ownership }) =>
      ownership ? [] : `${displayName(object, upgrade.request.namespace)} loses data that no rollback brings back`,
    ),
    ...(crdUpgrades.length > 0 ? [`no rollback touches crds/: ${listed(crdUpgrades.map(name))}`] : []),
    ...(tasks.length > 0 ? [`no rollback takes back what a hook has done: ${listed(tasks.map(name))}`] : []),
  ];
}

function listed(names: string[]): string {
  return someOf(names, MOST_NAMED);
}

function droppedValues({ inspection, rendered, request }: Upgrade, masker: Masker): string[] {
  const changes = findValueChanges(inspection?.current.revision.values ?? {}, rendered.values);
  // Lists are given whole, so a shorter one is a new value and not a forgotten one.
  const dropped = changes.filter(
    ({ change, path }) => change === 'removed' && path.every((step) => typeof step === 'string'),
  );
  if (dropped.length === 0) return [];
  const advice = request.chart.earlierValues ? '' : '; to keep them, pass --reset-then-reuse-values';
  return [
    `this call drops values that revision ${inspection?.current.revision.revision} set: ${listed(dropped.map(({ path }) => masker.path(path)))}${advice}`,
  ];
}

function revertedDrift({ inspection, request, operation }: Upgrade, masker: Masker): string[] {
  return (inspection?.objects ?? []).flatMap(({ ref, findings = [] }) => {
    const paths = findings
      .filter(({ onUpgrade, reason }) => onUpgrade === 'revert' && (!reason || reason === 'controller'))
      .map(({ path }) => masker.path(path));
    return paths.length > 0
      ? [`the ${operation} reverts changes to ${displayName(ref, request.namespace)}: ${listed(paths)}`]
      : [];
  });
}

/** A second render is worth its time only where a Secret changes. */
export async function rotatedSecrets(context: InstallContext, upgrade: Upgrade): Promise<string[]> {
  const { request, inspection, rendered } = upgrade;
  if (!inspection || inspection.current.revision.manifest === rendered.manifest) return [];
  const changes = objectChanges(upgrade).filter(
    ({ ref, findings = [] }) => ref.kind === 'Secret' && findings.some(({ path }) => path[0] === 'data'),
  );
  if (changes.length === 0) return [];
  await markUnstable(context, upgrade, changes);
  return rotationWarnings(changes, request.namespace, context.policy.masker);
}
