// What does not stop an install, and yet surprises people afterwards.
import { findValueChanges } from '../../compare/changes.ts';
import { unique } from '../../core/collections.ts';
import { dig, jsonEqual } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { renderedText } from '../../helm/random-values.ts';
import { GIVE_AS_TEXT, isRespelled, keysOfIntegers, REUSED_AS_FLOAT } from '../../helm/reused-numbers.ts';
import { dataHeldBy, isJobOrPod } from '../../manifest/kinds.ts';
import { type KubeObject, nameOf } from '../../manifest/object.ts';
import { hookChanges, markUnstable, objectChanges, rotationWarnings } from '../../preview/changes.ts';
import { overruledAutoscalers } from '../../preview/drift-outcomes.ts';
import { outlivesPruning } from '../../preview/effects.ts';
import { methodNotes } from '../../preview/method.ts';
import type { Upgrade } from '../../preview/model.ts';
import { hooksOfEvent } from '../../release/hooks.ts';
import type { Masker } from '../../secrets/masker.ts';
import { editsLostByRollback } from '../hand-edits.ts';
import type { InstallContext, InstallFacts, InstallPlan, InstallRequest } from '../model.ts';
import { isRecreatedByUndo } from '../recreation.ts';

const MOST_NAMED = 10;

export function findWarnings({ facts }: InstallPlan, { atomic }: InstallRequest, masker: Masker): string[] {
  const { upgrade } = facts;
  return [
    ...methodNotes(upgrade),
    ...droppedValues(upgrade, masker),
    ...respelledNumbers(upgrade, masker),
    ...absentDuringHooks(facts),
    ...overruledAutoscalers(upgrade),
    ...(atomic && upgrade.inspection ? beyondRollback(facts).map((what) => `--atomic cannot undo this: ${what}`) : []),
    ...(atomic ? editsInTheWayOfRollback(upgrade, masker) : []),
  ];
}

function editsInTheWayOfRollback(upgrade: Upgrade, masker: Masker): string[] {
  return editsLostByRollback(upgrade).map(({ live, paths }) => {
    const what = `${nameOf(live, upgrade.request.namespace)} ${listed(paths.map((path) => masker.path(path)))}`;
    return `the rollback of --atomic would overwrite ${what} for a moment, before the live values are put back`;
  });
}

/** What the deploy does for good, and an undo does not even try to take back. `undo-outlook.ts` judges what it tries. */
function beyondRollback({ upgrade, crdUpgrades, hooks }: InstallFacts): string[] {
  const name = ({ object }: { object: KubeObject }) => nameOf(object, upgrade.request.namespace);
  const tasks = hooks.filter(({ object }) => isJobOrPod(object));
  return [
    ...upgrade.targets
      .filter((target) => target.isRecreated && !isRecreatedByUndo(target))
      .map((target) => `${name(target)} is made anew, and no rollback brings the old one back`),
    ...upgrade.dropped.flatMap(({ object, live }) =>
      live && dataHeldBy(live) && !outlivesPruning(upgrade, live)
        ? `${name({ object })} loses data that no rollback brings back`
        : [],
    ),
    ...(crdUpgrades.length > 0 ? [`no rollback touches crds/: ${listed(crdUpgrades.map(name))}`] : []),
    ...(tasks.length > 0 ? [`no rollback takes back what a hook has done: ${listed(tasks.map(name))}`] : []),
  ];
}

function absentDuringHooks({ upgrade, hooks, runsHooks }: InstallFacts): string[] {
  const name = ({ object }: { object: KubeObject }) => nameOf(object, upgrade.request.namespace);
  const tasks = runsHooks
    ? []
    : hooksOfEvent(hooks, `pre-${upgrade.operation}`).filter(({ object }) => isJobOrPod(object));
  const absent = upgrade.targets.filter(({ isRecreated }) => isRecreated);
  return tasks.length > 0 && absent.length > 0
    ? [`Helm runs the hook ${listed(tasks.map(name))} first, and ${listed(absent.map(name))} is absent meanwhile`]
    : [];
}

function listed(names: string[]): string {
  return someOf(names, MOST_NAMED);
}

function respelledNumbers({ inspection, rendered, targets }: Upgrade, masker: Masker): string[] {
  const earlier = inspection?.current.revision.values;
  const keys = keysOfIntegers(earlier).filter((path) =>
    jsonEqual(dig(earlier, ...path), dig(rendered.values, ...path)),
  );
  return keys.length > 0 && targets.some(isRespelled)
    ? [
        `${REUSED_AS_FLOAT}, which changes the render; see ${listed(keys.map((path) => masker.path(path)))}; ${GIVE_AS_TEXT}`,
      ]
    : [];
}

function droppedValues({ inspection, rendered, request }: Upgrade, masker: Masker): string[] {
  // A rollback goes back to the earlier values on purpose.
  if (request.rollback) return [];
  const changes = findValueChanges(inspection?.current.revision.values ?? {}, rendered.values);
  // Lists are given whole, so a shorter one is a new value and not a forgotten one.
  const removed = changes.flatMap(({ change, path }) => {
    const firstItem = path.findIndex((step) => typeof step !== 'string');
    const keys = (firstItem < 0 ? path : path.slice(0, firstItem)) as string[];
    return change === 'removed' && dig(rendered.values, ...keys) === undefined ? masker.path(keys) : [];
  });
  const dropped = unique(removed);
  if (dropped.length === 0) return [];
  const advice = request.chart.earlierValues ? '' : '; to keep them, pass --reset-then-reuse-values';
  return [
    `this call drops values that revision ${inspection?.current.revision.revision} set: ${listed(dropped)}${advice}`,
  ];
}

/**
 * Warns of Secrets that differ on each render. That takes a second render, so it is checked only if a Secret changes.
 */
export async function rotatedSecrets(context: InstallContext, upgrade: Upgrade): Promise<string[]> {
  const { request, inspection, rendered } = upgrade;
  if (!inspection || renderedText(inspection.current.revision) === renderedText(rendered)) return [];
  const hooks = request.chart.noHooks ? [] : await hookChanges(context, upgrade);
  const changes = [
    ...objectChanges(upgrade),
    ...hooks.filter(({ events }) => events.some((event) => event.endsWith(`-${upgrade.operation}`))),
  ].filter(({ ref, findings = [] }) => ref.kind === 'Secret' && findings.some(({ path }) => path[0] === 'data'));
  if (changes.length === 0) return [];
  return rotationWarnings(await markUnstable(context, upgrade, changes), request.namespace, context.policy.masker);
}
