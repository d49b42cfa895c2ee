// One report with three sides: what an upgrade changes, what has drifted, and what the upgrade does to that.

import { compareValues, type ObjectDiff, type Policy, toHookResult, toObjectResult } from '../compare/policy.ts';
import {
  type Difference,
  type HookResult,
  outcomeOf,
  type ReleaseResult,
  type SummaryId,
  type UpgradeResult,
  worstOutcome,
} from '../compare/result.ts';
import { startEarly } from '../core/errors.ts';
import { isObject, isZero, type Json, type JsonObject, own } from '../core/json.ts';
import { toReleaseResult } from '../drift/inspection.ts';
import type { Release } from '../release/model.ts';
import { mergedValues } from '../values/assignments.ts';
import { hookChanges, markUnstable, objectChanges, rotationWarnings } from './changes.ts';
import { crdChanges } from './crds.ts';
import { overruledAutoscalers } from './drift-outcomes.ts';
import { methodNotes } from './method.ts';
import type { Upgrade, UpgradeContext, UpgradeRequest } from './model.ts';
import { summarizeUpgrade } from './risks.ts';
import { unservedKinds } from './unserved.ts';
import { gatherUpgrade } from './upgrade.ts';

/** These risks make the result `different` even if the record does not change, since a hook can cause them. */
const HARMS: SummaryId[] = ['failure', 'data-loss', 'credential', 'protection'];

/** `upgraded` is what `findUpgraded` gives. */
export async function previewOf(
  context: UpgradeContext,
  request: UpgradeRequest,
  upgraded: Release | undefined,
): Promise<ReleaseResult> {
  // Ask for Helm's version during the render. Any sooner, it would compete with our start-up for the CPU.
  startEarly(context.helm.version());
  const upgrade = await gatherUpgrade(context, request, upgraded, true);
  return describeUpgrade(context, upgrade, startEarly(summarizeUpgrade(context, upgrade)));
}

export async function describeUpgrade(
  context: UpgradeContext,
  upgrade: Upgrade,
  summary: UpgradeResult['attention'] | Promise<UpgradeResult['attention']>,
): Promise<ReleaseResult> {
  const { policy } = context;
  const { request, inspection, rendered } = upgrade;
  const { name, namespace, chart } = request;
  const comparingCrds = startEarly(crdChanges(context, upgrade));
  const objects = objectChanges(upgrade);
  const hooks = chart.noHooks ? [] : await hookChanges(context, upgrade);

  const changes = [...objects, ...hooks];
  const rotated = changes.some(({ findings }) => findings?.length) ? await markUnstable(context, upgrade, changes) : [];
  const crds = await comparingCrds;
  // The summary learns which unused values were meant for a secret's key.
  const attention = await summary;

  const { revision, objects: recorded = [], hooks: recordedHooks = [] } = inspection?.current ?? {};
  const written = [...upgrade.targets, ...upgrade.hooks, ...recordedHooks].map(({ object }) => object);
  const values = compareValues(revision?.values ?? {}, rendered.values, name, policy, [...recorded, ...written]);

  const finish = (examined: ObjectDiff) => toObjectResult(examined, name, policy);
  const result: UpgradeResult = {
    operation: upgrade.operation,
    chart: rendered.chart,
    helm: await context.helm.version(),
    deployer: request.deployer?.name,
    appliesCrds: request.upgradeCrds,
    attention,
    defaults: changedDefaults(upgrade, policy),
    objects: objects.map(finish),
    hooks: hooks.map((hook) => toHookResult(hook, name, policy)),
    crds: crds.map(finish),
  };
  const matters = ({ events }: HookResult) => !inspection || events.some((event) => !event.endsWith('-install'));
  for (const hook of result.hooks)
    if (!matters(hook) && hook.status !== 'same')
      hook.note = `${upgrade.operation === 'rollback' ? 'the rollback' : 'an upgrade'} does not run it`;
  const drift: ReleaseResult = inspection
    ? toReleaseResult(inspection, policy)
    : { name, namespace, revision: 0, result: 'different', objects: [] };
  const notes = [
    ...stateNotes(upgrade),
    ...(request.deployer ? await unservedKinds(upgrade) : []),
    ...overruledAutoscalers(upgrade),
    ...rotationWarnings(rotated, namespace, policy.masker),
  ];
  const outcome = outcomeOf([...result.objects, ...result.hooks.filter(matters), ...result.crds]);
  // What a rule accepts does not count, until the upgrade fails on it or overwrites it.
  const overwritesAccepted = drift.objects.some(({ expected }) =>
    expected.some(({ reason, onUpgrade }) => reason === 'ignored' && onUpgrade === 'revert'),
  );
  const differs = values.length > 0 || overwritesAccepted || result.attention.some(({ id }) => HARMS.includes(id));
  return {
    ...drift,
    result: worstOutcome([drift.result, outcome, differs ? 'different' : 'same']),
    values,
    upgrade: result,
    notes: [...(drift.notes ?? []), ...notes.map((note) => policy.masker.knownSecrets(note))],
  };
}

function stateNotes(upgrade: Upgrade): string[] {
  return [...methodNotes(upgrade), ...noOpRollbackNotes(upgrade)];
}

/**
 * Notes a rollback that changes nothing, as after a deploy that ran twice. We do not go further back unasked, which
 * could be an unwanted downgrade.
 */
function noOpRollbackNotes({ operation, request, rendered, history = [] }: Upgrade): string[] {
  if (operation !== 'rollback' || request.rollback?.revision) return [];
  const differing = history.findLast(({ revision }) => revision.manifest !== rendered.manifest);
  return differing && differing.record.revision < rendered.revision
    ? [
        `revision ${rendered.revision} equals the newest one; to go further back, name revision ${differing.record.revision}`,
      ]
    : [];
}

/**
 * Under `--reuse-values`, Helm keeps the old defaults, and records them merged with the user's values as the chart's.
 * A record does not say whether that happened, so a default that the user had overridden is left out.
 */
function changedDefaults({ request, inspection, rendered }: Upgrade, policy: Policy): Difference[] {
  const { defaultValues, values } = inspection?.current.revision ?? {};
  if (!defaultValues || request.chart.earlierValues === 'reuse') return [];
  // A rollback's defaults come from a record too.
  const given = request.rollback ? mergedValues(values ?? {}, rendered.values) : values;
  return compareValues(
    withoutOverridden(defaultValues, given),
    withoutOverridden(rendered.defaultValues ?? {}, given),
    request.name,
    policy,
    // Among defaults, a null is the same as no key.
  ).filter(({ from, to }) => from != null || to != null);
}

function withoutOverridden(defaults: JsonObject, values: Json | undefined): JsonObject {
  const entries = Object.entries(defaults).flatMap(([key, value]) => {
    const given = own(values, key);
    if (given === undefined) return [[key, value]];
    const rest = isObject(given) && isObject(value) ? withoutOverridden(value, given) : {};
    return isZero(rest) ? [] : [[key, rest]];
  });
  return Object.fromEntries(entries);
}
