// Repeats the drift check. Each context has a loop of its own, so that a slow one delays no other.

import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { hasStatus } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { namespaceExists } from '../cluster/live-objects.ts';
import type { Policy } from '../compare/policy.ts';
import { type ContextResult, wasSearched } from '../compare/result.ts';
import { asUserError, isUserError, orUserError } from '../core/errors.ts';
import { polls } from '../core/poll.ts';
import { plural } from '../core/text.ts';
import { inspectSelected } from '../drift/releases.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { Snapshot } from '../release/snapshot.ts';
import { Masker } from '../secrets/masker.ts';
import { CONTEXTS_SIDE_BY_SIDE, requireSomewhere, visitContext } from './contexts.ts';
import type { FleetCheck } from './drift.ts';
import type { KnownDrift, WatchedChange } from './known-drift.ts';
import { updateKnownDrift } from './known-drift.ts';
import { withoutRecords } from './lost-records.ts';
import type { ContextCounts } from './metrics.ts';
import type { ContextState } from './release-state.ts';
import { contextStateOf, countsOf, lastCheckOf } from './release-state.ts';

const RECHECK_AFTER_MS = 1000;
const LONGEST_WAIT_FOR_READY_MS = 30_000;

export type WatchEvent = WatchedChange & { time: string; context: string };

export interface WatchRequest extends FleetCheck {
  /** Reads the ignore files again. */
  currentPolicy(): Promise<Policy>;
  everyMs: number;
  signal: AbortSignal;
  onEvent(event: WatchEvent): void;
  /** Called when something can no longer be checked, and again when it can. */
  onNotice(message: string): void;
}

interface Watched {
  context: string;
  known: KnownDrift;
  lastCheck?: ContextCounts['lastCheck'];
  firstCheck?: ContextResult;
  wasEverRead?: boolean;
  /** What could not be checked the last time. */
  troubles: Set<string>;
}

export class Watch {
  private readonly request: WatchRequest;
  private readonly watched: Watched[];
  private readonly inTurn = pLimit(CONTEXTS_SIDE_BY_SIDE);

  constructor(request: WatchRequest) {
    this.request = request;
    this.watched = request.fleet.contexts.map((context) => ({ context, known: new Map(), troubles: new Set() }));
  }

  get counts(): ContextCounts[] {
    return this.watched.map(({ context, lastCheck, known }) => ({
      context,
      lastCheck,
      releases: [...known.values()].map(countsOf),
    }));
  }

  /** Ends only with the signal, or with a failure that no later round could mend. */
  async run(): Promise<void> {
    const { everyMs, signal } = this.request;
    await Promise.all(
      this.watched.map(async (watched) => {
        for (;;) {
          const dueAt = Date.now() + everyMs;
          await this.round(watched);
          await sleep(Math.max(dueAt - Date.now(), 0), undefined, { signal });
        }
      }),
    );
  }

  private async round(watched: Watched): Promise<void> {
    const { context } = watched;
    let check = await this.withLostReleases(watched, await this.check(context));
    let { known, changes } = updateKnownDrift(watched.known, check);
    // Confirm changes by a second check: a starting server answers 404 for custom resources, and a check may catch a
    // write halfway.
    if (changes.length > 0) {
      const suspects = new Set(changes.map(({ release, namespace }) => releaseLabel({ name: release, namespace })));
      await sleep(Math.min(RECHECK_AFTER_MS, this.request.everyMs), undefined, { signal: this.request.signal });
      check = await this.withLostReleases(watched, await this.check(context, untilReady));
      ({ known, changes } = updateKnownDrift(watched.known, check, suspects));
    }
    watched.known = known;
    watched.wasEverRead ||= check.status === 'read' || check.status === 'partial';
    if (watched.wasEverRead && check.status === 'absent') check = await this.withLostNamespace(context, check);
    watched.lastCheck = lastCheckOf(check);
    watched.firstCheck ??= { name: context, status: check.status, error: check.error };
    const firstChecks = this.watched.flatMap(({ firstCheck }) => firstCheck ?? []);
    if (firstChecks.length === this.watched.length) requireSomewhere(firstChecks);
    this.reportGaps(watched, check);
    const time = new Date().toISOString();
    for (const change of changes) this.request.onEvent({ time, context, ...change });
  }

