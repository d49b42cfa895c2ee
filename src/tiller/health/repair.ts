import { setTimeout as sleep } from 'node:timers/promises';
import { hasStatus } from '../../cluster/api-error.ts';
import { interrupted } from '../../core/cleanup.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { type Health, HealthCheck } from './check.ts';
import { type Checkup, nameOf, type Repair } from './finding.ts';

const POLL_MS = 1000;

/** Two Tillers can lack the same Secret. */
export function plannedRepairs({ findings }: Health): Repair[] {
  const repairs = findings.flatMap(({ repair }) => repair ?? []);
  return [...new Map(repairs.map((repair) => [nameOf(repair.object), repair])).values()];
}

/** Does exactly what was shown: an object that changed since it was read is left alone. */
export async function applyRepair(
  { cluster }: Checkup,
  { action, resource, object, description }: Repair,
): Promise<void> {
  try {
    if (action === 'delete') await cluster.delete(resource, object, { ifUnchanged: true });
    else await cluster[action](resource, object);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const cause = hasStatus(error, 409) ? 'it changed since it was checked; run again' : error.message;
    throw new UserError(`cannot ${description}: ${cause}`, { cause: error });
  }
}

/** Checks again, and gives a repaired Tiller time to mount its Secret and to get endpoints. */
export async function checkUntilSettled(
  checkup: Checkup,
  repairs: Repair[],
  timeoutMs: number,
  log: Log,
): Promise<Health> {
  const deadline = Date.now() + timeoutMs;
  const tillerNamespaces = repairs.map(({ object }) => object.metadata.namespace);
  const gotSecret = (namespace: string) =>
    repairs.some(({ object }) => object.kind === 'Secret' && object.metadata.namespace === namespace);
  for (let announced = false; ; announced = true) {
    const health = await new HealthCheck(checkup).run();
    const lacksEndpoints = (namespace: string) =>
      health.findings.some(
        ({ id, object }) => id === 'tiller-service-no-endpoints' && object.endsWith(`(${namespace})`),
      );
    const isSettling = health.tillers.some(
      ({ namespace, pod }) =>
        tillerNamespaces.includes(namespace) &&
        (pod === 'starting' ? gotSecret(namespace) : pod === 'ready' && lacksEndpoints(namespace)),
    );
    if (!isSettling || Date.now() + POLL_MS > deadline) return health;
    if (!announced) log.info('Waiting for Tiller to be ready');
    await sleep(POLL_MS, undefined, { signal: interrupted });
  }
}
