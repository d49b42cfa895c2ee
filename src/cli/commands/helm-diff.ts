// The command `helm-diff` has a parser and exit codes of its own, in cli/helm-diff.
import type { Command } from 'commander';
import { HELM_DIFF } from '../../helm-diff/plugin.ts';
import type { Host } from '../host.ts';
import type { Invocation } from '../invocation.ts';

export const DIFF_PLUGIN_HOST = 'helm diff';

/** True also for any copy of this program that Helm runs as the plugin `diff`, whose callers take exit 2 for "changes". */
export function speaksHelmDiff(args: string[], host: Host): boolean {
  return host.name === DIFF_PLUGIN_HOST || args[0] === HELM_DIFF;
}

/** Lists the command in the help and in completion. This action runs only when a flag was typed before its name. */
export function addHelmDiffCommand(program: Command, invocation: Invocation): void {
  program
    .command(HELM_DIFF)
    .summary("take helm-diff's commands and flags, for helmfile and scripts")
    .description(`Stand in for the plugin helm-diff. Only reads. "${HELM_DIFF} --help" lists its commands.`)
    .allowUnknownOption()
    .allowExcessArguments()
    .addHelpText(
      'after',
      invocation.examples(
        [`${HELM_DIFF} setup`, 'Install it as "helm diff", where helmfile finds it'],
        [`${HELM_DIFF} upgrade web ./chart`, 'What would this upgrade change?'],
      ),
    )
    .action(() => {
      invocation.terminal.info(`error: write ${HELM_DIFF} first, and every flag after it`);
      invocation.exitCode = 1;
    });
}
