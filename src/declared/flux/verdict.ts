// What helm-controller does with a HelmRelease's chart and values, and how much of that is pending.
import { unless } from '../../cluster/api-error.ts';
import { isUserError, UserError } from '../../core/errors.ts';
import { listAt } from '../../core/json.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { readHelm3Json } from '../../release/helm3-codec.ts';
import { newestRecord } from '../../release/model.ts';
import type { Masker } from '../../secrets/masker.ts';
import { UNTOUCHED } from '../model.ts';
import { variablesOf } from './build.ts';
import { recordedChart } from './chart-folder.ts';
import type { ChartSpec } from './chart-spec.ts';
import type { Charts, ResolvedChart } from './charts.ts';
import { type Decision, type Trigger, whyDriftIsUndone } from './decide.ts';
import { missingDependencyOf } from './dependencies.ts';
import { ineffectiveChange, type Known, type Verdict } from './intent.ts';
import type { Declaration, Merge } from './merge.ts';
import { applierOf, fluxName, isSameSpec, keyOfObject, referenceTo, specOf } from './objects.ts';
import {
  decideFor,
  deployedOf,
  isSameReleaseConfig,
  type LiveRelease,
  leadsToSameChart,
  learnSecretsOf,
  type ReleaseConfig,
  releaseConfigOf,
} from './release-config.ts';
import { racesBefore } from './release-races.ts';

export class HeldChartError extends UserError {}

interface Judging {
  merge: Merge;
  charts: Charts;
  masker: Masker;
}

export async function verdictOnConfig(
  context: Judging,
  wanted: ReleaseConfig,
  today: ReleaseConfig | undefined,
  known: Known,
  declaration?: Declaration,
): Promise<Verdict> {
  const { merge, charts, masker } = context;
  const { helmRelease } = wanted;
  const { live, release } = known;
  const record = release && readHelm3Json(newestRecord(release).object);
  const variables = [
    ...(merge.outcomes.get(declaration?.by ?? '')?.secrets ?? []),
    ...(await secretVariablesIn(context, live)),
    ...(merge.decrypted.get(identityOf(helmRelease)) ?? []),
  ];
  const secretPaths = learnSecretsOf(masker, wanted, { today, record }, variables);
  const chart = await charts.resolve(wanted.chart, { spec: today?.chart, record });
  const inCluster = { live, today, record, deployed: release && record && deployedOf(release, record, live) };
  const decided = decideFor(wanted, chart, inCluster);
  const comesAnyway =
    decided.causes.some(({ isPending }) => !isPending) && (await comesWithoutMerge(merge, wanted, chart, inCluster));
  const unhindered = comesAnyway
    ? { ...decided, causes: decided.causes.map((cause) => ({ ...cause, isPending: true })) }
    : decided;
  const isChartNew =
    inCluster.deployed?.chart.name !== chart.name || inCluster.deployed.chart.version !== chart.version;
  const frozen = unhindered.action !== 'none' && isChartNew && suspendedSourceOf(merge, wanted.chart);
  if (frozen && !unhindered.causes.every(({ isPending }) => isPending))
    throw new HeldChartError(
      `${frozen} is suspended, so Flux may deploy another chart than ${chart.name} ${chart.version}`,
    );
  const missing = unhindered.action !== 'none' && missingDependencyOf(merge, helmRelease);
  const blockedBy = missing ? `it depends on ${missing}, which will not exist` : frozen && `${frozen} is suspended`;
  const decision: Decision = blockedBy ? { ...unhindered, action: 'none', blockedBy } : unhindered;
  const verdict = { ...verdictOn(charts, decision, wanted, chart, inCluster), todaysValues: today?.values.values };
  if (!live || !inCluster.deployed || verdict.action === 'reinstall') return { ...verdict, secretPaths };
  const races = await racesBefore(context, { wanted, chart, action: verdict.action }, inCluster, variables);
  if (missing && merge.live.objects.has(missing))
    races.push({
      action: unhindered.action,
      race: `${missing} not yet pruned`,
      inputs: { ...wanted, chart },
      secretPaths,
    });
  const why = whyDriftIsUndone(live, helmRelease);
  const correction =
    why && !decision.blockedBy ? { why, ignore: listAt(helmRelease, 'spec', 'driftDetection', 'ignore') } : undefined;
  const afterwards =
    why && verdict.action === 'upgrade' ? [`${why}, so Flux then undoes the drift that the upgrade keeps`] : [];
  return { ...verdict, secretPaths, races, correction, notes: [...(verdict.notes ?? []), ...afterwards] };
}

