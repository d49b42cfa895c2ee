// The drift check for monitoring: metrics once, or a watch.

import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { formatDuration } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { silentLog } from '../../core/log.ts';
import { someOf } from '../../core/text.ts';
import { textFileReader } from '../../core/text-file.ts';
import { checkFleet, fleetResult } from '../../fleet/drift.ts';
import { asMetrics } from '../../fleet/metrics.ts';
import { parseListenAddress, serveMetrics } from '../../fleet/metrics-server.ts';
import { countsOfVisit } from '../../fleet/sightings.ts';
import { Watch } from '../../fleet/watch.ts';
import { untrustedRuleNotes } from '../../report/rules.ts';
import { eventAsJson, eventAsText } from '../../report/watch.ts';
import { finishComparison, policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { DiffRequest } from './diff-modes.ts';
import { fleetCheckOf } from './diff-modes.ts';

const DEFAULT_EVERY_MS = 60_000;
const LONGEST_EVERY_MS = 24 * 3_600_000;

/** A cluster that cannot be read still gets its metrics, or the last good file would go on saying that all is well. */
export async function printMetrics(request: DiffRequest): Promise<void> {
  const { invocation, policy } = request;
  const visits = await checkFleet(fleetCheckOf(request));
  invocation.terminal.print(await asMetrics(visits.map((visit) => countsOfVisit(visit, policy))));
  finishComparison(invocation, fleetResult(visits, policy), request.flags);
}

export async function watchDrift(request: Omit<DiffRequest, 'policy'>): Promise<void> {
  const { invocation, flags } = request;
  const { terminal } = invocation;
  const { output, every: everyMs = DEFAULT_EVERY_MS } = flags;
  if (output !== 'text' && output !== 'json')
    throw new UserError(`--watch prints text or json, not ${output}; for metrics, add --listen`);
  if (everyMs <= 0 || everyMs > LONGEST_EVERY_MS) throw new UserError('--every must be more than 0, and at most 24h');
  const address = flags.listen === undefined ? undefined : parseListenAddress(flags.listen);
  const onNotice = (message: string) => terminal.info(`${new Date().toISOString()}  ${message}`);
  const currentPolicy = policyReader(request, onNotice);
  const check = fleetCheckOf({ ...request, policy: await currentPolicy() });
  const options = reportOptionsOf(invocation, flags);
  const watch = new Watch({
    ...check,
    // What one check would say once, a watch would say every round.
    log: { ...silentLog, debug: (message) => terminal.debug(message) },
    everyMs,
    signal: invocation.signal,
    onEvent: (event) => terminal.print(output === 'json' ? eventAsJson(event) : eventAsText(event, options)),
    onNotice,
    currentPolicy,
  });
  if (address) {
    const server = await serveMetrics(address, () => watch.counts);
    const { address: host, port, family } = server.address() as AddressInfo;
    terminal.info(`Serving http://${family === 'IPv6' ? `[${host}]` : host}:${port}/metrics`);
  }
  terminal.info(`Checking ${someOf(check.fleet.contexts)} every ${formatDuration(everyMs)}`);
  // When the reader has gone, as after `| head`, nobody is left to tell.
  await Promise.race([watch.run(), once(process.stdout, 'error')]);
}

/** Each call reads the ignore files again. A rule that is not obeyed is named once. */
function policyReader({ invocation, flags }: Omit<DiffRequest, 'policy'>, onNotice: (message: string) => void) {
  const read = textFileReader();
  let told: string[] = [];
  return async () => {
    const policy = await policyOf(invocation, flags, read);
    const notes = untrustedRuleNotes(policy);
    for (const note of notes.filter((each) => !told.includes(each))) onNotice(note);
    told = notes;
    return policy;
  };
}
