import { type Command, InvalidArgumentError } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { Health, HealthScope } from '../../health/model.ts';
import type { HealthRun } from '../../health/repair.ts';
import { DATA_FORMATS, type DataFormat } from '../../report/data.ts';
import type { TlsFlags } from '../../tiller/health/tls-files.ts';
import { outputOption, tillerNamespaceOption } from '../flags/common.ts';
import { addContextFlags, type ContextFlags, fleetOf, isFleet } from '../flags/contexts.ts';
import { addNarrowingFlags, type NarrowingFlags, narrowingOf, noReleaseMatches } from '../flags/narrowing.ts';
import { addRunFlags, type RunFlags, refuseNamespaceWithAll, runOptionsOf, userOf } from '../flags/run.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';

interface HealthFlags extends TlsFlags, NarrowingFlags, ContextFlags, RunFlags {
  output: DataFormat | 'prometheus';
  serverSide?: boolean;
  kubeVersion?: string;
  probe: boolean;
  fix?: boolean;
  allowUnauthenticated?: boolean;
}

const DEFAULT_TIMEOUT_MS = 30_000;
const EXIT_CODES = { healthy: 0, unhealthy: 1, incomplete: 2 } as const;

/** `1.35`, `v1.35.2` or `1.35.2-eks-1a2b`, as its numbers alone. */
function kubernetesVersion(text: string): string {
  const [, minor, patch] = /^v?1\.(\d{1,3})(?:\.(\d{1,4})(?:[-+][\w.+-]+)?)?$/.exec(text) ?? [];
  if (!minor) throw new InvalidArgumentError('It must be a version of Kubernetes, such as 1.35 or 1.35.2.');
  return `1.${Number(minor)}${patch ? `.${Number(patch)}` : ''}`;
}

export function addHealthCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('health')
    .alias('doctor')
    .summary('say whether the next deploy of each release will work, and repair with --fix')
    .description(
      'Check the records, workloads and field owners of every release of Helm 2, 3 and 4, and any Tiller, in the whole cluster unless flags narrow it. It needs no chart. Each fault gets an id, its cause and its remedy.',
    )
    .option('--server-side', 'ask only which releases would fail under helm upgrade --server-side=true')
    .option('--kube-version <version>', 'ask only which releases would break on this Kubernetes', kubernetesVersion)
    .addOption(tillerNamespaceOption('expect a Tiller in this namespace, and look for no other'))
    .option('-A, --all-namespaces', 'check the releases of every namespace, whatever other flags narrow')
    .addOption(outputOption([...DATA_FORMATS, 'prometheus']));
  addContextFlags(addNarrowingFlags(command))
    .optionsGroup('Calling Tiller:')
    .option('--no-probe', 'do not call Tiller through a port-forward')
    .option('--tls', 'use TLS')
    .option('--tls-verify', "use TLS, and verify Tiller's certificate")
    .option('--tls-ca-cert <file>', 'the CA, for --tls-verify and for the Secret that --fix makes')
    .option('--tls-cert <file>', 'the client certificate (default: $HELM_HOME/cert.pem)')
    .option('--tls-key <file>', 'its key (default: $HELM_HOME/key.pem)')
    .option('--tls-hostname <name>', "the name to expect in Tiller's certificate (default: 127.0.0.1)")
    .optionsGroup('Repairing:')
    .option('--fix', 'show the safe repairs, ask, and make them');
  addRunFlags(command, "a release's lock, and for a repaired Tiller to be ready", '30s')
    .option('--allow-unauthenticated', 'accept a Tiller that does not verify its clients, and give it a Service')
    .option('--tiller-tls-cert <file>', "Tiller's certificate, for a missing Secret")
    .option('--tiller-tls-key <file>', 'its key')
    .addHelpText(
      'after',
      invocation.examples(
        ['health', 'Which releases need attention?'],
        ['health --server-side', "Which would fail under Helm 4's server-side apply?"],
        ['health --kube-version 1.37', 'Which would break on that Kubernetes?'],
        ['health --tiller-namespace tiller --tls', 'Check one Tiller that uses TLS'],
        [
          'health --fix --tiller-tls-cert tiller.crt --tiller-tls-key tiller.key --tls-ca-cert ca.crt',
          'Make the safe repairs, a missing tiller-secret included',
        ],
      ),
    )
    .action((flags: HealthFlags) => runHealth(invocation, flags));
  showFirst(command, '--all-namespaces', '--output', '--server-side', '--kube-version', '--fix');
}

