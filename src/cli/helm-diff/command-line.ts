// Reads helm-diff's command lines, in which flags may stand on either side of the subcommand.

import type { Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { CommandLine, TypedFlag } from '../arguments.ts';
import { ancestry, effectiveCommand, findOption, normalizeArguments, readCommandLine } from '../arguments.ts';
import type { Host } from '../host.ts';
import { failOnIn, flagsFromVariables } from './flags.ts';

const HELP = ['--help', '-h'];

/** The words in the order that commander wants, and the names of the flags that were passed over. */
export function readHelmDiffLine(args: string[], program: Command, host: Host, env: NodeJS.ProcessEnv) {
  const isUpgrade = (line: CommandLine) => effectiveCommand(line.command).name() === 'upgrade';
  const { words, ignored } =
    env.HELM_DIFF_IGNORE_UNKNOWN_FLAGS === 'true' ? withoutUnknownFlags(args, program) : { words: args, ignored: [] };
  const line = readCommandLine(words, program);
  for (const typed of line.flags) refuseUnknown(typed, effectiveCommand(line.command));
  const compares = findOwnOption(effectiveCommand(line.command), '--output');
  const implied = compares && words.length > 0 ? flagsFromVariables(env, isUpgrade(line)) : [];
  const wantsHelp = line.flags.some(({ name }) => HELP.includes(name));
  const command = effectiveCommand(line.command);
  if (compares && !wantsHelp && failOnIn(env) && !findOwnOption(command, '--fail-on'))
    throw new UserError(
      `HELM_DIFF_FAIL_ON is set, but "${command.name()}" foresees no risks; unset it here, or use "upgrade" or "rollback"`,
    );
  const normalized = normalizeArguments([...(wantsHelp ? [] : implied), ...words], program, host);
  // helm-diff lets a typed --no-color win, wherever it stands.
  const isPlain = line.flags.some(({ name }) => name === '--no-color');
  return { words: normalized.filter((word) => !isPlain || word !== '--color'), ignored };
}

function findOwnOption(command: Command, name: string): Option | undefined {
  return ancestry(command)
    .flatMap(({ options }) => options)
    .find(({ long, short }) => name === long || name === short);
}

/** Without its value, which may be a password. */
const flagName = (word: string) => /^(--[^=]*|-.)/s.exec(word)?.[0] ?? word;

function refuseUnknown({ name, option, value }: TypedFlag, command: Command): void {
  if (HELP.includes(name)) return;
  if (!findOwnOption(command, flagName(name)))
    throw new UserError(`unknown flag: ${flagName(name)}; "${command.name()} --help" lists those that it takes`);
  if (!option) throw new UserError(`${flagName(name)} takes true or false, or no value`);
  if (option.required && value === undefined) throw new UserError(`${name} needs a value`);
}

/** For wrappers that pass on all the flags of `helm upgrade`. As in Go, an unknown flag takes the next word along. */
function withoutUnknownFlags(args: string[], program: Command) {
  const [words, ignored, waiting]: [string[], string[], string[]] = [[], [], [...args]];
  for (let word = waiting.shift(); word !== undefined; word = waiting.shift()) {
    const name = readCommandLine([...words, word], program).flags.at(-1)?.name;
    if (name === undefined || HELP.includes(name) || findOption(program, flagName(name))) words.push(word);
    else {
      ignored.push(flagName(name));
      if (name === flagName(name) && !waiting[0]?.startsWith('-')) waiting.shift();
    }
  }
  return { words, ignored };
}
