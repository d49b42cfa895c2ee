import { resolveConnection } from '../../cluster/connection.ts';
import { UserError } from '../../core/errors.ts';
import { plural } from '../../core/text.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData } from '../../report/data.ts';
import { healthAsText, presentHealth } from '../../report/health.ts';
import { type Health, HealthCheck } from '../../tiller/health/check.ts';
import type { HealthScope } from '../../tiller/health/finding.ts';
import { applyRepairs, checkUntilSettled, plannedRepairs } from '../../tiller/health/repair.ts';
import type { TlsFlags } from '../../tiller/health/tls-files.ts';
import { readClientTls, readServerTls } from '../../tiller/health/tls-files.ts';
import type { Invocation } from '../invocation.ts';

export interface HealthFlags extends TlsFlags {
  allNamespaces?: boolean;
  tillerNamespace?: string;
  output: DataFormat;
  probe: boolean;
  fix?: boolean;
  yes?: boolean;
  dryRun?: boolean;
  allowUnauthenticated?: boolean;
  timeout: number;
}

export async function checkHealth(invocation: Invocation, flags: HealthFlags): Promise<void> {
  const { terminal, masker } = invocation;
  const { tillerNamespace, allNamespaces, probe, allowUnauthenticated, output } = flags;
  const tls = { clientTls: readClientTls(flags, masker), serverTls: readServerTls(flags, masker) };
  const namespace = allNamespaces ? undefined : chosenNamespace(invocation);
  const scope: HealthScope = {
    snapshot: invocation.snapshot(),
    tillerNamespace,
    namespace,
    allNamespaces,
    probe,
    allowUnauthenticated,
    ...tls,
  };
  const printText = (health: Health) => terminal.print(healthAsText(presentHealth(health, masker), invocation.colour));

  let health = await new HealthCheck(scope).run();
  if (output === 'text') printText(health);
  const fixed = flags.fix ? await fix(invocation, flags, scope, health) : [];
  if (fixed.length > 0) {
    health = await checkUntilSettled(scope, fixed, flags.timeout);
    if (output === 'text') printText(health);
  }
  if (output !== 'text')
    terminal.print(
      await asData({ ...presentHealth(health, masker), fixed: fixed.map(({ description }) => description) }, output),
    );
  if (health.result === 'incomplete' && (output !== 'text' || !process.stdout.isTTY))
    terminal.info(`error: not everything could be checked: ${health.errors[0]}`);
  invocation.finish(({ healthy: 0, unhealthy: 1, incomplete: 2 } as const)[health.result]);
}

/** Gives the repairs that were made. */
async function fix(
  { terminal }: Invocation,
  { output, dryRun, yes, timeout }: HealthFlags,
  scope: HealthScope,
  health: Health,
) {
  const tell = (line: string) => (output === 'text' ? terminal.say(line) : terminal.info(line));
  const repairs = plannedRepairs(health);
  if (repairs.length === 0) {
    tell(
      health.result === 'healthy'
        ? 'Nothing to repair'
        : 'Nothing that --fix can safely repair as it was called; see the remedies',
    );
    return [];
  }
  tell(`\nRepairs on context "${scope.snapshot.cluster.connection.context}":`);
  for (const { description } of repairs) tell(`  ${description}`);
  if (dryRun) return [];
  if (!yes && !terminal.canAsk) throw new UserError('there is no terminal to ask on; pass --yes to make these repairs');
  if (!yes && !(await terminal.confirm('Make them?'))) return [];
  await applyRepairs(scope, repairs, timeout);
  tell(`Made ${plural(repairs.length, 'repair')}\n`);
  return repairs;
}

/** Helm always passes a namespace, so there only one other than the context's counts as a choice. */
function chosenNamespace({ connectionOptions: options, host }: Invocation): string | undefined {
  const isImplied =
    host.kind === 'helm' && options.namespace === resolveConnection({ ...options, namespace: undefined }).namespace;
  return isImplied ? undefined : options.namespace;
}
