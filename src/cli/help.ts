// The layout of --help. It decides only what the help shows where; parsing and completion do not depend on it.
import type { Command, Help, Option } from 'commander';
import type { Host } from './host.ts';

type Row = [term: string, description: string];

const WIDEST_TERM = 28;
const WIDTH_WITHOUT_TERMINAL = 100;
const NO_BREAK_SPACE = '\u00a0';
const commonFlags = new WeakMap<Command, string[]>();
const helmsFlags = new WeakSet<Option>();

/** Lists these flags of `command` before its others, in this order. */
export function showFirst(command: Command, ...flags: string[]): void {
  commonFlags.set(command, flags);
}

/** For a rare flag that means what it means to Helm: the help names it, and only completion describes it. */
export function asInHelm(option: Option): Option {
  helmsFlags.add(option);
  return option;
}

/** Call this before commands are added, since each copies its parent's settings. */
export function configureHelp(program: Command, host: Host): void {
  program
    .configureHelp({ formatHelp: (command, help) => formatHelp(command, help, host) })
    .configureOutput({ getOutHelpWidth: () => process.stdout.columns || WIDTH_WITHOUT_TERMINAL });
}

function formatHelp(command: Command, help: Help, host: Host): string {
  const width = help.helpWidth ?? WIDTH_WITHOUT_TERMINAL;
  const operands = help.visibleArguments(command).map((each): Row => [each.name(), help.argumentDescription(each)]);
  const commands = help
    .visibleCommands(command)
    .map((each): Row => [help.subcommandTerm(each).replace(' [options]', ''), help.subcommandDescription(each)]);
  const context = host.kind === 'helm' ? '--kube-context' : '--context';
  const parts = [
    [`Usage: ${help.commandUsage(command)}`],
    wrap(command.description(), width),
    section('Arguments:', table(operands, width)),
    section('Commands:', table(commands, width)),
    ...[...optionGroups(command, help)].map(([title, options]) => section(title, optionLines(options, width))),
    command.parent ? [`For -n, ${context} and the other global flags, see "${host.name} --help".`] : [],
  ];
  return parts.flatMap((lines) => (lines.length > 0 ? `${lines.join('\n')}\n` : [])).join('\n');
}

function optionGroups(command: Command, help: Help): Map<string, Option[]> {
  // --help is listed once, under the program.
  const visible = help.visibleOptions(command).filter(({ long }) => !command.parent || long !== '--help');
  const common = (commonFlags.get(command) ?? []).flatMap((flag) => visible.filter(({ long }) => long === flag));
  const groups = new Map([['Common options:', common]]);
  for (const option of visible.filter((each) => !common.includes(each))) {
    const title = option.helpGroupHeading ?? (common.length > 0 ? 'More options:' : 'Options:');
    groups.set(title, [...(groups.get(title) ?? []), option]);
  }
  return groups;
}

function optionLines(options: Option[], width: number): string[] {
  const described = options.filter((option) => !helmsFlags.has(option));
  const named = options.filter((option) => helmsFlags.has(option));
  const names = named.map(({ flags }) => flags.replaceAll(' ', NO_BREAK_SPACE)).join(', ');
  return [
    ...table(
      described.map((option) => [option.flags, optionDescription(option)]),
      width,
    ),
    ...wrap(names && `As in Helm: ${names}`, width - 4).map(
      (line, index) => (index === 0 ? '  ' : '    ') + line.replaceAll(NO_BREAK_SPACE, ' '),
    ),
  ];
}

function optionDescription({ description, argChoices, defaultValue, defaultValueDescription, envVar }: Option): string {
  const notes = [
    argChoices?.join(', '),
    defaultValue !== undefined && `default: ${defaultValueDescription ?? defaultValue}`,
    envVar && `env: ${envVar}`,
  ].filter(Boolean);
  return notes.length > 0 ? `${description} (${notes.join('; ')})` : description;
}

const section = (title: string, lines: string[]) => (lines.length > 0 ? [title, ...lines] : []);

/** A term that is too wide for the column gets a line of its own. */
function table(rows: Row[], width: number): string[] {
  const termWidth = Math.max(0, ...rows.map(([{ length }]) => Math.min(length, WIDEST_TERM)));
  return rows.flatMap(([term, description]) => {
    const lines = wrap(description, width - termWidth - 4);
    const isApart = term.length > termWidth || lines.length === 0;
    return [
      ...(isApart ? [`  ${term}`] : []),
      ...lines.map((line, index) => `  ${(index === 0 && !isApart ? term : '').padEnd(termWidth)}  ${line}`),
    ];
  });
}

function wrap(text: string, width: number): string[] {
  const lines: string[] = [];
  for (const paragraph of text ? text.split('\n') : []) {
    const [first = '', ...words] = paragraph.split(' ');
    let line = first;
    for (const word of words) {
      if (line.length + word.length < width) line += ` ${word}`;
      else {
        lines.push(line);
        line = word;
      }
    }
    lines.push(line);
  }
  return lines;
}
