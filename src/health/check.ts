// The health of every release in scope, and of Tiller where there is a sign of one. It only reads.
import { Gaps } from '../cluster/gaps.ts';
import { groupBy, once, unique } from '../core/collections.ts';
import { startEarly } from '../core/errors.ts';
import { inspectReleases } from '../drift/check.ts';
import type { Inspection } from '../drift/inspection.ts';
import { requireNamespace } from '../drift/releases.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { nameOf } from '../manifest/object.ts';
import type { Release } from '../release/model.ts';
import { isPending, newestRecord } from '../release/model.ts';
import { applyMethodOf } from '../release/summary.ts';
import type { TillerHealth } from '../tiller/health/check.ts';
import { TillerCheck } from '../tiller/health/check.ts';
import type { TillerFinding } from '../tiller/health/finding.ts';
import { checkApis, checkKubeVersion } from './apis.ts';
import { BlockedWrites } from './blocked-writes.ts';
import { runningVersion } from './capabilities.ts';
import { CommonLists } from './common-lists.ts';
import { checkHelmReleases } from './helm-releases.ts';
import { findLostRecords } from './lost-records.ts';
import type { Health, HealthFinding, HealthScope, Inspected, ReleaseHealth, ReleaseScope } from './model.ts';
import { SEVERITIES } from './model.ts';
import { NextRenders } from './next-render.ts';
import { type AcrossReleases, NextUpgrade } from './next-upgrade.ts';
import { checkRecords, heldByBoth, neverCreated, notMigrated, unreadableManifest } from './records.ts';
import { asRetry, joinFindings, overDeployed, unfinishedPartOf } from './retry.ts';
import { releasesInScope } from './scope.ts';
import { SharedObjects } from './shared-objects.ts';
import { terminatingObjects } from './terminating.ts';
import { UnmetNeeds } from './unmet-needs.ts';
import type { UnreadyWorkload } from './workloads.ts';
import { absentWorkloads, checkWorkloads, starvedWorkloads, unreadyWorkloads } from './workloads.ts';

const NO_TILLER: TillerHealth = { tillers: [], storageNamespaces: [], findings: [], gaps: [] };

export class HealthCheck {
  private readonly scope: ReleaseScope;
  private readonly findings: HealthFinding[] = [];
  /** By the release's label. */
  private readonly rows = new Map<string, ReleaseHealth>();
  /** What could not be read of each release, by its label. */
  private readonly gapsOf = new Map<string, Gaps>();
  /** The labels of the releases whose pending operation is no longer running. */
  private readonly stuck = new Set<string>();
  private readonly across: AcrossReleases;
  private readonly renders: NextRenders;
  private readonly unready: UnreadyWorkload[] = [];
  private readonly kubeVersion = once(
    async () => this.scope.kubeVersion ?? runningVersion(this.scope.snapshot.cluster),
  );

  constructor(scope: HealthScope) {
    const checksUnchanged = async () => Number((await this.kubeVersion())?.split('.')[1]) < 30;
    this.scope = { ...scope, gaps: new Gaps(), now: Date.now(), checksUnchanged };
    this.renders = new NextRenders(scope);
    const { snapshot } = scope;
    const lists = new CommonLists(snapshot, scope.namespace);
    this.across = {
      lists,
      blocked: new BlockedWrites(snapshot),
      needs: new UnmetNeeds(snapshot, lists),
      shared: new SharedObjects(),
    };
  }

