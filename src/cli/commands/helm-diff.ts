// The way into helm-diff's language, which has its own parser and its own exit codes: see cli/helm-diff.
import type { Command } from 'commander';
import type { Host } from '../host.ts';
import type { Invocation } from '../invocation.ts';

export const HELM_DIFF = 'helm-diff';
export const DIFF_PLUGIN_HOST = 'helm diff';

/** Any copy of this program that Helm runs as `diff` does, since its callers take exit 2 for "changes". */
export function speaksHelmDiff(args: string[], host: Host): boolean {
  return host.name === DIFF_PLUGIN_HOST || args[0] === HELM_DIFF;
}

/** For the help and for completion. It runs only where a flag came before its name. */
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