  /** One check, with a new connection and masker: the kubeconfig may have been renewed, and memory must not grow. */
  private async check(context: string, prepare?: (cluster: Cluster) => Promise<void>): Promise<ContextState> {
    const { fleet, queryFor, log, currentPolicy, signal } = this.request;
    const rules = await orUserError(currentPolicy());
    if (isUserError(rules))
      return { status: 'failed', error: rules.message, gaps: [rules.message], seconds: 0, states: [] };
    const policy = { ...rules, masker: new Masker() };
    policy.masker.showSecrets = this.request.policy.masker.showSecrets;
    const visit = await this.inTurn(() =>
      visitContext(fleet, context, async (cluster) => {
        await prepare?.(cluster);
        return inspectSelected(new Snapshot(cluster, policy.masker, log), queryFor(cluster), policy).catch((error) =>
          Promise.reject(asUserError(error, signal)),
        );
      }),
    );
    return contextStateOf({ ...visit, gaps: visit.gaps.map((gap) => policy.masker.knownSecrets(gap)) }, policy);
  }

  /** Adds the releases that were known, and have lost their records but not their objects. */
  private async withLostReleases({ context, known }: Watched, check: ContextState): Promise<ContextState> {
    const seen = new Set(check.states.map(releaseLabel));
    const unseen = [...known.values()].filter((release) => !seen.has(releaseLabel(release)));
    if (unseen.length === 0 || !wasSearched(check)) return check;
    const { fleet, log } = this.request;
    const { found, error } = await this.inTurn(() =>
      visitContext(fleet, context, async (cluster) => {
        const snapshot = new Snapshot(cluster, new Masker(), log);
        const lost = await Promise.all(unseen.map((release) => withoutRecords(snapshot, release)));
        return { lost: lost.flat(), gaps: [] };
      }),
    );
    return {
      ...check,
      states: [...check.states, ...(found?.lost ?? unseen.map((release) => ({ ...release, error })))],
    };
  }

  /** A context of a fleet may never have had the namespace, but one that loses it has failed the round. */
  private async withLostNamespace(context: string, check: ContextState): Promise<ContextState> {
    const { fleet, queryFor } = this.request;
    const { gaps } = await this.inTurn(() =>
      visitContext(fleet, context, async (cluster) => {
        const { namespace } = queryFor(cluster);
        const isLost = namespace && (await namespaceExists(cluster, namespace)) === false;
        return { gaps: isLost ? [`namespace ${namespace} no longer exists`] : [] };
      }),
    );
    return { ...check, gaps, isNamespaceLost: gaps.length > 0 };
  }

  private reportGaps(watched: Watched, { status, gaps, states }: ContextState): void {
    // Keyed by what is affected, since the wording of one outage varies from round to round.
    const troubles = new Map<string, string>(gaps.length > 0 ? [[status, `(${status}): ${gaps.join('; ')}`]] : []);
    for (const { error, unchecked, firstUnchecked, isBeingWritten, ...release } of states) {
      const problem =
        error ?? (unchecked.size > 0 && `${plural(unchecked.size, 'object')} could not be read; ${firstUnchecked}`);
      if (problem && !isBeingWritten) troubles.set(releaseLabel(release), `(${releaseLabel(release)}): ${problem}`);
    }
    const { context } = watched;
    for (const [affected, trouble] of troubles)
      if (!watched.troubles.has(affected)) this.request.onNotice(`not checked: context ${context} ${trouble}`);
    if (troubles.size === 0 && watched.troubles.size > 0) this.request.onNotice(`context ${context} is checked again`);
    watched.troubles = new Set(troubles.keys());
  }
}

/** Waits for the API server's `/readyz`. If that is forbidden or keeps failing, the check goes ahead. */
async function untilReady(cluster: Cluster): Promise<void> {
  for await (const _ of polls(LONGEST_WAIT_FOR_READY_MS, cluster.signal, { firstMs: 200 })) {
    if (!hasStatus(await orUserError(cluster.send({ path: '/readyz', text: true })), 500)) return;
  }
}