  async run(): Promise<Health> {
    const { scope } = this;
    const { gaps, snapshot, tillerNamespace, clientTls, serverTls } = scope;
    const isTillerAskedFor = Boolean(tillerNamespace || clientTls || serverTls);
    snapshot.cluster.discovery.prefetch();
    startEarly(this.across.blocked.deadWebhooks());
    const checkingTiller = startEarly(
      isTillerAskedFor || !asksOneQuestion(scope) ? new TillerCheck(scope).run() : Promise.resolve(NO_TILLER),
    );
    const found = await gaps.attempt('the release records', releasesInScope(scope));
    const releases = found?.releases ?? [];
    if (found && releases.length === 0 && scope.namespace) await requireNamespace(snapshot.cluster, scope.namespace);
    const [lost, ofFlux, tiller] = await Promise.all([
      found && gaps.attempt("releases' objects", findLostRecords(scope, releases, found.places)),
      found && gaps.attempt("Flux's HelmReleases", checkHelmReleases(scope, releases, found.places)),
      checkingTiller,
      this.checkReleases(releases, checkingTiller),
    ]);
    const hasSignOfTiller =
      tiller.tillers.length + tiller.findings.length > 0 || releases.some(({ storage }) => storage === 'helm2');
    const errors = [
      ...(found?.gaps ?? []),
      ...gaps.messages,
      ...(isTillerAskedFor || hasSignOfTiller ? tiller.gaps : []),
    ];
    const findings = [
      ...tiller.findings.map((finding) => withRepairIn(isTillerAskedFor ? undefined : scope.namespace, finding)),
      ...[...this.findings, ...(lost ?? []), ...(ofFlux ?? [])].map((finding) => weighed(finding, scope)),
    ].sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
    const faults: HealthFinding[] = findings.filter(({ severity }) => severity !== 'info');
    return {
      result: errors.length > 0 ? 'incomplete' : faults.length > 0 ? 'unhealthy' : 'healthy',
      onlyNamespace: found?.onlyNamespace,
      tillers: tiller.tillers,
      releasesChecked: this.rows.size,
      releases: this.rowsWith(faults),
      findings,
      errors: unique(errors).sort(),
    };
  }

  private async checkReleases(releases: Release[], checkingTiller: Promise<TillerHealth>): Promise<void> {
    const { scope } = this;
    const inspectable: Release[] = [];
    for (const namesakes of groupBy(releases, releaseLabel).values()) {
      const hasHelm3 = namesakes.some(({ storage }) => storage === 'helm3');
      for (const release of namesakes) {
        const { newest, corrupt, state } = await checkRecords(scope, release);
        this.add(release, corrupt);
        if (release.storage === 'helm2' && hasHelm3) {
          this.add(release, [heldByBoth(release, (await checkingTiller).storageNamespaces)]);
          continue;
        }
        const { name, namespace } = release;
        const { revision, status } = newestRecord(release);
        const about = { chart: newest?.chart, applyMethod: newest && applyMethodOf(newest) };
        this.rows.set(releaseLabel(release), { name, namespace, revision, status, ...about, result: 'healthy' });
        this.add(release, state);
        if (state.some(({ id }) => id === 'release-stuck')) this.stuck.add(releaseLabel(release));
        if (status.startsWith('uninstall') || corrupt.some(({ severity }) => severity === 'error')) continue;
        if (release.storage === 'helm2' && scope.serverSide) this.add(release, [notMigrated(release)]);
        inspectable.push(release);
      }
    }
    const policy = { masker: scope.snapshot.masker, ignore: [], trustedManagers: [], strict: false };
    const unfinished = new Map<string, Inspection>();
    for await (const inspection of inspectReleases(scope.snapshot, inspectable.flatMap(unfinishedPartOf), policy))
      unfinished.set(releaseLabel(inspection.release), inspection);
    const examining: Promise<[Release, HealthFinding[]]>[] = [];
    for await (const inspection of inspectReleases(scope.snapshot, inspectable, policy)) {
      const { release } = inspection;
      const examined = this.examine(inspection, unfinished.get(releaseLabel(release)));
      examining.push(startEarly(examined.then((findings) => [release, findings])));
    }
    for (const [release, findings] of await Promise.all(examining)) this.add(release, findings);
    // Waiting does not help a workload whose pods are known not to start.
    const starved = new Set(this.findings.flatMap(({ id, object }) => (id === 'release-not-ready' ? object : [])));
    for (const finding of [...this.across.shared.findings(), ...(await checkWorkloads(scope, this.unready))])
      if (finding.id !== 'release-rolling-out' || !starved.has(finding.object)) this.findings.push(finding);
    for (const [label, { messages }] of this.gapsOf) {
      if (messages.length > 0) (this.rows.get(label) as ReleaseHealth).result = 'incomplete';
      scope.gaps.messages.push(...messages);
    }
  }

