import { UserError } from '../../core/errors.ts';
import { plural } from '../../core/text.ts';
import { visitContexts } from '../../fleet/contexts.ts';
import { HealthCheck } from '../../health/check.ts';
import type { Health, HealthScope, Repair } from '../../health/model.ts';
import { applyRepairs, checkUntilSettled, plannedRepairs } from '../../health/repair.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData } from '../../report/data.ts';
import { fleetHealthAsText, presentFleetHealth } from '../../report/fleet-health.ts';
import { healthAsText, presentHealth } from '../../report/health.ts';
import type { Masker } from '../../secrets/masker.ts';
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
  output: DataFormat | 'prometheus';
  serverSide?: boolean;
  kubeVersion?: string;
  probe: boolean;
  fix?: boolean;
  allowUnauthenticated?: boolean;
}

const USUAL_TIMEOUT_MS = 30_000;

export async function checkHealth(invocation: Invocation, flags: HealthFlags): Promise<void> {
  const { terminal, masker } = invocation;
  const { tillerNamespace, allNamespaces, probe, allowUnauthenticated, serverSide, kubeVersion, output } = flags;
  const tls = { clientTls: readClientTls(flags, masker), serverTls: readServerTls(flags, masker) };
  const namespace = allNamespaces ? undefined : invocation.chosenNamespace;
  const settings = {
    tillerNamespace,
    namespace,
    allNamespaces,
    probe,
    allowUnauthenticated,
    serverSide,
    kubeVersion,
    ...narrowingOf(flags),
    ...tls,
  };
  if (flags.fix) refuseNamespaceWithAll(invocation, flags, 'leave out -A');
  // A cluster that cannot be read still gets its metrics, as one of a fleet does.
  if (isFleet(flags) || output === 'prometheus') return checkFleetHealth(invocation, flags, settings);
  const scope: HealthScope = { snapshot: invocation.snapshot(), ...settings };
  const { context } = scope.snapshot.cluster.connection;
  const printText = (health: Health) =>
    terminal.print(healthAsText(presentHealth(health, masker), context, { ...flags, colour: invocation.colour }));

  let health = await new HealthCheck(scope).run();
  if (output === 'text') printText(health);
  const steps = flags.fix ? describe(plannedRepairs(health), masker) : undefined;
  const { made = [], isDeclined, failures = [] } = (flags.fix && (await fix(invocation, flags, scope, health))) || {};
  if (made.length > 0) {
    health = await checkUntilSettled(scope, made, runOptionsOf(flags, USUAL_TIMEOUT_MS).timeoutMs);
    if (output === 'text') printText(health);
  }
  const shown = presentHealth(health, masker);
  if (output !== 'text')
    terminal.print(await asData<'health'>({ context, ...shown, steps, fixed: describe(made, masker) }, output));
  if (failures.length > 0) throw new UserError(failures.join('\n'));
  if (isDeclined && !terminal.canAsk) invocation.finish(2);
  else finishHealth(invocation, shown, output);
}

const describe = (repairs: Repair[], masker: Masker) =>
  repairs.map(({ step }) => masker.knownSecrets(step.description));

async function checkFleetHealth(invocation: Invocation, flags: HealthFlags, settings: Omit<HealthScope, 'snapshot'>) {
  const { terminal, masker, colour } = invocation;
  const { output } = flags;
  if (flags.fix && output === 'prometheus')
    throw new UserError('--fix does not go with -o prometheus; leave out one of them');
  if (flags.fix)
    throw new UserError('--fix writes, and so works on one context at a time; leave out --fix, or name one context');
  const visits = await visitContexts(fleetOf(invocation, flags), async (cluster) => {
    const health = await new HealthCheck({ snapshot: invocation.snapshot(cluster), ...settings }).run();
    return { health, gaps: health.errors };
  });
  const health = presentFleetHealth(visits, masker);
  if (output === 'text') terminal.print(fleetHealthAsText(health, { ...flags, colour }));
  else if (output !== 'prometheus') terminal.print(await asData<'health-contexts'>(health, output));
  else terminal.print(await (await import('../../report/health-metrics.ts')).healthAsMetrics(health));
  finishHealth(invocation, health, output);
}

function finishHealth(
  invocation: Invocation,
  { result, errors }: Pick<Health, 'result' | 'errors'>,
  output: HealthFlags['output'],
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
  for (const description of describe(repairs, snapshot.masker)) tell(`  ${description}`);
  const user = userOf(invocation, snapshot.cluster.connection, flags);
  const outcome = await applyRepairs({ snapshot, user }, repairs, runOptionsOf(flags, USUAL_TIMEOUT_MS));
  if (outcome.made.length > 0) tell(`Made ${plural(outcome.made.length, 'repair')}\n`);
  return outcome;
}
