import { Argument, type Command } from 'commander';
import { SHELL_SCRIPTS } from '../completion/shell-scripts.ts';
import type { Invocation } from '../invocation.ts';

/** The first argument with which shells and Helm ask for candidates. */
export const COMPLETE = '__complete';

export function addCompletionCommand(program: Command, invocation: Invocation): void {
  program
    .command('completion')
    .summary('print a tab completion script')
    .description(
      `Print the script that completes the standalone "tillerless" in a shell.
Helm's own completion already covers "helm parity". kubectl's covers "kubectl tillerless" once a link to this program named kubectl_complete-tillerless is on the PATH.`,
    )
    .addArgument(new Argument('<shell>', 'the shell').choices(Object.keys(SHELL_SCRIPTS)))
    .addHelpText(
      'after',
      invocation.examples(
        ['completion bash > ~/.local/share/bash-completion/completions/tillerless', 'Bash'],
        ['completion zsh > "$fpath[1]/_tillerless"', 'Zsh'],
        ['completion fish > ~/.config/fish/completions/tillerless.fish', 'Fish'],
      ),
    )
    .action((shell: keyof typeof SHELL_SCRIPTS) => invocation.terminal.print(SHELL_SCRIPTS[shell]));
}
