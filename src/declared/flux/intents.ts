import { indexBy, unique } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { dig, listAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { targetOf } from '../../release/flux.ts';
import { isInstalled, type Release, storageNamespaceOf } from '../../release/model.ts';
import type { Masker } from '../../secrets/masker.ts';
import { UNTOUCHED } from '../model.ts';
import type { Charts } from './charts.ts';
import { type Intent, ineffectiveChange, type Known, recordKey, type Verdict } from './intent.ts';
import type { Declaration, Merge, ObjectFate } from './merge.ts';
import {
  applierOf,
  dependencyCycles,
  fluxName,
  keyOfObject,
  type ObjectLookup,
  specOf,
  withoutSuspension,
} from './objects.ts';
import { isSameReleaseConfig, type ReleaseConfig, releaseConfigOf } from './release-config.ts';
import { HeldChartError, verdictOnConfig } from './verdict.ts';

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
    if (isUserError(found))
      return { ...known, action: 'unchecked', reason: found.message, isHeld: found instanceof HeldChartError };
    const namesake = found.action === 'reinstall' ? this.releases.get(recordKey(known.target)) : undefined;
    const hasKeptHistory =
      this.keptHistories.has(recordKey(known.target)) ||
      (namesake !== undefined && namesake === release && dig(helmRelease, 'spec', 'uninstall', 'keepHistory') === true);
    return { ...known, ...found, hasKeptHistory, adopted: namesake === release ? undefined : namesake };
  }

  private withoutPassingSuspension(live: KubeObject): KubeObject {
    return this.merge.live.edits.staysSuspended(live) ? live : withoutSuspension(live);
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
      return { ...UNTOUCHED, undeclared };
    const verdict = specOf(helmRelease).kubeConfig
      ? verdictInOtherCluster(wanted, current)
      : await verdictOnConfig(
          { merge: this.merge, charts: this.charts, masker: this.masker },
          wanted,
          current,
          known,
          declaration,
        );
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

/** Pruning either of these namespaces removes the release: the HelmRelease's own, or its target. */
const namespacesOf = (helmRelease: KubeObject) =>
  unique([helmRelease.metadata.namespace ?? '', targetOf(helmRelease).namespace]);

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
  if (today && isSameReleaseConfig(wanted, today)) return UNTOUCHED;
  throw new UserError('it changes, and its kubeConfig leads to another cluster');
}
