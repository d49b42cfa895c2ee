import { type Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { Receipt } from '../../prove/receipt/schema.ts';
import { PROVIDERS, type ProofEnvironment } from '../../prove/request.ts';
import { asData, serialized } from '../../report/data.ts';
import { addChartFlags } from '../flags/chart.ts';
import { duration, outputOption, positiveInteger } from '../flags/common.ts';
import { addAllowanceFlags, addPolicyFlags } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import type { ProveFlags } from './prove-request.ts';
import { printReceipt, RECEIPT_FORMATS } from './receipt.ts';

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
    .action((reference: string, flags: ProveFlags) =>
      (flags.dryRun ? printPlan : runProof)(invocation, reference, flags),
    );
}

function environmentOf(invocation: Invocation): ProofEnvironment {
  const { requestTimeoutMs } = invocation.connectionOptions;
  return {
    log: invocation.terminal,
    signal: invocation.signal,
    connect: (options) => invocation.connect({ requestTimeoutMs, ...options }),
  };
}

async function printPlan(invocation: Invocation, reference: string, flags: ProveFlags): Promise<void> {
  const [{ planProof }, { requestOf }] = await Promise.all([
    import('../../prove/plan.ts'),
    import('./prove-request.ts'),
  ]);
  const steps = await planProof(await requestOf(invocation, reference, flags), environmentOf(invocation));
  const { terminal } = invocation;
  if (flags.output === 'json' || flags.output === 'yaml')
    terminal.print(await asData<'prove-dry-run'>({ steps }, flags.output));
  else for (const [index, step] of steps.entries()) terminal.say(`${index + 1}. ${step}`);
}

async function runProof(invocation: Invocation, reference: string, flags: ProveFlags): Promise<void> {
  const [{ prove }, { receiptWriter }, { isIncomplete }, { viewOf }, { requestOf }] = await Promise.all([
    import('../../prove/prove.ts'),
    import('../../prove/receipt/write.ts'),
    import('../../prove/receipt/verdict.ts'),
    import('../../report/receipt-view.ts'),
    import('./prove-request.ts'),
  ]);
  const { terminal, masker } = invocation;
  const write = flags.receipt === undefined ? undefined : receiptWriter(flags.receipt);
  const store = async (receipt: Receipt) => {
    if (!write) return;
    write(await serialized(receipt, 'yaml'));
    terminal.info(`-> wrote ${flags.receipt}`);
  };
  const request = () => requestOf(invocation, reference, flags);
  const { receipt, error } = await prove({ ...environmentOf(invocation), reference, masker, request, store });
  if (invocation.signal.aborted) return;
  const { spec } = receipt;
  const hasMoreThanAnError = !error || flags.output !== 'text' || spec.cleanup.result !== 'done';
  if (hasMoreThanAnError) await printReceipt(invocation, receipt, viewOf(receipt), flags);
  if (error) throw error;
  if (spec.cleanup.result === 'failed')
    throw new UserError('not all that the proof made could be removed; the report says what is left');
  invocation.finish(isIncomplete(spec) ? 2 : spec.result === 'pass' ? 0 : 1);
}
