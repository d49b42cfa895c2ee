// Does the same work in several contexts, side by side. One that fails stops no other.

import pLimit from 'p-limit';
import { hasStatus, UnreachableError } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { ContextResult, ContextStatus } from '../compare/result.ts';
import { type ContextGap, gapLine } from '../compare/result.ts';
import { compareText, unique } from '../core/collections.ts';
import { formatDuration } from '../core/duration.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { globPattern, someOf } from '../core/text.ts';
import { NothingNamedError } from '../release/find.ts';
import type { Masker } from '../secrets/masker.ts';

export const CONTEXTS_SIDE_BY_SIDE = 16;

export interface Fleet {
  contexts: string[];
  connect(context: string): Cluster;
  /** The limit for all the work in one context. */
  timeoutMs: number;
}

export interface Visit<T> extends ContextResult {
  /** Absent where the context could not be read. */
  found?: T;
  /** What could not be read in this context. */
  gaps: string[];
  seconds: number;
}

export type ContextWork<T> = (cluster: Cluster) => Promise<T & { gaps: string[] }>;

class TooSlowError extends UserError {}

/** In the order of the patterns. Each must match: a mistyped name must not pass for a clean cluster. */
export function matchContexts(patterns: string[], known: string[]): string[] {
  const sorted = known.toSorted(compareText);
  return unique(
    patterns.flatMap((pattern) => {
      const glob = globPattern(pattern);
      const matching = sorted.filter((name) => glob.test(name));
      if (matching.length > 0) return matching;
      const choice = known.length > 0 ? `it has ${someOf(sorted)}` : 'it has none';
      throw new UserError(`no context of the kubeconfig matches "${pattern}"; ${choice}`);
    }),
  );
}

export function visitContexts<T>(fleet: Fleet, work: ContextWork<T>): Promise<Visit<T>[]> {
  return pLimit(CONTEXTS_SIDE_BY_SIDE).map(fleet.contexts, (context) => visitContext(fleet, context, work));
}

export async function visitContext<T>(fleet: Fleet, name: string, work: ContextWork<T>): Promise<Visit<T>> {
  const startedAt = performance.now();
  const outcome = await orUserError(withinTimeLimit(fleet, name, work));
  const seconds = (performance.now() - startedAt) / 1000;
  if (!isUserError(outcome)) return completedVisit(name, outcome, seconds);
  const status = statusOfFailure(outcome);
  return { name, status, error: outcome.message, gaps: status === 'absent' ? [] : [outcome.message], seconds };
}

export function completedVisit<T>(name: string, found: T & { gaps: string[] }, seconds = 0): Visit<T> {
  return { name, status: found.gaps.length > 0 ? 'partial' : 'read', found, gaps: found.gaps, seconds };
}

async function withinTimeLimit<T>({ connect, timeoutMs }: Fleet, context: string, work: ContextWork<T>) {
  const cluster = connect(context);
  const visit = new AbortController();
  const end = () => visit.abort();
  let timer: NodeJS.Timeout | undefined;
  const tooSlow = new Promise<never>((_, reject) => {
    const giveUp = () =>
      reject(new TooSlowError(`not read within ${formatDuration(timeoutMs)}; raise --context-timeout`));
    timer = setTimeout(giveUp, timeoutMs);
  });
  cluster.signal?.addEventListener('abort', end);
  try {
    // Race against the timer, since a credential plugin that hangs ignores the abort signal.
    return await Promise.race([work(cluster.fork(visit.signal)), tooSlow]);
  } finally {
    clearTimeout(timer);
    cluster.signal?.removeEventListener('abort', end);
    end();
    cluster.close();
  }
}

function statusOfFailure(error: UserError): ContextStatus {
  if (error instanceof NothingNamedError) return 'absent';
  if (error instanceof TooSlowError) return 'slow';
  if (error instanceof UnreachableError) return 'unreachable';
  return [error, error.cause].some((denial) => hasStatus(denial, 401, 403)) ? 'forbidden' : 'failed';
}

/** A release need not be in every cluster, but one that is in none is a mistyped name. */
export function requireSomewhere(visits: ContextResult[]): void {
  if (visits.every(({ status }) => status === 'absent')) throw new UserError(visits[0]?.error);
}

export function contextResults(visits: Visit<unknown>[], masker: Masker): ContextResult[] {
  return visits.map(({ name, status, error }) => ({ name, status, error: error && masker.knownSecrets(error) }));
}

/** What could not be read, each with its context. */
export function contextGaps(visits: Visit<unknown>[], masker: Masker): ContextGap[] {
  return visits.flatMap(({ name, status, found, gaps }) =>
    unique(gaps).map((gap) => ({ context: name, status: found ? undefined : status, cause: masker.knownSecrets(gap) })),
  );
}

export const gapsOf = (visits: Visit<unknown>[], masker: Masker) =>
  contextGaps(visits, masker).map((gap) => gapLine([gap]));
