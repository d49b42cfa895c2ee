import type { Log } from '../core/log.ts';
import { HealthCheck } from '../health/check.ts';
import type { Health, HealthScope } from '../health/model.ts';
import { Helm, helmProgram } from '../helm/helm.ts';
import { Snapshot } from '../release/snapshot.ts';
import type { Masker } from '../secrets/masker.ts';
import { type Fleet, type Visit, visitContexts } from './contexts.ts';

/** `health` in several contexts. */
export function healthOfFleet(
  fleet: Fleet,
  settings: Omit<HealthScope, 'snapshot'>,
  masker: Masker,
  log: Log,
): Promise<Visit<{ health: Health }>[]> {
  return visitContexts(fleet, async (cluster) => {
    const helm = new Helm(helmProgram(), cluster, masker, log);
    const health = await new HealthCheck({ snapshot: new Snapshot(cluster, masker, log), helm, ...settings }).run();
    return { health, gaps: health.errors };
  });
}