  private async examine({ current, ...inspection }: Inspection, unfinished?: Inspection): Promise<HealthFinding[]> {
    const { scope } = this;
    const { release, error } = inspection;
    if (!current) return [unreadableManifest(scope, release, error ?? '')];
    const inspected: Inspected = { ...inspection, current };
    const label = releaseLabel(release);
    const gaps = new Gaps();
    this.gapsOf.set(label, gaps);
    const isRunning = isPending(newestRecord(release).status);
    for (const read of unfinished ? [inspection, unfinished] : [inspection]) {
      // The record does not say which object one with only a generateName became.
      for (const { object, error: cause } of read.observed)
        if (cause && object.metadata.name) gaps.messages.push(`${nameOf(object)}: ${cause}`);
      // An operation that was seen running may well end during the check.
      if (read.error && !(isRunning && read.hasMovedOn)) gaps.messages.push(`${label}: ${read.error}`);
    }
    this.across.shared.add(inspected, unfinished?.observed);
    this.unready.push(...unreadyWorkloads(inspected, gaps, scope.now));

    // While an operation is under way, the objects are between two revisions and nothing may be repaired.
    const isSettled = !isRunning && !inspection.hasMovedOn;
    const isStill = !inspection.hasMovedOn && (!isRunning || this.stuck.has(label));
    const retry = unfinished?.current && asRetry({ ...unfinished, current: unfinished.current }, inspected);
    const [ofDeployed, ofRetry] = await Promise.all([
      this.checkUpgrade(inspected, gaps, isStill),
      retry ? this.checkUpgrade(retry, gaps, isStill) : [],
    ]);
    const findings = [
      ...(isSettled
        ? [...absentWorkloads(inspected), ...starvedWorkloads(inspected), ...terminatingObjects(inspected)]
        : []),
      ...(retry ? joinFindings(inspected, ofDeployed, retry, ofRetry) : ofDeployed),
    ];
    // The guess that the server refuses something adds nothing to a refusal that is known.
    if (asksOneQuestion(scope) && !findings.some(({ id }) => id === 'release-rejected'))
      findings.push(...neverCreated(inspected));
    return isSettled ? findings : findings.map((finding) => ({ ...finding, repair: undefined }));
  }

  /** An upgrade with the chart and values of one revision. Its writes are judged only if the objects are `isStill`. */
  private async checkUpgrade(inspected: Inspected, gaps: Gaps, isStill: boolean): Promise<HealthFinding[]> {
    const { scope } = this;
    const { release, current, deployed } = inspected;
    const label = releaseLabel(release);
    const next =
      isStill && release.storage === 'helm3' ? await gaps.attempt(label, this.renders.of(inspected)) : undefined;
    const applies = this.rows.get(label)?.applyMethod === 'server-side';
    const upgrade =
      next && new NextUpgrade({ ...scope, gaps }, inspected, deployed ? overDeployed(next, deployed) : next, applies);
    const checks = [
      checkApis(scope, inspected, next),
      current.revision.kubeVersion ? this.kubeVersion().then((version) => checkKubeVersion(inspected, version)) : [],
      upgrade?.findings(this.across) ?? [],
    ];
    const lists = await Promise.all(checks.map((check) => gaps.attempt(label, Promise.resolve(check))));
    return lists.flatMap((list) => list ?? []);
  }

  private add({ name, namespace }: ReleaseName, findings: HealthFinding[]): void {
    for (const finding of findings) this.findings.push({ ...finding, release: { name, namespace } });
  }

  /** A release that has lost its records gets its row here. */
  private rowsWith(faults: HealthFinding[]): ReleaseHealth[] {
    const rows = new Map(this.rows);
    for (const release of faults.flatMap((fault) => fault.release ?? [])) {
      const row = rows.get(releaseLabel(release));
      if (row?.result !== 'incomplete') rows.set(releaseLabel(release), { ...release, ...row, result: 'unhealthy' });
    }
    return [...rows.values()];
  }
}

/** Every Tiller is checked, but a run that is narrowed to a namespace writes to no other. */
function withRepairIn(namespace: string | undefined, { repair, ...finding }: TillerFinding): HealthFinding {
  const isWithin = repair && (!namespace || repair.object.metadata.namespace === namespace);
  return isWithin ? { ...finding, repair: { step: repair } } : finding;
}

const asksOneQuestion = ({ serverSide, kubeVersion }: HealthScope) => serverSide || kubeVersion !== undefined;

/** `--server-side` and `--kube-version` ask what would break. Every other finding becomes `info`. */
export function weighed(finding: HealthFinding, scope: HealthScope): HealthFinding {
  const counts = finding.breaks === 'upgrade' || (finding.breaks === 'next-kubernetes' && scope.kubeVersion);
  return counts || !asksOneQuestion(scope) ? finding : { ...finding, severity: 'info' };
}
