// The flags of `helm upgrade` that choose a chart and its values.
import { Command, InvalidArgumentError, Option } from 'commander';
import type { SummaryId } from '../../compare/result.ts';
import { SUMMARY_IDS } from '../../compare/result.ts';
import { UserError } from '../../core/errors.ts';
import { type Chart, flag } from '../../helm/chart.ts';
import type { ValueFlags } from '../../helm/values.ts';
import type { MethodOptions } from '../../preview/model.ts';
import { asInHelm } from '../help.ts';
import type { Invocation } from '../invocation.ts';
import { collect } from './common.ts';

export interface ChartFlags extends ValueFlags {
  version?: string;
  password?: string;
  resetValues?: boolean;
  reuseValues?: boolean;
  resetThenReuseValues?: boolean;
  hooks?: boolean;
  skipCrds?: boolean;
  upgradeCrds?: boolean;
}

export interface MethodFlags {
  serverSide?: 'true' | 'false' | 'auto';
  forceConflicts?: boolean;
  forceReplace?: boolean;
  force?: boolean;
  takeOwnership?: boolean;
  recreate?: string[];
  failOn?: SummaryId[];
}

type Declaration = [flags: string, description: string, repeatable?: 'repeatable'];

const TYPED_VALUES: Declaration[] = [
  ['--set-string <key=value>', 'set values as text', 'repeatable'],
  ['--set-json <key=json>', 'set values from JSON', 'repeatable'],
  ['--set-file <key=file>', 'set values from files', 'repeatable'],
  ['--set-literal <key=value>', 'set one value exactly as written', 'repeatable'],
];
const VALUES: Declaration[] = [
  ['-f, --values <file>', 'a values file, a URL, or - for standard input', 'repeatable'],
  ['--set <key=value>', 'set values', 'repeatable'],
  ...TYPED_VALUES,
];
const EARLIER_VALUES: Declaration[] = [
  ['--reset-values', "drop the last revision's values"],
  ['--reuse-values', "keep the last revision's values, and its chart's defaults"],
  ['--reset-then-reuse-values', "keep the last revision's values, over the new chart's defaults"],
];
const UPGRADE_CRDS: Declaration = ['--upgrade-crds', "apply the chart's crds/ first, which Helm only ever installs"];
const versionFlag = (byDefault = 'the latest'): Declaration => [
  '--version <constraint>',
  `the chart's version (default: ${byDefault})`,
];
const INTERPRETED: Declaration[] = [versionFlag(), ['--no-hooks', 'run no hooks'], ['--skip-crds', 'leave out crds/']];
const PASSED_ON: Declaration[] = [
  ['--repo <url>', 'the repository that holds the chart'],
  ['--devel', 'consider pre-release versions too'],
  ['--username <name>', "the repository's user"],
  ['--password <password>', "the repository's password"],
  ['--pass-credentials', "send the repository's login to every domain"],
  ['--ca-file <file>', "the repository's CA"],
  ['--cert-file <file>', 'a client certificate for the repository'],
  ['--key-file <file>', "that certificate's key"],
  ['--plain-http', 'reach an OCI registry without TLS'],
  ['--verify', "verify the chart's signature"],
  ['--keyring <file>', 'the public keys for --verify'],
  ['--repository-config <file>', "Helm's list of repositories"],
  ['--repository-cache <folder>', "Helm's cache of repositories"],
  ['--registry-config <file>', "Helm's registry logins"],
  ['--dependency-update', 'fetch missing dependencies first'],
  ['--skip-schema-validation', 'ignore values.schema.json'],
  ['--enable-dns', 'let templates look up host names'],
  ['--render-subchart-notes', "render the subcharts' notes too"],
  ['--post-renderer <name>', 'a program (Helm 3) or plugin (Helm 4) that rewrites the manifest'],
  ['--post-renderer-args <argument>', 'an argument for it', 'repeatable'],
];
// Helm calls this --insecure-skip-tls-verify, which to kubectl means the API server's certificate.
const INSECURE_REPOSITORY: Declaration = [
  '--repo-insecure-skip-tls-verify',
  "do not verify the repository's certificate",
];

// The help only names these, since they are rare and Helm's own help explains them.
const ONLY_NAMED = new Set([...TYPED_VALUES, ...PASSED_ON]);

function optionsOf(declarations: Declaration[]): Option[] {
  return declarations.map((declaration) => {
    const [flags, description, repeatable] = declaration;
    const option = new Option(flags, repeatable ? `${description} (repeatable)` : description).helpGroup(
      'Chart and values:',
    );
    if (ONLY_NAMED.has(declaration)) asInHelm(option);
    return repeatable ? option.argParser(collect) : option;
  });
}

