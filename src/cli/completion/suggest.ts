// What may come next on a half-typed line. All of it is read off the command tree, so a new command needs nothing here.
import type { Argument, Command, Option } from 'commander';
import { ancestry, type CommandLine, effectiveCommand, findOption, takesValue } from '../arguments.ts';

export type Lookup = 'releases' | 'namespaces' | 'contexts' | 'clusters' | 'users';

export interface Completion {
  value: string;
  description?: string;
}

export interface Suggestion {
  /** The part of the word that candidates must start with. */
  prefix: string;
  candidates?: Completion[];
  /** Further candidates that the kubeconfig or the cluster has. */
  lookup?: Lookup;
  /** The flag whose value is being typed. */
  option?: Option;
  files?: boolean;
}

// By how the name of a flag or an argument ends.
const LOOKUPS: [RegExp, Lookup][] = [
  [/releases?$/, 'releases'],
  [/namespace$/, 'namespaces'],
  [/contexts?(-[ab])?$/, 'contexts'],
  [/^cluster$/, 'clusters'],
  [/^user$/, 'users'],
];
const NAMES_A_FILE = /[<[].*(file|path|dir|folder|chart)/;

export function suggest({ command, operands, flags, rest }: CommandLine, partial: string): Suggestion {
  if (rest.length > 0) return { prefix: partial, files: true };
  const last = flags.at(-1);
  if (last?.option?.required && last.value === undefined) return forValue(last.option, partial);
  const [, name, value = ''] = /^(-[^=]+)=(.*)$/.exec(partial) ?? [];
  if (name) {
    const option = findOption(command, name);
    return takesValue(option) ? forValue(option, value) : { prefix: value };
  }
  if (partial.startsWith('-')) return { prefix: partial, candidates: flagsOf(effectiveCommand(command)) };
  if (operands.length === 1 && operands[0] === 'help') return { prefix: partial, candidates: commandsOf(command) };

  const expected = effectiveCommand(command).registeredArguments;
  const argument = expected[operands.length] ?? expected.find(({ variadic }) => variadic);
  const suggestion = argument ? forOperand(argument, partial) : { prefix: partial };
  if (operands.length > 0) return suggestion;
  return { ...suggestion, candidates: [...commandsOf(command), ...(suggestion.candidates ?? [])] };
}

function forValue(option: Option, prefix: string): Suggestion {
  return { prefix, option, ...(valuesOf(option) ?? { files: NAMES_A_FILE.test(option.flags) }) };
}

function forOperand(argument: Argument, prefix: string): Suggestion {
  return { prefix, ...(valuesOf(argument) ?? { files: true }) };
}

function valuesOf(subject: Option | Argument): Partial<Suggestion> | undefined {
  if (subject.argChoices) return { candidates: subject.argChoices.map((value) => ({ value })) };
  const lookup = LOOKUPS.find(([pattern]) => pattern.test(subject.name().toLowerCase()))?.[1];
  return lookup && { lookup };
}

function commandsOf(parent: Command): Completion[] {
  const help = parent.createHelp();
  return help
    .visibleCommands(parent)
    .map((command) => ({ value: command.name(), description: help.subcommandDescription(command) }));
}

function flagsOf(command: Command): Completion[] {
  const options = ancestry(command).flatMap((owner) => owner.createHelp().visibleOptions(owner));
  return options.flatMap(({ long, short, description }) =>
    [long, short].flatMap((value) => (value ? { value, description } : [])),
  );
}
