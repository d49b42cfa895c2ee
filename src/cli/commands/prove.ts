import { type Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import { flag } from '../../helm/chart.ts';
import {
  earlierChartOf,
  PROVIDERS,
  type ProofEnvironment,
  type ProofRequest,
  type ProviderRequest,
  releaseNameFor,
} from '../../prove/request.ts';
import { serialized } from '../../report/data.ts';
import { addChartFlags, type ChartFlags, chartOf } from '../flags/chart.ts';
import { duration, outputOption, positiveInteger } from '../flags/common.ts';
import {
  type AllowanceFlags,
  addAllowanceFlags,
  addPolicyFlags,
  allowancesOf,
  type PolicyFlags,
  policyOf,
} from '../flags/comparison.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';
import { RECEIPT_FORMATS } from './receipt.ts';

interface ProveFlags
  extends ChartFlags,
    PolicyFlags,
    AllowanceFlags,
    Omit<ProviderRequest, 'name' | 'keep' | 'timeoutMs'> {
  output: (typeof RECEIPT_FORMATS)[number];
  release?: string;
  receipt?: string;
  dryRun?: boolean;
  manifests?: string;
  renderCommand?: string;
  otherHelm?: string;
  provider?: ProviderRequest['name'];
  keep?: boolean;
  prerequisites?: string;
  upgradeFrom?: string;
  afterInstall?: string;
  timeout: number;
  stableFor: number;
}

export function addProveCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('prove')
    .summary('install a chart two ways on two clusters, compare, and write a receipt')
    .description(
      'Install a chart with Helm on one cluster and from plain manifests on another, and compare the objects and how they run. The verdict is pass (exit 0), watch or blocked (exit 1).',
    )
    .argument('<chart>', 'a folder, an archive, a repository chart or an OCI reference')
    .option('--release <name>', "the release's name (default: the chart's)")
    .option('--receipt <file>', 'write the evidence to this file, also if the run fails')
    .addOption(outputOption(RECEIPT_FORMATS))
    .option('--dry-run', 'print the plan, and install nothing')
    .optionsGroup("The second leg (default: the chart's own render):")
    .option('--manifests <path>', 'apply these manifests: a file, a folder, or -')
    .option('--render-command <command>', 'apply what this shell command prints, or writes to --manifests')
    .option('--other-helm <path>', 'install with this Helm instead')
    .optionsGroup('Clusters:')
    .addOption(
      new Option('--provider <name>', 'where they come from (default: kind where it works, else local)').choices(
        PROVIDERS,
      ),
    )
    .option('--nodes <count>', 'kind: the nodes that take pods (default: 1)', positiveInteger)
    .option('--node-image <image>', 'kind: the node image')
    .option('--helm-context <name>', "contexts: the first leg's cluster")
    .option('--installer-context <name>', "contexts: the second leg's cluster")
    .option('--keep', 'leave what was made, and say how to reach it')
    .optionsGroup('On both legs:')
    .option('--prerequisites <path>', 'apply these first: Secrets, CRDs, namespaces')
    .option('--upgrade-from <chart>', 'install this chart, or this version of the same one, first')
    .option('--after-install <command>', "run this shell command, with the leg's KUBECONFIG")
    .addOption(new Option('--timeout <duration>', 'the limit for each step').argParser(duration).default(300_000, '5m'))
    .addOption(
      new Option('--stable-for <duration>', 'how long both must stay ready, with no restart')
        .argParser(duration)
        .default(30_000, '30s'),
    )
    .optionsGroup('Comparing:');
  addChartFlags(addAllowanceFlags(addPolicyFlags(command)), { upgrades: false })
    .addHelpText(
      'after',
      invocation.examples(
        ['prove ./web -f values.yaml --receipt receipt.yaml', 'Does the chart need Helm to install it?'],
        ["prove ./web --render-command 'kustomize build deploy'", 'Is this kustomization the same as the chart?'],
        ['prove ./web --other-helm ~/bin/helm4', 'Will Helm 4 install the same thing?'],
        ['prove ./web --helm-context test-a --installer-context test-b', 'Use two clusters of your own'],
      ),
    )
    .action((reference: string, flags: ProveFlags) => (flags.dryRun ? runDry : runProve)(invocation, reference, flags));
  showFirst(command, '--values', '--set', '--version', '--receipt', '--output', '--dry-run');
}

