// The drift check for monitoring: metrics once, or a watch that can serve them.
import type { AddressInfo } from 'node:net';
import type { DiffResult } from '../compare/result.ts';
import { formatDuration } from '../core/duration.ts';
import { silentLog } from '../core/log.ts';
import { someOf } from '../core/text.ts';
import { checkFleet, type FleetCheck, fleetResult } from './drift.ts';
import { asMetrics } from './metrics.ts';
import { type ListenAddress, serveMetrics } from './metrics-server.ts';
import { countsOfVisit } from './release-state.ts';
import { Watch, type WatchRequest } from './watch.ts';

/** A cluster that cannot be read still gets its metrics, or the last good file would go on saying that all is well. */
export async function measureDrift(check: FleetCheck): Promise<{ metrics: string; result: DiffResult }> {
  const visits = await checkFleet(check);
  const metrics = await asMetrics(visits.map((visit) => countsOfVisit(visit, check.policy)));
  return { metrics, result: fleetResult(visits, check.policy) };
}

export async function watchDrift(request: WatchRequest, address?: ListenAddress): Promise<void> {
  const { log, fleet, everyMs } = request;
  // Left alone, V8 keeps enlarging its young heap for the rounds' short-lived objects, which doubles the memory.
  (await import('node:v8')).setFlagsFromString('--optimize-for-size');
  // The check's warnings are dropped, because a watch would repeat them every round.
  const watch = new Watch({ ...request, log: { ...silentLog, debug: (message) => log.debug(message) } });
  if (address) {
    const server = await serveMetrics(address, () => watch.counts);
    const { address: host, port, family } = server.address() as AddressInfo;
    log.info(`Serving http://${family === 'IPv6' ? `[${host}]` : host}:${port}/metrics`);
  }
  log.info(`Checking ${someOf(fleet.contexts)} every ${formatDuration(everyMs)}`);
  await watch.run();
}