/** Without `upgrades`, the flags about an earlier revision's values are left out. */
export function addChartFlags(command: Command, { upgrades = true } = {}): Command {
  const declarations = [
    ...VALUES,
    ...(upgrades ? [...EARLIER_VALUES, UPGRADE_CRDS] : []),
    ...INTERPRETED,
    ...PASSED_ON,
    INSECURE_REPOSITORY,
  ];
  for (const option of optionsOf(declarations)) command.addOption(option);
  return command;
}

/** The flags that decide how Helm writes an object that exists, and with that what becomes of drift. */
export function addMethodFlags(command: Command): Command {
  return command
    .addOption(
      new Option('--server-side <mode>', 'apply server-side (Helm 4); auto keeps what the release uses').choices([
        'true',
        'false',
        'auto',
      ]),
    )
    .option('--force-conflicts', 'under server-side apply, overwrite fields that others own')
    .option('--force-replace', 'replace objects whole instead of patching them')
    .option('--force', "Helm 3's name for --force-replace")
    .option('--take-ownership', 'adopt objects that exist and belong to something else')
    .option('--recreate <kind/name>', 'make this object anew if an immutable field of it changes (repeatable)', collect)
    .addOption(failOnOption());
}

export function failOnOption(): Option {
  return new Option(
    '--fail-on <id>',
    `fail on these items of the summary: ${SUMMARY_IDS.join(', ')} (repeatable)`,
  ).argParser(summaryIds);
}

function summaryIds(list: string, earlier: SummaryId[] = []): SummaryId[] {
  const ids = list.split(',') as SummaryId[];
  if (!ids.every((id) => SUMMARY_IDS.includes(id)))
    throw new InvalidArgumentError(`Choose from ${SUMMARY_IDS.join(', ')}.`);
  return [...earlier, ...ids];
}

export function methodOptionsOf({
  serverSide = 'auto',
  forceConflicts,
  forceReplace,
  force,
  takeOwnership,
}: MethodFlags): MethodOptions {
  return {
    serverSide: serverSide === 'auto' ? undefined : serverSide === 'true',
    forceConflicts,
    forceReplace: forceReplace || force,
    takeOwnership,
  };
}

/** The long names of all the flags above, for a command that takes them only together with a chart. */
export function chartFlagNames(): string[] {
  return addMethodFlags(addChartFlags(new Command())).options.flatMap(({ long }) => long ?? []);
}

/** The flags that give values, with which `diff` needs no chart. */
export const valueFlagNames = () => optionsOf(VALUES).flatMap(({ long }) => long ?? []);

/** The flags that say where a chart is and how it is rendered, which mean nothing for the one in a record. */
export const fetchFlags = (defaultVersion?: string) =>
  optionsOf([versionFlag(defaultVersion), ...PASSED_ON, INSECURE_REPOSITORY]);

/** Call this once for a set of flags: it reads the values from standard input and from pipes. */
export async function chartOf(
  { masker, host, connectionOptions }: Invocation,
  reference: string,
  flags: ChartFlags,
): Promise<Chart> {
  if (flags.upgradeCrds && flags.skipCrds)
    throw new UserError('--upgrade-crds does not go with --skip-crds; leave out one of them');
  if (!reference) throw new UserError("the chart's name is empty");
  // In a line copied from `helm upgrade`, --insecure-skip-tls-verify would stop verifying the cluster, not the repository.
  if (
    host.kind === 'helm' &&
    connectionOptions.insecureSkipTlsVerify &&
    process.env.HELM_KUBEINSECURE_SKIP_TLS_VERIFY !== 'true'
  ) {
    throw new UserError(
      `write ${INSECURE_REPOSITORY[0]} for the chart's repository, or --kube-insecure-skip-tls-verify for the cluster`,
    );
  }
  const { prepareValues } = await import('../../helm/values.ts');
  if (flags.password) masker.learnSecret(flags.password);
  const args = optionsOf([...PASSED_ON, INSECURE_REPOSITORY]).flatMap((option) => {
    const value = (flags as Record<string, string | string[] | boolean>)[option.attributeName()];
    return flag(option.name().replace(/^repo-/, ''), value);
  });
  const { version, skipCrds } = flags;
  return {
    reference,
    version,
    args,
    ...prepareValues(flags, masker),
    earlierValues: earlierValuesOf(flags),
    noHooks: flags.hooks === false,
    skipCrds,
  };
}

/** In Helm's order of precedence. */
function earlierValuesOf(flags: ChartFlags): Chart['earlierValues'] {
  if (flags.resetValues) return 'reset';
  if (flags.reuseValues) return 'reuse';
  return flags.resetThenReuseValues ? 'reset-then-reuse' : undefined;
}