/** The live HelmRelease may hold secret variables that the merge no longer uses. */
async function secretVariablesIn({ merge, masker }: Judging, live: KubeObject | undefined): Promise<string[]> {
  const { objects, lookup } = merge.live;
  const applier = live && objects.get(applierOf(live) ?? '');
  const secrets = (applier && (await unless(isUserError, variablesOf(applier, lookup)))?.secrets) ?? [];
  for (const secret of secrets) masker.learnWhole(secret);
  return secrets;
}

/** Whether the release differs from the live one only by variables that have changed in the cluster. */
async function comesWithoutMerge(merge: Merge, wanted: ReleaseConfig, chart: ResolvedChart, inCluster: LiveRelease) {
  const { today } = inCluster;
  if (!today || isSameReleaseConfig(wanted, today) || (chart.isLocal && !leadsToSameChart(wanted, chart, inCluster)))
    return false;
  const { lookupWithoutMerge } = merge;
  const helmRelease = await lookupWithoutMerge(referenceTo(wanted.helmRelease));
  if (!helmRelease || !isSameSpec(helmRelease.metadata.annotations, wanted.helmRelease.metadata.annotations))
    return false;
  const anyway = await unless(isUserError, releaseConfigOf(helmRelease, lookupWithoutMerge));
  return anyway !== undefined && isSameReleaseConfig(wanted, anyway);
}

function suspendedSourceOf(merge: Merge, { source, helmChart }: ChartSpec): string | undefined {
  const builder = helmChart && merge.applied(fluxName(helmChart))?.object;
  // A HelmRepository of a registry has no artifact to hold back.
  const found = [source, builder].find((object) => specOf(object).suspend && specOf(object).type !== 'oci');
  return found && keyOfObject(found);
}

function verdictOn(
  charts: Charts,
  { action, causes, blockedBy }: Decision,
  wanted: ReleaseConfig,
  chart: ResolvedChart,
  inCluster: LiveRelease,
): Verdict {
  const { helmRelease, values } = wanted;
  const { live, today, record } = inCluster;
  const hasSameChart = leadsToSameChart(wanted, chart, inCluster);
  const pending = causes.length > 0 && causes.every(({ isPending }) => isPending);
  const { unbumped } = chart;
  const until = unbumped?.isRebuilt ? 'the next upgrade' : 'an upgrade after Flux has rebuilt the chart';
  const unusedEdit = `the chart is edited, but its version stays ${chart.version}, so the change will not take effect until ${until}`;
  if (blockedBy && pending) return { action, reason: `${blockedBy}; waiting: ${textOf(causes)}` };
  if (blockedBy) return { ...ineffectiveChange(textOf(causes), blockedBy), isHeld: true };
  const inputs = { helmRelease, chart, values };
  if (action === 'none' && unbumped) return { action, reason: unusedEdit, ineffective: true, inputs };
  if (action === 'none') return { ...withoutUpgrade(live, helmRelease), inputs, notes: chart.notes };
  const isMixed = !pending && causes.some(({ isPending }) => isPending);
  const chartWithoutMerge = async () =>
    hasSameChart || !today || !record
      ? chart
      : chart.isLocal
        ? { folder: recordedChart(record, chart) }
        : charts.resolve(today.chart, { spec: today.chart, record });
  return {
    action,
    reason: causes.map(({ text, isPending }) => (isPending && isMixed ? `${text} (already pending)` : text)).join('; '),
    pending: pending || undefined,
    inputs,
    withoutMerge: isMixed && today ? async () => ({ ...today, chart: await chartWithoutMerge() }) : undefined,
    notes: [...chart.notes, ...(unbumped && !unbumped.isRebuilt ? [unusedEdit] : [])],
  };
}

const textOf = (causes: Trigger[]) => causes.map(({ text }) => text).join('; ');

function withoutUpgrade(live: KubeObject | undefined, helmRelease: KubeObject): Verdict {
  return isSameSpec(specOf(live), specOf(helmRelease))
    ? UNTOUCHED
    : {
        action: 'none',
        reason: 'the HelmRelease changes, but not its chart, values or post-renderers, so Flux does not upgrade',
      };
}
