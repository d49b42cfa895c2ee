// Lets commander read the arguments that people are used to giving Helm and kubectl.
import type { Command, Option } from 'commander';
import { UserError } from '../core/errors.ts';
import type { Host } from './host.ts';

export interface CommandLine {
  /** The command that was named; the program itself where none was. */
  command: Command;
  operands: string[];
  /** In the order in which they were typed. */
  flags: TypedFlag[];
  /** `--` and all that follows it. */
  rest: string[];
}

export interface TypedFlag {
  name: string;
  value?: string;
  /** Absent for a flag that no command has. */
  option?: Option;
  /** The word that the value was typed in, unless it is a long flag's `=value`. */
  word?: string;
}

// The spellings of Go's strconv.ParseBool.
const TRUE = /^(1|t|T|true|True|TRUE)$/;
const FALSE = /^(0|f|F|false|False|FALSE)$/;
export function goBoolean(text: string): boolean | undefined {
  if (TRUE.test(text)) return true;
  return FALSE.test(text) ? false : undefined;
}
// Helm and kubectl have two modes of --dry-run. Both mean our plain --dry-run.
const DRY_RUN_WITH_MODE = /^--dry-run=(client|server)$/;

/** Puts the command first, splits `-An shop` and `-o=json`, and reads `--flag=true` and `--flag=false`. */
export function normalizeArguments(args: string[], program: Command, host: Host): string[] {
  const { command, operands, flags, rest } = readCommandLine(args, program);
  if (host.kind === 'helm') flags.forEach(refuseAccidentalNamespace);
  return [...pathOf(command), ...operands, ...flags.flatMap(spell), ...rest];
}

/** Never fails, so it also reads a line that is only half typed. What is wrong with it is left for commander to say. */
export function readCommandLine(args: string[], program: Command): CommandLine {
  const line: CommandLine = { command: program, operands: [], flags: [], rest: [] };
  const words = [...args];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (word === '--') return { ...line, rest: [word, ...words] };
    if (!/^-./.test(word)) {
      const named = line.operands.length === 0 && subcommand(line.command, word);
      if (named) line.command = named;
      else line.operands.push(word);
      continue;
    }
    if (word.startsWith('--')) readLongFlag(word, line);
    else readShortFlags(word, line);
    const last = line.flags.at(-1);
    // As in Go, a flag with a preset takes its value only after "=".
    const mayTakeNext = last?.option?.optional && last.option.presetArg === undefined;
    const takesNext = last?.option?.required || (mayTakeNext && !words[0]?.startsWith('-'));
    if (last && takesNext && last.value === undefined) last.value = last.word = words.shift();
  }
  return line;
}

/** The command that runs: the one named, or its default. */
export function effectiveCommand(command: Command): Command {
  // commander has no getter for the default command.
  return subcommand(command, Reflect.get(command, '_defaultCommandName')) ?? command;
}

export function findOption(command: Command, name: string): Option | undefined {
  // Before a command is named, a flag may belong to any.
  const owners = [...ancestry(effectiveCommand(command)), ...command.commands];
  return owners.flatMap(({ options }) => options).find(({ long, short }) => name === long || name === short);
}

export function takesValue(option: Option | undefined): option is Option {
  return option !== undefined && (option.required || option.optional);
}

/** The command, its parent, and so on up to the program. */
export function ancestry(command: Command): Command[] {
  return command.parent ? [command, ...ancestry(command.parent)] : [command];
}

function pathOf(command: Command): string[] {
  return command.parent ? [...pathOf(command.parent), command.name()] : [];
}

function subcommand(parent: Command, name: string): Command | undefined {
  return parent.commands.find((command) => command.name() === name || command.aliases().includes(name));
}

function readLongFlag(word: string, line: CommandLine): void {
  const [, name = word, value] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
  const option = findOption(line.command, name);
  if (takesValue(option) || value === undefined) {
    line.flags.push({ name, value, option });
    return;
  }
  if (option && DRY_RUN_WITH_MODE.test(word)) {
    line.flags.push({ name, option });
    return;
  }
  const negation = findOption(line.command, name.replace('--', '--no-'));
  if (!(option || negation) || goBoolean(value) === undefined) {
    line.flags.push({ name: word });
    return;
  }
  line.flags = line.flags.filter((flag) => !flag.option || (flag.option !== option && flag.option !== negation));
  const meant = TRUE.test(value) ? option : negation;
  if (meant?.long) line.flags.push({ name: meant.long, option: meant });
}

function readShortFlags(word: string, line: CommandLine): void {
  for (let at = 1; at < word.length; at++) {
    const [name, attached] = [`-${word[at]}`, word.slice(at + 1)];
    const option = findOption(line.command, name);
    if (!option) line.flags.push({ name: name + attached });
    else if (option.long && attached.startsWith('=')) readLongFlag(option.long + attached, line);
    else if (option.required || option.optional) line.flags.push({ name, option, value: attached || undefined, word });
    else {
      line.flags.push({ name, option });
      continue;
    }
    return;
  }
}

// A flag and its value are joined into one word, so that a value that looks like a flag stays a value.
function spell({ name, value, option }: TypedFlag): string[] {
  if (value === undefined) return [name];
  return option?.long ? [`${option.long}=${value}`] : [name, value];
}

/** Helm reads `-ojson` as a run of one-letter flags that ends in `-n`, and has changed the namespace before we start. */
function refuseAccidentalNamespace({ name, value = '', option, word = '' }: TypedFlag): void {
  if (option?.short === '-n' || !/^-(?!-)[^=]*n/.test(word)) return;
  const safe = value.startsWith('-') ? `${option?.long}=${value}` : `${name} ${value}`;
  throw new UserError(`Helm takes the "n" in ${word} for its -n flag; write ${safe}`);
}
