import { hasStatus } from '../../cluster/api-error.ts';
import { orUserError, UserError } from '../../core/errors.ts';
import { every, polls } from '../../core/poll.ts';
import { identityOf, identityOfRef, nameOf } from '../../manifest/object.ts';
import { NO_RELEASE } from '../../release/ownership.ts';
import { judge, RefusedError } from '../../run/judged.ts';
import type { Job, RunContext, RunOptions } from '../../run/runner.ts';
import { Runner } from '../../run/runner.ts';
import type { ReleasePlan } from '../../run/steps.ts';
import { type Health, HealthCheck } from './check.ts';
import type { HealthScope, Repair } from './finding.ts';

const POLL_MS = 1000;

/** Two Tillers can lack the same Secret. */
export function plannedRepairs({ findings }: Health): Repair[] {
  const repairs = findings.flatMap(({ repair }) => repair ?? []);
  return [...new Map(repairs.map((repair) => [nameOf(repair.object), repair])).values()];
}

/** Does exactly what was shown: an object that changed since it was read is left alone. Resolves to how far it came. */
export async function applyRepairs(
  context: RunContext,
  repairs: Repair[],
  options: RunOptions,
): Promise<'planned' | 'declined' | 'done'> {
  const repaired = new Set(repairs.map(({ object }) => identityOf(object)));
  const plan: ReleasePlan = { release: NO_RELEASE, revisions: [], steps: repairs, obstacles: [], warnings: [] };
  const judged = await judge(context.snapshot, plan, {
    command: 'health',
    flags: [],
    picks: (object) => repaired.has(identityOfRef(object)),
  });
  const job: Job<ReleasePlan, void> = {
    asks: { when: 'always', question: () => 'Make them?' },
    async carryOut(_, writer) {
      for (const repair of repairs) {
        const error = await orUserError(writer.run([repair]));
        const cause = hasStatus(error, 409) ? 'it changed since it was checked; run again' : error?.message;
        if (cause) throw new UserError(`cannot ${repair.description}: ${cause}`, { cause: error });
      }
    },
  };
  const { state, error } = await new Runner(context, options).runOne(job, judged);
  if (state === 'refused' || state === 'failed') throw error ?? new RefusedError(judged);
  return state;
}

/** Checks again, and gives a repaired Tiller time to mount its Secret and to get endpoints. */
export async function checkUntilSettled(scope: HealthScope, repairs: Repair[], timeoutMs: number): Promise<Health> {
  const { cluster, log } = scope.snapshot;
  let health: Health | undefined;
  const tillerNamespaces = repairs.map(({ object }) => object.metadata.namespace);
  const gotSecret = (namespace: string) =>
    repairs.some(({ object }) => object.kind === 'Secret' && object.metadata.namespace === namespace);
  for await (const _ of polls(timeoutMs, cluster.signal, every(POLL_MS))) {
    const isFirst = !health;
    health = await new HealthCheck({ ...scope, snapshot: scope.snapshot.renewed() }).run();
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