async function runProve(invocation: Invocation, reference: string, flags: ProveFlags): Promise<void> {
  const { terminal, masker, colour } = invocation;
  const { prove } = await import('../../prove/prove.ts');
  const { isIncomplete } = await import('../../prove/receipt/verdict.ts');
  const { printProof } = await import('../../report/proof.ts');
  const { receipt, error } = await prove({
    ...environmentOf(invocation),
    reference,
    masker,
    request: () => requestOf(invocation, reference, flags),
    receiptFile: flags.receipt,
    serialize: (sealed) => serialized(sealed, 'yaml'),
  });
  if (invocation.signal.aborted) return;
  await printProof(terminal, { receipt, error }, { output: flags.output, showExpected: flags.showExpected, colour });
  const { spec } = receipt;
  if (error) throw error;
  if (spec.cleanup.result === 'failed')
    throw new UserError('not all that the proof made could be removed; the report says what is left');
  if (isIncomplete(spec)) invocation.finish(2);
  else invocation.finish(spec.result === 'pass' ? 0 : 1);
}

async function runDry(invocation: Invocation, reference: string, flags: ProveFlags): Promise<void> {
  const { planProof } = await import('../../prove/plan.ts');
  const { printProofSteps } = await import('../../report/proof.ts');
  const steps = await planProof(await requestOf(invocation, reference, flags), environmentOf(invocation));
  await printProofSteps(invocation.terminal, steps, flags.output);
}

function environmentOf(invocation: Invocation): ProofEnvironment {
  const { requestTimeoutMs } = invocation.connectionOptions;
  return {
    log: invocation.terminal,
    signal: invocation.signal,
    connect: (options) => invocation.connect({ requestTimeoutMs, ...options }),
  };
}

async function requestOf(invocation: Invocation, reference: string, flags: ProveFlags): Promise<ProofRequest> {
  const { manifests, renderCommand, otherHelm, prerequisites, afterInstall } = flags;
  checkFlags(flags);
  const { namespace, kubeconfig, context, server, token } = invocation.connectionOptions;
  if (context ?? server ?? token)
    invocation.terminal.warn(
      'a proof has clusters of its own, and takes no context, server or token from the connection flags',
    );
  const chart = await chartOf(invocation, reference, flags);
  return {
    release: { name: flags.release ?? releaseNameFor(reference), namespace: namespace || 'default' },
    chart,
    earlierChart: flags.upgradeFrom === undefined ? undefined : earlierChartOf(chart, flags.upgradeFrom),
    provider: { ...flags, name: flags.provider, kubeconfig, keep: flags.keep === true, timeoutMs: flags.timeout },
    manifests,
    renderCommand,
    otherHelm,
    prerequisites,
    afterInstall,
    timeoutMs: flags.timeout,
    stableForMs: flags.stableFor,
    policy: await policyOf(invocation, flags),
    allowances: await allowancesOf(flags),
    flags: [
      ...flag('ignore', flags.ignore),
      ...flag('ignore-file', flags.ignoreFile),
      ...flag('trust-manager', flags.trustManager),
      ...flag('allow-extra', flags.allowExtra),
      ...flag('allow-missing', flags.allowMissing),
      ...flag('strict', flags.strict),
      ...flag('no-hooks', chart.noHooks),
      ...flag('skip-crds', chart.skipCrds),
    ],
  };
}

function checkFlags(flags: ProveFlags): void {
  const { manifests, renderCommand, otherHelm, prerequisites, afterInstall, upgradeFrom, values = [], timeout } = flags;
  const named = {
    manifests,
    'render-command': renderCommand,
    'other-helm': otherHelm,
    prerequisites,
    'after-install': afterInstall,
    'upgrade-from': upgradeFrom,
  };
  // An unset variable in a pipeline must not quietly turn this into another proof.
  const [empty] = Object.entries(named).find(([, value]) => value?.trim() === '') ?? [];
  if (empty) throw new UserError(`--${empty} is empty`);
  if (otherHelm && (manifests ?? renderCommand)) {
    throw new UserError(
      `--other-helm does not go with --${manifests ? 'manifests' : 'render-command'}; leave out one of them`,
    );
  }
  if ([manifests, prerequisites, ...values].filter((path) => path === '-').length > 1)
    throw new UserError('only one input can come from standard input');
  if (timeout <= 0) throw new UserError('--timeout must be more than 0');
}
