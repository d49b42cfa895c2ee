import { UserError } from '../../core/errors.ts';
import { plural } from '../../core/text.ts';
import { visitContexts } from '../../fleet/contexts.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData } from '../../report/data.ts';
import { fleetHealthAsText, presentFleetHealth } from '../../report/fleet-health.ts';
import { healthAsText, presentHealth } from '../../report/health.ts';
import { type Health, HealthCheck } from '../../tiller/health/check.ts';
import type { HealthScope } from '../../tiller/health/finding.ts';
import { applyRepairs, checkUntilSettled, plannedRepairs } from '../../tiller/health/repair.ts';
import type { TlsFlags } from '../../tiller/health/tls-files.ts';
import { readClientTls, readServerTls } from '../../tiller/health/tls-files.ts';
import type { ContextFlags } from '../flags/contexts.ts';
import { fleetOf, isFleet } from '../flags/contexts.ts';
import type { NarrowingFlags } from '../flags/narrowing.ts';
import { narrowingOf } from '../flags/narrowing.ts';
import type { RunFlags } from '../flags/run.ts';
import { refuseNamespaceWithAll, runOptionsOf, userOf } from '../flags/run.ts';
import type { Invocation } from '../invocation.ts';

export interface HealthFlags extends TlsFlags, NarrowingFlags, ContextFlags, RunFlags {
  output: DataFormat;
  probe: boolean;
  fix?: boolean;
  allowUnauthenticated?: boolean;
}

const USUAL_TIMEOUT_MS = 30_000;

export async function checkHealth(invocation: Invocation, flags: HealthFlags): Promise<void> {
  const { terminal, masker } = invocation;
  const { tillerNamespace, allNamespaces, probe, allowUnauthenticated, output } = flags;
  const tls = { clientTls: readClientTls(flags, masker), serverTls: readServerTls(flags, masker) };
  const namespace = allNamespaces ? undefined : invocation.chosenNamespace;
  const settings = {
    tillerNamespace,
    namespace,
    allNamespaces,
    probe,
    allowUnauthenticated,
    ...narrowingOf(flags),
    ...tls,
  };
  if (flags.fix) refuseNamespaceWithAll(invocation, flags, 'leave out -A');
  if (isFleet(flags)) return checkFleetHealth(invocation, flags, settings);
  const scope: HealthScope = { snapshot: invocation.snapshot(), ...settings };
  const { context } = scope.snapshot.cluster.connection;
  const printText = (health: Health) =>
    terminal.print(healthAsText(presentHealth(health, masker), context, invocation.colour));

  let health = await new HealthCheck(scope).run();
  if (output === 'text') printText(health);
  const repairs = flags.fix ? plannedRepairs(health) : [];
  const state = flags.fix ? await fix(invocation, flags, scope, health) : undefined;
  const steps = repairs.map(({ description }) => description);
  if (state === 'done') {
    health = await checkUntilSettled(scope, repairs, runOptionsOf(flags, USUAL_TIMEOUT_MS).timeoutMs);
    if (output === 'text') printText(health);
  }
  if (output !== 'text')
    terminal.print(
      await asData(
        {
          context,
          ...presentHealth(health, masker),
          steps: flags.fix ? steps : undefined,
          fixed: state === 'done' ? steps : [],
        },
        output,
      ),
    );
  if (state === 'declined' && !terminal.canAsk) invocation.finish(2);
  else finishHealth(invocation, health, output);
}

async function checkFleetHealth(invocation: Invocation, flags: HealthFlags, settings: Omit<HealthScope, 'snapshot'>) {
  const { terminal, masker } = invocation;
  const { output } = flags;
  if (flags.fix)
    throw new UserError('--fix writes, and so works on one context at a time; leave out --fix, or name one context');
  const visits = await visitContexts(fleetOf(invocation, flags), async (cluster) => {
    const health = await new HealthCheck({ snapshot: invocation.snapshot(cluster), ...settings }).run();
    return { health, gaps: health.errors };
  });
  const health = presentFleetHealth(visits, masker);
  terminal.print(output === 'text' ? fleetHealthAsText(health, invocation.colour) : await asData(health, output));
  finishHealth(invocation, health, output);
}

function finishHealth(
  invocation: Invocation,
  { result, errors }: Pick<Health, 'result' | 'errors'>,
  output: DataFormat,
): void {
  if (result === 'incomplete' && (output !== 'text' || !process.stdout.isTTY))
    invocation.terminal.info(`error: not everything could be checked: ${errors[0]}`);
  invocation.finish(({ healthy: 0, unhealthy: 1, incomplete: 2 } as const)[result]);
}

async function fix(invocation: Invocation, flags: HealthFlags, { snapshot }: HealthScope, health: Health) {
  const { terminal } = invocation;
  const tell = (line: string) => (flags.output === 'text' ? terminal.say(line) : terminal.info(line));
  const repairs = plannedRepairs(health);
  if (repairs.length === 0) {
    tell(
      health.result === 'healthy'
        ? 'Nothing to repair'
        : 'Nothing that --fix can safely repair as it was called; see the remedies',
    );
    return undefined;
  }
  tell(`\nRepairs on context "${snapshot.cluster.connection.context}":`);
  for (const { description } of repairs) tell(`  ${description}`);
  const user = userOf(invocation, snapshot.cluster.connection, flags);
  const state = await applyRepairs({ snapshot, user }, repairs, runOptionsOf(flags, USUAL_TIMEOUT_MS));
  if (state === 'done') tell(`Made ${plural(repairs.length, 'repair')}\n`);
  return state;
}
