// helm-diff's flags, and the variables that stand in for some of them.

import { Command, InvalidArgumentError, Option } from 'commander';
import { goPattern, type Pattern } from '../../core/go-pattern.ts';
import type { Chart } from '../../helm/chart.ts';
import { flag } from '../../helm/chart.ts';
import type { TemplateOptions } from '../../helm/helm.ts';
import type { HookChoice } from '../../helm-diff/documents.ts';
import type { EntryFormat } from '../../report/helm-diff/formats.ts';
import { ENTRY_FORMATS } from '../../report/helm-diff/formats.ts';
import { goBoolean } from '../arguments.ts';
import type { ChartFlags, MethodFlags } from '../flags/chart.ts';
import { addChartFlags, addMethodFlags, chartOf } from '../flags/chart.ts';
import { collect } from '../flags/common.ts';
import { addConnectionFlags } from '../flags/connection.ts';
import type { Invocation } from '../invocation.ts';

export interface ViewFlags extends HookChoice {
  color?: boolean;
  context?: number;
  detailedExitcode?: boolean;
  findRenames?: number;
  output: EntryFormat;
  showSecrets?: boolean;
  showSecretsDecoded?: boolean;
  suppress?: string[];
  suppressSecrets?: boolean;
  suppressOutputLineRegex?: Pattern[];
}

export interface RenderFlags extends ViewFlags, ChartFlags, TemplateOptions {
  insecureSkipTlsVerify?: boolean;
}

export interface UpgradeFlags extends RenderFlags, MethodFlags {
  allowUnreleased?: boolean;
  install?: boolean;
  disableValidation?: boolean;
  dryRun?: string;
  takeOwnership?: boolean;
  threeWayMerge?: boolean;
}

const LINE_COUNT = /^[-+]?\d{1,9}$/;

const repeatable = (flags: string, description: string) =>
  new Option(flags, `${description} (repeatable)`).argParser(collect);

/** Those of our own chart flags that helm-diff spells alike. */
function chartOptions(...names: string[]): Option[] {
  return addMethodFlags(addChartFlags(new Command())).options.filter((option) => names.includes(option.name()));
}

export function viewOptions(): Option[] {
  return [
    new Option('--detailed-exitcode', 'exit with 2 where there are changes'),
    new Option('--output <format>', 'the output format').choices(ENTRY_FORMATS).default('diff'),
    new Option('-C, --context <lines>', 'the lines to show around a change (default: all)').argParser(lineCount),
    new Option(
      '-D, --find-renames <share>',
      'join a removed and an added object that differ in less than this share of their lines',
    ).argParser(share),
    new Option('--include-tests', 'compare test hooks too'),
    new Option('--show-secrets', 'do not mask secrets'),
    new Option('--show-secrets-decoded', "the same, with a Secret's data decoded"),
    new Option('-q, --suppress-secrets', 'show only the headers of Secrets'),
    repeatable('--suppress <kind>', 'show only the headers of this kind'),
    new Option('--suppress-output-line-regex <pattern>', 'leave out the lines that match (repeatable)').argParser(
      linePattern,
    ),
    new Option('--normalize-manifests', 'always so: comments, quotes and the order of keys never count'),
    new Option('--strip-trailing-cr', 'always so: the ends of lines never count'),
    new Option('--color', 'colour the output'),
    new Option('--no-color', 'do not'),
  ];
}

export function renderOptions(): Option[] {
  return [
    ...chartOptions('values', 'set', 'set-string', 'set-json', 'set-file', 'set-literal'),
    ...chartOptions('enable-dns', 'post-renderer', 'post-renderer-args'),
    repeatable('-a, --api-versions <version>', 'an API for .Capabilities, where no cluster is asked'),
    new Option('--kube-version <version>', 'the version for .Capabilities, where no cluster is asked'),
    new Option('--include-crds', "compare the chart's crds/ too"),
  ];
}

export function upgradeOptions(): Option[] {
  return [
    new Option('--three-way-merge', 'compare with the live objects, so that drift which the upgrade undoes counts'),
    // Lets --three-way-merge=false overrule the variable.
    new Option('--no-three-way-merge').hideHelp(),
    new Option('--take-ownership', 'as --three-way-merge, and show the objects that the release takes over'),
    new Option('--allow-unreleased', 'the same as --install'),
    new Option('--install', 'take a release that does not exist as a new one'),
    new Option('--dry-run [mode]', 'alone, client or true: ask no cluster, and show everything as new')
      .choices(['client', 'server', 'true', 'false'])
      .preset('client'),
    new Option('--disable-validation', 'do not warn of what will fail'),
    new Option('--disable-openapi-validation', 'always so: no render is refused over a schema'),
    new Option('--insecure-skip-tls-verify', "do not verify the repository's certificate"),
    new Option('--no-hooks', 'leave out hooks'),
    ...chartOptions('reset-values', 'reuse-values', 'reset-then-reuse-values', 'skip-schema-validation'),
    ...chartOptions('version', 'devel', 'repo', 'plain-http', 'username', 'password', 'pass-credentials'),
    ...chartOptions('ca-file', 'cert-file', 'key-file', 'server-side', 'force-conflicts', 'fail-on'),
  ];
}

/** The connection flags and --debug. Helm keeps them from a plugin, so they arrive only when we run without Helm. */
export function helmsOwnOptions(): Option[] {
  const command = new Command();
  addConnectionFlags(command, { kind: 'helm', name: '' });
  const shown = command.options.filter((option) => !option.hidden && option.required);
  return [...shown, new Option('--debug', 'log each request, and show stack traces')];
}

export const failOnIn = (env: NodeJS.ProcessEnv) => env.HELM_DIFF_FAIL_ON?.replaceAll(' ', '') || undefined;

/** The flags that the variables stand for. Typed flags come later, and so win. A value that makes no sense is passed over. */
export function flagsFromVariables(env: NodeJS.ProcessEnv, isUpgrade: boolean): string[] {
  const { HELM_DIFF_COLOR: colour = '', HELM_DIFF_OUTPUT: output, HELM_DIFF_OUTPUT_CONTEXT: context } = env;
  return [
    ...(goBoolean(colour) === undefined ? [] : [goBoolean(colour) ? '--color' : '--no-color']),
    ...flag(
      'output',
      ENTRY_FORMATS.find((format) => format === output?.trim()),
    ),
    ...flag('context', isUpgrade && LINE_COUNT.test(context ?? '') && context),
    // HELM_DIFF_FAIL_ON is the exception: a misspelt id is an error, or the guard would silently be off.
    ...flag('fail-on', failOnIn(env)),
    ...flag('three-way-merge', isUpgrade && env.HELM_DIFF_THREE_WAY_MERGE === 'true'),
  ];
}

export function chartToRender(invocation: Invocation, reference: string, flags: RenderFlags): Promise<Chart> {
  const spelled = { ...flags, repoInsecureSkipTlsVerify: flags.insecureSkipTlsVerify };
  return chartOf(invocation, reference, spelled);
}

function lineCount(value: string): number {
  if (!LINE_COUNT.test(value))
    throw new InvalidArgumentError('It must be a number of lines; --kube-context chooses a cluster.');
  return Number(value);
}

function share(value: string): number {
  if (!/^(\d+\.?\d*|\.\d+)$/.test(value)) throw new InvalidArgumentError('It must be a number such as 0.5.');
  return Number(value);
}

function linePattern(source: string, earlier: Pattern[] = []): Pattern[] {
  const pattern = goPattern(source);
  if (!pattern) throw new InvalidArgumentError("It is not a regular expression in Go's syntax.");
  return [...earlier, pattern];
}
