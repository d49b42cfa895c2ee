import type { Command } from 'commander';
import { diffChars } from 'diff';
import { readCommandLine } from './arguments.ts';

const MOST_STRAY_LETTERS = 2;

/** The default command takes any first word for a release, so a mistyped command fails in some other way. */
export function commandMeant(args: string[], program: Command): string | undefined {
  const { command, operands } = readCommandLine(args, program);
  const [word] = operands;
  if (command !== program || !word) return undefined;
  const isClose = (name: string) => diffChars(word, name, { maxEditLength: MOST_STRAY_LETTERS }) !== undefined;
  return program.commands.map((candidate) => candidate.name()).find(isClose);
}
