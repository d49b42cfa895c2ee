// `health --fix` as a job for the runner.
import { hasStatus } from '../cluster/api-error.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { orUserError, UserError } from '../core/errors.ts';
import { every, polls } from '../core/poll.ts';
import { requireSameRevision } from '../drift/moved-on.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import type { Release } from '../release/model.ts';
import { NO_RELEASE } from '../release/ownership.ts';
import { judge, RefusedError } from '../run/judged.ts';
import type { Job, RunContext, RunOptions } from '../run/runner.ts';
import { Runner } from '../run/runner.ts';
import type { ReleasePlan } from '../run/steps.ts';
import { HealthCheck } from './check.ts';
import type { Health, HealthScope, Repair } from './model.ts';

type RepairPlan = ReleasePlan & { stored?: Release };

const POLL_MS = 1000;
const RELEASES_AT_ONCE = 8;

/** A check, and what `--fix` did after it. */
export interface HealthRun {
  /** The last check: after the repairs, where any were made. */
  health: Health;
  /** Absent without `--fix`. */
  planned?: Repair[];
  made?: Repair[];
  isDeclined?: boolean;
  failures?: string[];
}

export interface RepairContext extends Pick<RunContext, 'user'> {
  /** Shows the first check and its repairs, before the user is asked. */
  showPlanned(health: Health, repairs: Repair[]): void;
  showMade(repairs: Repair[]): void;
}

export async function checkAndRepair(
  scope: HealthScope,
  context: RepairContext,
  options: RunOptions,
): Promise<HealthRun> {
  const health = await new HealthCheck(scope).run();
  const planned = plannedRepairs(health);
  context.showPlanned(health, planned);
  if (planned.length === 0) return { health, planned };
  const outcome = await applyRepairs({ snapshot: scope.snapshot, user: context.user }, planned, options);
  if (outcome.made.length === 0) return { health, planned, ...outcome };
  context.showMade(outcome.made);
  return { health: await checkUntilSettled(scope, outcome.made, options.timeoutMs), planned, ...outcome };
}

/** Two Tillers can lack the same Secret. */
export function plannedRepairs({ findings }: Health): Repair[] {
  const repairs = findings.flatMap(({ repair }) => repair ?? []);
  const keyOf = (repair: Repair) => tillerPartsIn([repair]).map(identityOf)[0] ?? repair.step.description;
  return [...indexBy(repairs, keyOf).values()];
}

function tillerPartsIn(repairs: Repair[]): KubeObject[] {
  return repairs.flatMap(({ step, of }) => (!of && 'object' in step ? step.object : []));
}

/** One release's failure stops no other. An object of Tiller's that changed since it was read is left alone. */
export async function applyRepairs(context: RunContext, repairs: Repair[], options: RunOptions) {
  const { snapshot } = context;
  const picked = new Set(tillerPartsIn(repairs).map(identityOf));
  const groups = groupBy(repairs, ({ of }) => releaseLabel(of?.stored ?? NO_RELEASE));
  const plans = [...groups.values()].map((group) => {
    const { stored, current } = group[0]?.of ?? {};
    const plan: RepairPlan = {
      release: current?.release ?? NO_RELEASE,
      stored,
      revisions: current ? [current] : [],
      steps: group.map(({ step }) => step),
      obstacles: [],
    };
    return judge(snapshot, plan, { command: 'health', flags: [], picks: (ref) => picked.has(identityOfRef(ref)) });
  });
  const job: Job<RepairPlan, void> = {
    asks: { when: 'always', question: () => 'Make them?' },
    replan: (agreed) => requireSameRevision(snapshot, agreed),
    async carryOut({ steps }, writer) {
      const failures: UserError[] = [];
      for (const step of steps) {
        const error = await orUserError(writer.run([step]));
        const cause = hasStatus(error, 409) ? 'it changed since it was checked; run again' : error?.message;
        if (cause) failures.push(new UserError(`cannot ${step.description}: ${cause}`, { cause: error }));
        // No step depends on a hand-over.
        if (cause && step.action !== 'hand-over') break;
      }
      if (failures.length > 0)
        throw new UserError(failures.map(({ message }) => message).join('\n'), { cause: failures[0]?.cause });
    },
    atOnce: RELEASES_AT_ONCE,
  };
  const outcomes = await new Runner(context, options).run(job, await Promise.all(plans));
  const done = new Set(outcomes.flatMap(({ writer }) => writer?.done ?? []));
  return {
    made: repairs.filter(({ step }) => done.has(step)),
    isDeclined: outcomes.some(({ state }) => state === 'declined'),
    failures: outcomes.flatMap(({ state, error, plan }) =>
      state === 'refused' || state === 'failed' ? (error ?? new RefusedError(plan)).message : [],
    ),
  };
}

/** Checks again, and gives a repaired Tiller time to mount its Secret and to get endpoints. */
async function checkUntilSettled(scope: HealthScope, repairs: Repair[], timeoutMs: number): Promise<Health> {
  const { cluster, log } = scope.snapshot;
  let health: Health | undefined;
  const parts = tillerPartsIn(repairs);
  const tillerNamespaces = parts.map(({ metadata }) => metadata.namespace);
  const gotSecret = (namespace: string) =>
    parts.some(({ kind, metadata }) => kind === 'Secret' && metadata.namespace === namespace);
  const justMapped = new Set(
    repairs.flatMap(({ step, of }) => (of && step.action === 'change-record' ? releaseLabel(of.stored) : [])),
  );
  for await (const _ of polls(timeoutMs, cluster.signal, every(POLL_MS))) {
    const isFirst = !health;
    health = await new HealthCheck({ ...scope, justMapped, snapshot: scope.snapshot.renewed() }).run();
    const { findings } = health;
    const lacksEndpoints = (namespace: string) =>
      findings.some(({ id, object }) => id === 'tiller-service-no-endpoints' && object.endsWith(`(${namespace})`));
    const isSettling = health.tillers.some(
      ({ namespace, pod }) =>
        tillerNamespaces.includes(namespace) &&
        (pod === 'starting' ? gotSecret(namespace) : pod === 'ready' && lacksEndpoints(namespace)),
    );
    if (!isSettling) break;
    if (isFirst) log.info('Waiting for Tiller to be ready');
  }
  return health as Health;
}
