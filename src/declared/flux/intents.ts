// What the merge means for each HelmRelease, found without a render.
import { unless } from '../../cluster/api-error.ts';
import { indexBy, unique } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { dig, type Json, listAt, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { type ReleaseTarget, targetOf } from '../../release/flux.ts';
import { readHelm3Json } from '../../release/helm3-codec.ts';
import { isInstalled, newestRecord, type Release, storageNamespaceOf } from '../../release/model.ts';
import type { Masker } from '../../secrets/masker.ts';
import { type Action, UNCHANGED } from '../model.ts';
import { variablesOf } from './build.ts';
import { recordedChart } from './chart-folder.ts';
import type { ChartSpec } from './chart-spec.ts';
import type { Charts, ResolvedChart } from './charts.ts';
import { type Decision, type Trigger, whyDriftIsUndone } from './decide.ts';
import { missingDependencyOf } from './dependencies.ts';
import type { Declaration, Merge, ObjectFate } from './merge.ts';
import {
  applierOf,
  dependencyCycles,
  fluxName,
  isSameSpec,
  keyOfObject,
  type ObjectLookup,
  referenceTo,
  specOf,
} from './objects.ts';
import {
  decideFor,
  deployedOf,
  isSameReleaseConfig,
  type LiveRelease,
  leadsToSameChart,
  learnSecretsOf,
  type ReleaseConfig,
  type ReleaseInputs,
  releaseConfigOf,
} from './release-config.ts';
import { type Race, racesBefore } from './release-races.ts';

export interface Intent {
  /** The HelmRelease's key, such as `HelmRelease/shop/web`. */
  key: string;
  target: ReleaseTarget;
  action: Action;
  reason: string;
  file?: string;
  pending?: boolean;
  ineffective?: boolean;
  /** Why the HelmRelease does not belong to this checkout. */
  undeclared?: string;
  /** The HelmRelease and its release, as they are today. */
  live?: KubeObject;
  release?: Release;
  /** A release that has the new name of a reinstall already, so that Flux upgrades it. */
  adopted?: Release;
  /** The history of an uninstalled release has its name. */
  hasKeptHistory?: boolean;
  /** The Namespaces that are pruned along with the release. */
  namespaces?: KubeObject[];
  inputs?: ReleaseInputs;
  /** What Flux would deploy without the merge, where only a part of the upgrade is pending. */
  withoutMerge?(): Promise<ReleaseInputs>;
  /** What Flux may deploy on its way, while only some of the inputs have arrived. */
  races?: Race[];
  /** Flux will start to correct drift, except where the `ignore` rules match. */
  correction?: { why: string; ignore: Json[] };
  secretPaths?: FieldPath[];
  /** The values of the live HelmRelease, whose origins are known. */
  todaysValues?: Json;
  notes?: string[];
}

export const recordKey = ({ storageNamespace, name }: Omit<ReleaseTarget, 'namespace'>) =>
  `${storageNamespace}/${name}`;

export class Intents {
  private readonly merge: Merge;
  private readonly charts: Charts;
  private readonly masker: Masker;
  private readonly releases: Map<string, Release>;
  private readonly keptHistories: Set<string>;
  private readonly cycles: Map<string, string>;

  constructor(merge: Merge, charts: Charts, releases: Release[], masker: Masker) {
    this.merge = merge;
    this.charts = charts;
    this.masker = masker;
    const stored = releases.filter((release) => release.storage === 'helm3');
    const keyOf = (release: Release) => recordKey({ ...release, storageNamespace: storageNamespaceOf(release) });
    this.releases = indexBy(stored.filter(isInstalled), keyOf);
    this.keptHistories = new Set(stored.map(keyOf).filter((key) => !this.releases.has(key)));
    this.cycles = new Map(
      ['Kustomization', 'HelmRelease'].flatMap((kind) => [...dependencyCycles(merge.ofKind(kind))]),
    );
  }

  all(): Promise<Intent[]> {
    const { declarations, live } = this.merge;
    const keys = unique([...declarations.keys(), ...live.objects.keys()]).filter((key) =>
      key.startsWith('HelmRelease/'),
    );
    return Promise.all(keys.map((key) => this.of(key, declarations.get(key), live.objects.get(key))));
  }

  private async of(key: string, declaration?: Declaration, live?: KubeObject): Promise<Intent> {
    const helmRelease = (this.merge.applied(key)?.object ??
      (live && this.withoutPassingSuspension(live)) ??
      declaration?.object) as KubeObject;
    const release = specOf(helmRelease).kubeConfig ? undefined : this.releaseOf(helmRelease, live);
    const known = { key, target: targetOf(helmRelease), file: declaration?.file(), live, release };
    const found = await orUserError(this.judgeWithPruning(helmRelease, declaration, known));
    if (isUserError(found)) return { ...known, action: 'unchecked', reason: found.message };
    const namesake = found.action === 'reinstall' ? this.releases.get(recordKey(known.target)) : undefined;
    const hasKeptHistory =
      this.keptHistories.has(recordKey(known.target)) ||
      (namesake !== undefined && namesake === release && dig(helmRelease, 'spec', 'uninstall', 'keepHistory') === true);
    return { ...known, ...found, hasKeptHistory, adopted: namesake === release ? undefined : namesake };
  }

  private withoutPassingSuspension(live: KubeObject): KubeObject {
    const { suspend, ...spec } = specOf(live);
    return suspend && !this.merge.live.edits.staysSuspended(live) ? { ...live, spec } : live;
  }

  private releaseOf(helmRelease: KubeObject, live?: KubeObject): Release | undefined {
    const name = stringAt(listAt(live, 'status', 'history')[0], 'name');
    const storageNamespace = stringAt(live, 'status', 'storageNamespace');
    const today = name && storageNamespace ? { name, storageNamespace } : targetOf(live ?? helmRelease);
    return this.releases.get(recordKey(today)) ?? this.releases.get(recordKey(targetOf(helmRelease)));
  }

  /** Checks first whether the HelmRelease or its namespace is pruned, which overrides what helm-controller decides. */
  private async judgeWithPruning(
    helmRelease: KubeObject,
    declaration: Declaration | undefined,
    known: Known,
  ): Promise<Verdict> {
    const { key, live, release } = known;
    const obstacle = declaration?.unknown ?? this.cycles.get(key) ?? this.cycles.get(declaration?.by ?? '');
    if (obstacle) throw new UserError(obstacle);
    if (!live)
      return declaration?.heldBack
        ? ineffectiveChange('the HelmRelease is new', declaration.heldBack)
        : this.judge(helmRelease, declaration, known, { state: 'stays' });
    const namespaces = await this.namespacesAtRisk(live);
    const lost = namespaces.find(
      (namespace) =>
        namespacesOf(helmRelease).includes(namespace.metadata.name) && this.merge.fateOf(namespace).state === 'deleted',
    );
    const fate: ObjectFate = lost
      ? { state: 'deleted', why: `${keyOfObject(lost)} is pruned` }
      : this.merge.fateOf(live);
    if (fate.state === 'unknown') throw new UserError(fate.why);
    // Suspending a HelmRelease keeps Helm from uninstalling, and not a Namespace from taking its objects along.
    const home = namespaces.find(({ metadata }) => metadata.name === release?.namespace);
    const isSpared = this.merge.live.edits.hasLastingSuspension(live) && !home;
    if (fate.state === 'deleted') return { ...uninstall(helmRelease, release, fate.why, isSpared), namespaces };

    const verdict = await this.judge(helmRelease, declaration, known, fate);
    const why = [live, ...namespaces].map((object) => this.merge.whyAtRisk(object)).find(Boolean);
    if (!why || !release || isSpared) return verdict;
    if (verdict.action === 'reinstall') return { ...verdict, namespaces };
    const { inputs, secretPaths, notes } = verdict;
    return { action: 'reinstall', reason: why, namespaces, inputs, secretPaths, notes };
  }

  private async judge(
    helmRelease: KubeObject,
    declaration: Declaration | undefined,
    known: Known,
    fate: ObjectFate,
  ): Promise<Verdict> {
    const { live } = known;
    const today = live && (await orUserError(releaseConfigOf(live, this.merge.live.lookup)));
    const current = isUserError(today) ? undefined : today;
    const wanted = await orUserError(releaseConfigOf(helmRelease, this.merge.lookup));
    const undeclared = declaration || fate.state === 'dropped' ? undefined : this.whyUndeclared(helmRelease);
    if (isUserError(wanted)) {
      if (undeclared && !current) return { action: 'none', reason: wanted.message, undeclared };
      throw wanted;
    }
    if (
      undeclared &&
      current &&
      isSameReleaseConfig(wanted, current) &&
      !(await this.charts.isInCheckout(wanted.chart))
    )
      return { action: 'none', reason: UNCHANGED, undeclared };
    const verdict = specOf(helmRelease).kubeConfig
      ? verdictInOtherCluster(wanted, current)
      : await this.compare(wanted, current, known, declaration);
    if (verdict.action !== 'none' && !verdict.pending) return verdict;
    if (fate.state === 'dropped') return { ...verdict, reason: `${fate.why}, so the release stays`, ineffective: true };
    const heldBack = await this.whyHeldBack(wanted, declaration);
    if (heldBack && verdict.action === 'none')
      return { ...verdict, ...ineffectiveChange('its declaration changes', heldBack) };
    return { ...verdict, undeclared: verdict.ineffective ? undefined : undeclared };
  }

  private async namespacesAtRisk(live: KubeObject): Promise<KubeObject[]> {
    const found = await Promise.all(
      namespacesOf(live).map((name) => this.merge.live.lookup({ kind: 'Namespace', namespace: '', name })),
    );
    return found.flatMap((namespace) => (namespace && this.merge.whyAtRisk(namespace) ? [namespace] : []));
  }

  /** The live HelmRelease may hold secret variables that the merge no longer uses. */
  private async secretVariablesIn(live: KubeObject | undefined): Promise<string[]> {
    const { objects, lookup } = this.merge.live;
    const applier = live && objects.get(applierOf(live) ?? '');
    const secrets = (applier && (await unless(isUserError, variablesOf(applier, lookup)))?.secrets) ?? [];
    for (const secret of secrets) this.masker.learnWhole(secret);
    return secrets;
  }

  private async compare(
    wanted: ReleaseConfig,
    today: ReleaseConfig | undefined,
    known: Known,
    declaration?: Declaration,
  ): Promise<Verdict> {
    const { helmRelease } = wanted;
    const { live, release } = known;
    const record = release && readHelm3Json(newestRecord(release).object);
    const variables = [
      ...(this.merge.outcomes.get(declaration?.by ?? '')?.secrets ?? []),
      ...(await this.secretVariablesIn(live)),
    ];
    const secretPaths = learnSecretsOf(this.masker, wanted, { today, record }, variables);
    const chart = await this.charts.resolve(wanted.chart, { spec: today?.chart, record });
    const inCluster = { live, today, record, deployed: release && record && deployedOf(release, record, live) };
    const decided = decideFor(wanted, chart, inCluster);
    const comesAnyway =
      decided.causes.some(({ isPending }) => !isPending) && (await this.comesWithoutMerge(wanted, chart, inCluster));
    const unhindered = comesAnyway
      ? { ...decided, causes: decided.causes.map((cause) => ({ ...cause, isPending: true })) }
      : decided;
    const isChartNew =
      inCluster.deployed?.chart.name !== chart.name || inCluster.deployed.chart.version !== chart.version;
    const frozen = unhindered.action !== 'none' && isChartNew && this.suspendedSourceOf(wanted.chart);
    if (frozen && !unhindered.causes.every(({ isPending }) => isPending))
      throw new UserError(
        `${frozen} is suspended, so Flux may deploy another chart than ${chart.name} ${chart.version}`,
      );
    const missing = unhindered.action !== 'none' && missingDependencyOf(this.merge, helmRelease);
    const blockedBy = missing ? `it depends on ${missing}, which will not exist` : frozen && `${frozen} is suspended`;
    const decision: Decision = blockedBy ? { ...unhindered, action: 'none', blockedBy } : unhindered;
    const verdict = { ...this.verdictOn(decision, wanted, chart, inCluster), todaysValues: today?.values.values };
    if (!live || !inCluster.deployed || verdict.action === 'reinstall') return { ...verdict, secretPaths };
    const { merge, charts, masker } = this;
    const races = await racesBefore(
      { merge, charts, masker },
      { wanted, chart, action: verdict.action },
      inCluster,
      variables,
    );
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

  /** Whether the release differs from the live one only by variables that have changed in the cluster. */
  private async comesWithoutMerge(wanted: ReleaseConfig, chart: ResolvedChart, inCluster: LiveRelease) {
    const { today } = inCluster;
    if (!today || isSameReleaseConfig(wanted, today) || (chart.isLocal && !leadsToSameChart(wanted, chart, inCluster)))
      return false;
    const { lookupWithoutMerge } = this.merge;
    const helmRelease = await lookupWithoutMerge(referenceTo(wanted.helmRelease));
    if (!helmRelease || !isSameSpec(helmRelease.metadata.annotations, wanted.helmRelease.metadata.annotations))
      return false;
    const anyway = await unless(isUserError, releaseConfigOf(helmRelease, lookupWithoutMerge));
    return anyway !== undefined && isSameReleaseConfig(wanted, anyway);
  }

  private suspendedSourceOf({ source, helmChart }: ChartSpec): string | undefined {
    const builder = helmChart && this.merge.applied(fluxName(helmChart))?.object;
    // A HelmRepository of a registry has no artifact to hold back.
    const found = [source, builder].find((object) => specOf(object).suspend && specOf(object).type !== 'oci');
    return found && keyOfObject(found);
  }

  private verdictOn(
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
    if (blockedBy) return ineffectiveChange(textOf(causes), blockedBy);
    const inputs = { helmRelease, chart, values };
    if (action === 'none' && unbumped) return { action, reason: unusedEdit, ineffective: true, inputs };
    if (action === 'none') return { action, reason: whyNoUpgrade(live, helmRelease), inputs, notes: chart.notes };
    const isMixed = !pending && causes.some(({ isPending }) => isPending);
    const chartWithoutMerge = async () =>
      hasSameChart || !today || !record
        ? chart
        : chart.isLocal
          ? { folder: recordedChart(record, chart) }
          : this.charts.resolve(today.chart, { spec: today.chart, record });
    return {
      action,
      reason: causes
        .map(({ text, isPending }) => (isPending && isMixed ? `${text} (already pending)` : text))
        .join('; '),
      pending: pending || undefined,
      inputs,
      withoutMerge: isMixed && today ? async () => ({ ...today, chart: await chartWithoutMerge() }) : undefined,
      notes: [...chart.notes, ...(unbumped && !unbumped.isRebuilt ? [unusedEdit] : [])],
    };
  }

  /** Why the checkout's change to the HelmRelease, its values or its source is not applied. */
  private async whyHeldBack(wanted: ReleaseConfig, declaration?: Declaration): Promise<string | undefined> {
    // What Flux has been leaving alone all along is no change of this merge.
    const ifChanged = async (held?: Declaration) => {
      const outcome = this.merge.outcomes.get(held?.by ?? '');
      return held?.heldBack && !(outcome?.state === 'built' && (await outcome.isPending?.())) ? held : undefined;
    };
    const own = await ifChanged(declaration);
    let why = own?.heldBack;
    const asWritten: ObjectLookup = async (reference) => {
      const held = await ifChanged(this.merge.declarations.get(fluxName(reference)));
      why ??= held?.heldBack;
      return held?.object ?? this.merge.lookup(reference);
    };
    const written = await orUserError(releaseConfigOf(own?.object ?? wanted.helmRelease, asWritten));
    return isUserError(written) || !isSameReleaseConfig(written, wanted) ? why : undefined;
  }

  private whyUndeclared(live: KubeObject): string {
    const applier = applierOf(live);
    if (!applier) return `${keyOfObject(live)} was applied by no Kustomization`;
    const state = this.merge.outcomes.get(applier)?.state;
    return `${keyOfObject(live)} ${state === 'elsewhere' ? `comes from another source, through ${applier}` : `was left behind by ${applier}`}`;
  }
}

type Known = Pick<Intent, 'key' | 'live' | 'release'>;
type Verdict = Pick<Intent, 'action' | 'reason'> & Partial<Intent>;

/** Pruning either of these namespaces removes the release: the HelmRelease's own, or its target. */
const namespacesOf = (helmRelease: KubeObject) =>
  unique([helmRelease.metadata.namespace ?? '', targetOf(helmRelease).namespace]);

const textOf = (causes: Trigger[]) => causes.map(({ text }) => text).join('; ');

const ineffectiveChange = (change: string, why: string): Verdict => ({
  action: 'none',
  reason: `${change}, but ${why}, so the change will not take effect`,
  ineffective: true,
});

function whyNoUpgrade(live: KubeObject | undefined, helmRelease: KubeObject): string {
  return isSameSpec(specOf(live), specOf(helmRelease))
    ? UNCHANGED
    : 'the HelmRelease changes, but not its chart, values or post-renderers, so Flux does not upgrade';
}

function uninstall(live: KubeObject, release: Release | undefined, why: string, isSpared: boolean): Verdict {
  if (isSpared)
    return {
      action: 'none',
      reason: `${why}, but the HelmRelease is suspended, so the release stays with no owner`,
      ineffective: true,
    };
  if (specOf(live).kubeConfig) throw new UserError(`${why}, so Flux uninstalls it from the cluster of its kubeConfig`);
  return release ? { action: 'uninstall', reason: why } : { action: 'none', reason: `${why}, and it has no release` };
}

function verdictInOtherCluster(wanted: ReleaseConfig, today?: ReleaseConfig): Verdict {
  if (today && isSameReleaseConfig(wanted, today)) return { action: 'none', reason: UNCHANGED };
  throw new UserError('it changes, and its kubeConfig leads to another cluster');
}
