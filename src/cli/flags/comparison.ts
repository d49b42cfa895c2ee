// The flags and the output that all comparing commands share.
import type { Command } from 'commander';
import type { Allowances } from '../../compare/allowances.ts';
import { parseIgnoreRule } from '../../compare/ignore.ts';
import type { Policy } from '../../compare/policy.ts';
import type { DiffResult } from '../../compare/result.ts';
import { readTextFile } from '../../core/text-file.ts';
import { DIFF_FORMATS, type DiffFormat, renderDiff } from '../../report/diff.ts';
import type { Invocation } from '../invocation.ts';
import { collect, outputOption } from './common.ts';

export interface PolicyFlags {
  ignore?: string[];
  ignoreFile?: string[];
  trustManager?: string[];
  strict?: boolean;
  showExpected?: boolean;
}

export interface ComparisonFlags extends PolicyFlags {
  output: DiffFormat;
}

export function addPolicyFlags(command: Command): Command {
  return command
    .option('--ignore <rule>', 'expect differences at PATH, KIND/NAME or KIND/NAME:PATH (repeatable)', collect)
    .option('--ignore-file <file>', 'read such rules from a file (repeatable)', collect)
    .option('--trust-manager <name>', 'expect all that this field manager writes (repeatable)', collect)
    .option('--strict', 'fail on expected differences too')
    .option('--show-expected', 'list the expected differences');
}

export function addComparisonFlags(command: Command): Command {
  return addPolicyFlags(command.addOption(outputOption(DIFF_FORMATS)));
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

export async function policyOf({ masker }: Invocation, flags: PolicyFlags): Promise<Policy> {
  const reader = flags.ignoreFile && (await import('../../compare/ignore-file.ts'));
  const fromFiles = flags.ignoreFile?.flatMap((file) => reader?.parseIgnoreFile(readTextFile(file), file) ?? []) ?? [];
  const ignore = [...(flags.ignore ?? []).flatMap(parseIgnoreRule), ...fromFiles];
  return { masker, ignore, trustedManagers: flags.trustManager ?? [], strict: flags.strict === true };
}

export async function reportComparison(
  invocation: Invocation,
  result: DiffResult,
  flags: ComparisonFlags,
): Promise<void> {
  const { terminal, colour } = invocation;
  const showExpected = flags.showExpected || flags.strict;
  terminal.print(await renderDiff(result, flags.output, { colour, showExpected }));
  // A pipeline that stores the report still needs to see why the command failed.
  if (result.result === 'incomplete' && (flags.output !== 'text' || !process.stdout.isTTY)) {
    terminal.info(`error: not everything could be checked: ${firstGap(result)}`);
  }
  invocation.finish(({ same: 0, different: 1, incomplete: 2 } as const)[result.result]);
}

function firstGap({ errors = [], releases }: DiffResult): string | undefined {
  const unchecked = releases.flatMap(({ objects, hooks = [], upgrade }) => [
    ...objects,
    ...hooks,
    ...(upgrade?.crds ?? []),
  ]);
  return (
    errors[0] ??
    releases.find(({ error }) => error)?.error ??
    unchecked.find(({ status }) => status === 'unchecked')?.note
  );
}
