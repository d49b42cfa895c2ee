import type { Command } from 'commander';
import { diffChars } from 'diff';
import { readCommandLine } from './arguments.ts';

const MOST_STRAY_LETTERS = 2;
const SHORTEST_WORD = 3;

/** The command that the first word is close to. commander suggests none, since `diff` takes that word for a release. */
export function commandMeant(args: string[], program: Command): string | undefined {
  const { command, operands } = readCommandLine(args, program);
  const [word] = operands;
  if (command !== program || !word || word.length < SHORTEST_WORD) return undefined;
  const isClose = (name: string) => diffChars(word, name, { maxEditLength: MOST_STRAY_LETTERS }) !== undefined;
  return program.commands.map((candidate) => candidate.name()).find(isClose);
}
