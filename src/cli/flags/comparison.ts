// The flags that all comparing commands share, and their exit code.
import { type Command, InvalidArgumentError } from 'commander';
import type { Allowances } from '../../compare/allowances.ts';
import { parseIgnoreRule } from '../../compare/ignore.ts';
import type { Policy } from '../../compare/policy.ts';
import { type DiffResult, type SummaryId, summaryIdsIn } from '../../compare/result.ts';
import { readTextFile } from '../../core/text-file.ts';
import { DIFF_FORMATS, type DiffFormat, printIncomplete } from '../../report/diff.ts';
import type { ReportOptions } from '../../report/lines.ts';
import type { Invocation } from '../invocation.ts';
import { collect, outputOption, wholeNumber } from './common.ts';

const EXIT_CODES = { same: 0, different: 1, incomplete: 2 } as const;
const FEWEST_BYTES = 1000;

export interface PolicyFlags {
  ignore?: string[];
  ignoreFile?: string[];
  trustManager?: string[];
  strict?: boolean;
  showExpected?: boolean;
  full?: boolean;
}

export interface ComparisonFlags extends PolicyFlags {
  output: DiffFormat;
  maxBytes?: number;
  summary?: boolean;
  failOn?: SummaryId[];
}

export function addIgnoreFlags(command: Command): Command {
  return command
    .option('--ignore <rule>', 'expect differences at PATH, KIND/NAME or KIND/NAME:PATH (repeatable)', collect)
    .option('--ignore-file <file>', 'a file of --ignore rules (repeatable)', collect)
    .option('--trust-manager <name>', 'expect all that this field manager writes (repeatable)', collect);
}

export function addPolicyFlags(command: Command): Command {
  return addIgnoreFlags(command)
    .option('--strict', 'fail on expected differences too')
    .option('--show-expected', 'list the expected differences')
    .option('--full', 'show everything: fold nothing that repeats, and sum up no CRD');
}

export function addComparisonFlags(command: Command, formats: readonly string[] = DIFF_FORMATS): Command {
  return addPolicyFlags(
    command
      .addOption(outputOption(formats))
      .option('--max-bytes <number>', 'the most that Markdown may take; 0 for no limit (default: 60000)', byteLimit),
  );
}

export interface AllowanceFlags {
  allowExtra?: string[];
  allowMissing?: string[];
}

export function addAllowanceFlags(command: Command): Command {
  return command
    .option('--allow-extra <object>', 'let KIND or KIND/NAME be on the second side alone (repeatable)', collect)
    .option('--allow-missing <object>', 'let KIND or KIND/NAME be on the first side alone (repeatable)', collect);
}

export async function allowancesOf({ allowExtra = [], allowMissing = [] }: AllowanceFlags): Promise<Allowances> {
  const { parseAllowance } = await import('../../compare/allowances.ts');
  return { extra: allowExtra.map(parseAllowance), missing: allowMissing.map(parseAllowance) };
}

export async function policyOf({ masker }: Invocation, flags: PolicyFlags, read = readTextFile): Promise<Policy> {
  const reader = flags.ignoreFile && (await import('../../compare/ignore-file.ts'));
  const fromFiles = flags.ignoreFile?.flatMap((file) => reader?.parseIgnoreFile(read(file), file) ?? []) ?? [];
  const ignore = [...(flags.ignore ?? []).flatMap(parseIgnoreRule), ...fromFiles.filter(({ pin }) => !pin)];
  return {
    masker,
    ignore,
    accepted: fromFiles.filter(({ pin }) => pin),
    trustedManagers: flags.trustManager ?? [],
    strict: flags.strict === true,
  };
}

function byteLimit(value: string): number {
  const limit = wholeNumber(value);
  if (limit > 0 && limit < FEWEST_BYTES) throw new InvalidArgumentError(`It must be 0, or ${FEWEST_BYTES} or more.`);
  return limit;
}

export function reportOptionsOf({ colour }: Invocation, flags: Omit<ComparisonFlags, 'output'>): ReportOptions {
  const { full, maxBytes, summary } = flags;
  return { colour, showExpected: flags.showExpected || flags.strict, full, maxBytes, summary };
}

export function finishComparison(
  invocation: Invocation,
  result: DiffResult,
  { output, failOn }: { output: string; failOn?: SummaryId[] },
): void {
  printIncomplete(invocation.terminal, result, output);
  if (!failOn || result.result === 'incomplete') {
    invocation.finish(EXIT_CODES[result.result]);
    return;
  }
  // With --fail-on, nothing else makes the exit code 1, and --no-exit-code does not make it 0.
  const found = summaryIdsIn(result).filter((id) => failOn.includes(id));
  if (found.length > 0) invocation.terminal.info(`--fail-on: the summary holds ${found.join(', ')}`);
  invocation.exitCode = found.length > 0 ? 1 : 0;
}