async function runHealth(invocation: Invocation, flags: HealthFlags): Promise<void> {
  const { terminal, masker, colour } = invocation;
  const { output } = flags;
  const settings = await settingsOf(invocation, flags);
  if (flags.fix) refuseNamespaceWithAll(invocation, flags, 'leave out -A');
  // For metrics, one cluster is a fleet too, so that it gets them even when it cannot be read.
  if (isFleet(flags) || output === 'prometheus') return runInFleet(invocation, settings, flags);
  const { healthReporter } = await import('../../report/health-run.ts');
  const snapshot = invocation.snapshot();
  const scope = { snapshot, helm: await invocation.helm(snapshot.cluster), ...settings };
  const { connection } = snapshot.cluster;
  const report = healthReporter(terminal, connection.context, { ...flags, output, colour, masker });
  let run: HealthRun;
  if (flags.fix) {
    const { checkAndRepair } = await import('../../health/repair.ts');
    const context = { ...report, user: userOf(invocation, connection, flags) };
    run = await checkAndRepair(scope, context, runOptionsOf(flags, DEFAULT_TIMEOUT_MS));
  } else {
    const { HealthCheck } = await import('../../health/check.ts');
    run = { health: await new HealthCheck(scope).run() };
  }
  const shown = await report.printOutcome(run);
  noteIdleSelector(invocation, [run.health], flags);
  if (run.failures?.length) throw new UserError(run.failures.join('\n'));
  if (run.isDeclined && !terminal.canAsk) invocation.finish(2);
  else finishHealth(invocation, shown, flags);
}

async function runInFleet(invocation: Invocation, settings: Omit<HealthScope, 'snapshot'>, flags: HealthFlags) {
  const { terminal, masker, colour } = invocation;
  if (flags.fix && flags.output === 'prometheus')
    throw new UserError('--fix does not go with -o prometheus; leave out one of them');
  if (flags.fix)
    throw new UserError('--fix writes, and so works on one context at a time; leave out --fix, or name one context');
  const { healthOfFleet } = await import('../../fleet/health.ts');
  const { printFleetHealth } = await import('../../report/health-run.ts');
  const visits = await healthOfFleet(fleetOf(invocation, flags), settings, masker, terminal);
  const shown = await printFleetHealth(terminal, visits, { ...flags, colour, masker });
  noteIdleSelector(
    invocation,
    visits.map((visit) => visit.found?.health),
    flags,
  );
  finishHealth(invocation, shown, flags);
}

/** A check is `undefined` where its cluster could not be read. */
function noteIdleSelector({ terminal }: Invocation, checks: (Health | undefined)[], { selector }: HealthFlags): void {
  if (selector && checks.every((health) => health?.releasesChecked === 0 && health.errors.length === 0))
    terminal.info(noReleaseMatches(selector));
}

async function settingsOf(invocation: Invocation, flags: HealthFlags): Promise<Omit<HealthScope, 'snapshot'>> {
  const { tillerNamespace, allNamespaces, probe, allowUnauthenticated, serverSide, kubeVersion } = flags;
  const { readClientTls, readServerTls } = await import('../../tiller/health/tls-files.ts');
  return {
    clientTls: readClientTls(flags, invocation.masker),
    serverTls: readServerTls(flags, invocation.masker),
    namespace: allNamespaces ? undefined : invocation.chosenNamespace,
    tillerNamespace,
    allNamespaces,
    probe,
    allowUnauthenticated,
    serverSide,
    kubeVersion,
    ...narrowingOf(flags),
  };
}

function finishHealth(
  invocation: Invocation,
  { result, errors }: Pick<Health, 'result' | 'errors'>,
  { output }: HealthFlags,
) {
  // A pipeline that stores the report still needs to see why the command failed.
  if (result === 'incomplete' && (output !== 'text' || !invocation.terminal.isTerminal))
    invocation.terminal.info(`error: not everything could be checked: ${errors[0]}`);
  invocation.finish(EXIT_CODES[result]);
}
