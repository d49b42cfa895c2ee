import { type Command, Option } from 'commander';
import type { DeleteOptions, OptIn } from '../../delete/model.ts';
import type { DeletedRelease, DeleteResult } from '../../delete/result.ts';
import type { DataFormat } from '../../report/data.ts';
import { DATA_FORMATS } from '../../report/data.ts';
import { collect, outputOption, tillerNamespaceOption } from '../flags/common.ts';
import type { RunFlags } from '../flags/run.ts';
import { addRunFlags, backupOption, runOptionsOf, userOf } from '../flags/run.ts';
import { showFirst } from '../help.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

const DEFAULT_FINALIZER_GRACE_MS = 15_000;
const OPT_INS: Record<OptIn, string> = {
  kept: 'objects with a helm.sh/resource-policy',
  claims: "the claims of the release's StatefulSets",
  hooks: 'the objects that hooks made',
  crds: "the CRDs of the chart's crds/ folder",
  unmarked: "listed objects that cannot be shown to be the release's",
};
const EXIT_CODES: Record<DeleteResult['result'], ExitCode> = {
  deleted: 0,
  absent: 0,
  planned: 0,
  unreachable: 0,
  unfinished: 1,
  refused: 2,
  failed: 2,
};

interface DeleteFlags extends RunFlags, Partial<Record<`delete${Capitalize<OptIn>}`, boolean>> {
  hooks: boolean;
  keepHistory?: boolean;
  forceFinalizers?: boolean;
  allowDataLoss?: boolean;
  ignoreUnreadable?: boolean;
  ignoreUnreachable?: boolean;
  sweep?: string[];
  tillerNamespace?: string;
  output: DataFormat;
}

export function addDeleteCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('delete')
    .alias('uninstall')
    .summary('delete releases in order, and resume where a delete stopped')
    .description(
      "Delete releases of Helm 2, 3 or 4: custom resources first, the records last, and nothing that is not the release's own. Needs no helm, and is safe to run again.",
    )
    .argument('<release...>', 'the releases to delete');
  addRunFlags(command, 'each wait: a hook, a finalizer, the lock')
    .addOption(backupOption())
    .option('--no-hooks', 'do not run the delete hooks')
    .option('--keep-history', 'keep the records, marked as uninstalled')
    .addOption(new Option('--purge', 'remove the records, which is the default').conflicts('keepHistory'))
    .option('--force-finalizers', 'strip the finalizers that outlast --timeout (or 15s, if that is 0 or not given)')
    .option('--allow-data-loss', "go on though data goes that is not the release's alone")
    .option('--ignore-unreadable', 'delete records that cannot be read, and leave their objects')
    .option('--ignore-unreachable', 'exit with 0 if the API server does not answer')
    .addOption(tillerNamespaceOption())
    .addOption(outputOption(DATA_FORMATS))
    // Helm's own flags for what this command always does.
    .addOption(new Option('--wait').hideHelp())
    .addOption(new Option('--ignore-not-found').hideHelp())
    .optionsGroup('Also delete:');
  for (const [word, what] of Object.entries(OPT_INS)) command.option(`--delete-${word}`, what);
  command
    .option('--sweep <kind:selector>', 'objects of that kind with those labels (repeatable)', collect)
    .addHelpText(
      'after',
      invocation.examples(
        ['delete web -n shop --dry-run', 'What would go, in which order, and what would stay?'],
        ['delete db --delete-claims', 'A database, with its data'],
        [
          'delete pool --sweep nodes:pool=blue --timeout 20m --ignore-unreachable',
          'A node pool and its Nodes, from a pipeline',
        ],
      ),
    )
    .action((names: string[], flags: DeleteFlags) => runDelete(invocation, names, flags));
  showFirst(command, '--dry-run', '--yes', '--timeout', '--keep-history', '--output');
}

async function runDelete(invocation: Invocation, names: string[], flags: DeleteFlags): Promise<void> {
  const { terminal } = invocation;
  const options = await optionsOf(flags);
  const { deleteReleases } = await import('../../delete/releases.ts');
  const { printDeletePlans, printDeletion } = await import('../../report/delete.ts');
  const snapshot = invocation.snapshot();
  const user = userOf(invocation, snapshot.cluster.connection, flags);
  const show = (plans: DeletedRelease[]) => printDeletePlans(terminal, plans);
  const result = await deleteReleases({ snapshot, user, show }, names, options);
  await printDeletion(terminal, result, flags.output);
  invocation.finish(EXIT_CODES[result.result]);
}

async function optionsOf(flags: DeleteFlags): Promise<DeleteOptions> {
  const { parseSweep } = await import('../../delete/sweep.ts');
  const isGiven = (word: OptIn) => flags[new Option(`--delete-${word}`).attributeName() as keyof DeleteFlags] === true;
  return {
    ...runOptionsOf(flags),
    runHooks: flags.hooks,
    keepHistory: flags.keepHistory === true,
    allowDataLoss: flags.allowDataLoss === true,
    ignoreUnreadable: flags.ignoreUnreadable === true,
    ignoreUnreachable: flags.ignoreUnreachable === true,
    optIns: (Object.keys(OPT_INS) as OptIn[]).filter(isGiven),
    sweeps: (flags.sweep ?? []).map(parseSweep),
    stripFinalizersAfterMs: flags.forceFinalizers ? flags.timeout || DEFAULT_FINALIZER_GRACE_MS : undefined,
    tillerNamespace: flags.tillerNamespace,
  };
}
