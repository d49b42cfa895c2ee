import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { type Policy, withIdleRules } from '../../compare/policy.ts';
import { type DiffResult, diffResult, inContext, type ReleaseResult } from '../../compare/result.ts';
import { UserError } from '../../core/errors.ts';
import { textFileReader } from '../../core/text-file.ts';
import type { FleetCheck } from '../../fleet/drift.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { DIFF_FORMATS, type DiffFormat, renderDiff } from '../../report/diff.ts';
import {
  addChartFlags,
  addMethodFlags,
  type ChartFlags,
  chartOf,
  type MethodFlags,
  methodOptionsOf,
} from '../flags/chart.ts';
import { allNamespacesOption, duration, positiveInteger, tillerNamespaceOption } from '../flags/common.ts';
import {
  type AllowanceFlags,
  addAllowanceFlags,
  addComparisonFlags,
  allowancesOf,
  type ComparisonFlags,
  finishComparison,
  policyOf,
  reportOptionsOf,
} from '../flags/comparison.ts';
import { addContextFlags, type ContextFlags, fleetOf, isFleet, warnOfDoubtfulNamespace } from '../flags/contexts.ts';
import { chooseMode, type DiffMode } from '../flags/diff-modes.ts';
import { addNarrowingFlags, type NarrowingFlags, noReleaseMatches, releaseQueryOf } from '../flags/narrowing.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';

const DEFAULT_EVERY_MS = 60_000;
const LONGEST_EVERY_MS = 24 * 3_600_000;

interface DiffFlags
  extends Omit<ComparisonFlags, 'output'>,
    AllowanceFlags,
    ChartFlags,
    MethodFlags,
    NarrowingFlags,
    ContextFlags {
  output: DiffFormat | 'prometheus';
  watch?: boolean;
  every?: number;
  listen?: string;
  manifests?: string;
  live?: boolean;
  revision?: number;
  toRevision?: number;
  toContext?: string;
  toNamespace?: string;
  toRelease?: string;
}

interface DiffArguments {
  release?: string;
  chart?: string;
  flags: DiffFlags;
}

type Comparison = (invocation: Invocation, args: DiffArguments, policy: Policy) => Promise<DiffResult>;

/** Each comparison turns the flags into a request, and loads the code that answers it only then. */
const COMPARISONS: Record<DiffMode, Comparison> = {
  drift: againstCluster,
  chart: againstChart,
  values: againstChart,
  manifests: againstManifests,
  'live-manifests': manifestsAgainstLive,
  revisions: betweenRevisions,
  'live-sides': betweenLiveSides,
};

export function addDiffCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('diff', { isDefault: true })
    .summary('compare releases with the cluster (the default command)')
    .description('Compare what Helm recorded with what is in the cluster, and say who changed it. Only reads.')
    .argument('[release]', 'one release; without it, every release of the namespace')
    .argument('[chart]', 'also preview an upgrade to this chart: a folder, an archive, REPOSITORY/NAME or oci://')
    .addOption(allNamespacesOption())
    .addOption(tillerNamespaceOption());
  addComparisonFlags(addNarrowingFlags(command), [...DIFF_FORMATS, 'prometheus']).option(
    '--summary',
    'print one line for each release',
  );
  addContextFlags(command)
    .optionsGroup('Watching:')
    .option('--watch', 'repeat the check, and print what appeared, changed or went')
    .option('--every <duration>', 'how often to check (default: 1m)', duration)
    .option('--listen <address>', 'serve /metrics and /healthz on PORT (loopback), HOST:PORT or *:PORT')
    .optionsGroup('Compare with something else:')
    .option('--manifests <path>', 'the record with plain manifests: a file, a folder, or -')
    .option('--live', 'with --manifests and no release: those manifests with the live objects')
    .option('--revision <number>', 'this stored revision with the current one, or with --manifests', positiveInteger)
    .option('--to-revision <number>', 'the second revision, in place of the current one', positiveInteger)
    .option('--to-context <name>', 'the live objects with those in another cluster')
    .option('--to-namespace <name>', 'the live objects with those in another namespace')
    .option('--to-release <name>', 'the live objects with those of another release');
  addAllowanceFlags(command).optionsGroup('How Helm would write, in a preview:');
  addMethodFlags(addChartFlags(command))
    .addHelpText(
      'after',
      invocation.examples(
        ['diff web -n shop', 'Has anyone changed the release "web"?'],
        ['diff -A -o markdown', 'Check every release, for a pull request'],
        ["diff web --ignore 'Deployment/web:spec.replicas'", 'Accept one difference'],
        ['diff web ./chart -f production.yaml', 'What would this upgrade change, and do to the drift?'],
        ['diff web --set image.tag=1.5.0', 'What would this value change? Needs no chart'],
        ['diff web --revision 6', 'What has changed since revision 6?'],
        ['diff web --manifests deploy/', 'Would these manifests give the same objects?'],
        ['diff --manifests deploy/ --live', 'Has anyone changed what kubectl or Argo CD applied?'],
        ['diff -A --contexts "prod-*" --summary', 'Check several clusters'],
        ['diff -A --watch --listen 9464', 'Keep checking, and serve metrics'],
        ['diff -A --to-context production', 'What differs between this cluster and another?'],
      ),
    )
    .action((release: string | undefined, chart: string | undefined, flags: DiffFlags) =>
      runDiff(invocation, chooseMode(command), { release, chart, flags }),
    );
  showFirst(
    command,
    '--all-namespaces',
    '--output',
    '--summary',
    '--ignore',
    '--ignore-file',
    '--show-expected',
    '--values',
    '--set',
    '--version',
    '--fail-on',
  );
}

async function runDiff(invocation: Invocation, mode: DiffMode, args: DiffArguments): Promise<void> {
  const { flags } = args;
  checkFlags(flags);
  if (flags.watch) return runWatch(invocation, args);
  const policy = await policyOf(invocation, flags);
  if (flags.output === 'prometheus') return runMetrics(invocation, args, policy);
  const result = withIdleRules(await COMPARISONS[mode](invocation, args, policy), policy);
  invocation.terminal.print(await renderDiff(result, flags.output, reportOptionsOf(invocation, flags)));
  if (flags.selector && result.releases.length === 0 && !result.errors)
    invocation.terminal.info(noReleaseMatches(flags.selector));
  finishComparison(invocation, result, flags);
}

function checkFlags({ watch, every, listen, summary, output }: DiffFlags): void {
  if (!watch && (every ?? listen) !== undefined)
    throw new UserError(`${every === undefined ? '--listen' : '--every'} needs --watch`);
  if (watch && summary) throw new UserError('--summary does not go with --watch; leave out one of them');
  if (summary && output !== 'text' && output !== 'markdown')
    throw new UserError(`--summary is for text and markdown, not for -o ${output}`);
}

async function againstCluster(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<DiffResult> {
  if (isFleet(args.flags))
    return (await import('../../fleet/drift.ts')).driftOfFleet(fleetCheckOf(invocation, args, policy));
  const { checkReleases } = await import('../../drift/releases.ts');
  const { snapshot, query } = releasesOf(invocation, args);
  return inContext(await checkReleases(snapshot, query, policy), snapshot.cluster.connection.context);
}

async function againstChart(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<DiffResult> {
  const { release, chart: reference, flags } = args;
  if (reference && !mayBeChart(reference, flags)) {
    throw new UserError(
      `"${release}" is no command, and "${reference}" is no chart; see "${invocation.host.name} --help" for the commands, or give a chart folder, an archive, REPOSITORY/NAME, a name with --repo, or an oci:// reference`,
    );
  }
  const neededBy = reference === undefined ? 'a preview of values' : 'a chart';
  const { snapshot, query } = oneReleaseOf(invocation, args, neededBy);
  const { previewUpgrade, previewValues } = await import('../../declared/live-release.ts');
  const chart = await chartOf(invocation, reference ?? 'the chart in the record', flags);
  const { upgradeCrds, recreate } = flags;
  const request = { ...query, chart, apply: methodOptionsOf(flags), upgradeCrds, recreate };
  const context = { snapshot, helm: await invocation.helm(snapshot.cluster), policy };
  if (reference !== undefined) return resultIn(snapshot, await previewUpgrade(context, request));
  return resultIn(snapshot, await previewValues(context, request, flags.failOn !== undefined));
}

/** A mistyped command and its argument arrive here as a release and a chart, since `diff` is the default command. */
const mayBeChart = (reference: string, flags: DiffFlags) =>
  /[\\/]/.test(reference) || existsSync(reference) || 'repo' in flags;

async function againstManifests(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<DiffResult> {
  const { manifests: path = '', revision } = args.flags;
  const { snapshot, query } = oneReleaseOf(invocation, args, '--manifests');
  const request = { query, revision, path, allowances: await allowancesOf(args.flags) };
  const { recordAgainstFiles } = await import('../../drift/comparisons.ts');
  return resultIn(snapshot, await recordAgainstFiles(snapshot, request, policy));
}

async function manifestsAgainstLive(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<DiffResult> {
  const { release, flags } = args;
  if (flags.manifests === undefined) throw new UserError('--live needs --manifests');
  if (release !== undefined)
    throw new UserError(`--live compares the manifests with the cluster, and no release; leave out "${release}"`);
  const snapshot = invocation.snapshot();
  const { filesAgainstLive } = await import('../../drift/comparisons.ts');
  return resultIn(snapshot, await filesAgainstLive(snapshot, flags.manifests, policy));
}

async function betweenRevisions(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<DiffResult> {
  const { revision: from = 0, toRevision: to } = args.flags;
  const { snapshot, query } = oneReleaseOf(invocation, args, '--revision');
  const { revisionAgainstRevision } = await import('../../drift/comparisons.ts');
  return resultIn(snapshot, await revisionAgainstRevision(snapshot, { query, from, to }, policy));
}

async function betweenLiveSides(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<DiffResult> {
  const { flags } = args;
  const { toContext, toNamespace, toRelease } = flags;
  if ([toContext, toNamespace, toRelease].includes('')) throw new UserError('the name of the other side is empty');
  if (flags.allNamespaces && (toNamespace ?? toRelease)) {
    throw new UserError(
      `--all-namespaces does not go with ${toNamespace ? '--to-namespace' : '--to-release'}; leave out one of them`,
    );
  }
  const first = toRelease ? oneReleaseOf(invocation, args, '--to-release') : releasesOf(invocation, args);
  const { context } = first.snapshot.cluster.connection;
  const elsewhere = toContext !== undefined && toContext !== context;
  const query = {
    ...first.query,
    name: toRelease ?? first.query.name,
    namespace: toNamespace ?? first.query.namespace,
  };
  if (!elsewhere && query.name === first.query.name && query.namespace === first.query.namespace) {
    throw new UserError(
      `both sides are the same place, in context "${context}"; name another context, namespace or release`,
    );
  }
  const snapshot = elsewhere ? invocation.snapshot(invocation.connectTo(toContext)) : first.snapshot;
  const { compareLiveReleases } = await import('../../drift/live-releases.ts');
  return inContext(await compareLiveReleases(first, { snapshot, query }, policy), context);
}

async function runMetrics(invocation: Invocation, args: DiffArguments, policy: Policy): Promise<void> {
  const { measureDrift } = await import('../../fleet/monitoring.ts');
  const { metrics, result } = await measureDrift(fleetCheckOf(invocation, args, policy));
  invocation.terminal.print(metrics);
  finishComparison(invocation, result, args.flags);
}

async function runWatch(invocation: Invocation, args: DiffArguments): Promise<void> {
  const { flags } = args;
  const { output, every: everyMs = DEFAULT_EVERY_MS } = flags;
  if (output !== 'text' && output !== 'json')
    throw new UserError(`--watch prints text or json, not ${output}; for metrics, add --listen`);
  if (everyMs <= 0 || everyMs > LONGEST_EVERY_MS) throw new UserError('--every must be more than 0, and at most 24h');
  const { watchDrift } = await import('../../fleet/monitoring.ts');
  const { parseListenAddress } = await import('../../fleet/metrics-server.ts');
  const { watchReporter } = await import('../../report/watch.ts');
  const address = flags.listen === undefined ? undefined : parseListenAddress(flags.listen);
  const { onPolicy, onEvent, onNotice } = watchReporter(
    invocation.terminal,
    output,
    reportOptionsOf(invocation, flags),
  );
  const read = textFileReader();
  async function currentPolicy(): Promise<Policy> {
    const policy = await policyOf(invocation, flags, read);
    onPolicy(policy);
    return policy;
  }
  const check = fleetCheckOf(invocation, args, await currentPolicy());
  const request = { ...check, everyMs, signal: invocation.signal, currentPolicy, onEvent, onNotice };
  // A watch also ends when the reader of its output has gone, as after `| head`.
  await Promise.race([watchDrift(request, address), once(process.stdout, 'error')]);
}

function fleetCheckOf(invocation: Invocation, { release, flags }: DiffArguments, policy: Policy): FleetCheck {
  const fleet = fleetOf(invocation, flags);
  warnOfDoubtfulNamespace(invocation, flags, fleet);
  return { fleet, queryFor: releaseQueryOf(flags, release), policy, log: invocation.terminal };
}

function releasesOf(invocation: Invocation, { release, flags }: DiffArguments) {
  const snapshot = invocation.snapshot();
  return { snapshot, query: releaseQueryOf(flags, release)(snapshot.cluster) };
}

function oneReleaseOf(invocation: Invocation, args: DiffArguments, neededBy: string) {
  if (args.release === undefined) throw new UserError(`${neededBy} needs the name of a release`);
  const { snapshot, query } = releasesOf(invocation, args);
  return { snapshot, query: { ...query, name: args.release, namespace: snapshot.cluster.connection.namespace } };
}

function resultIn({ cluster }: Snapshot, release: ReleaseResult): DiffResult {
  return inContext(diffResult([release]), cluster.connection.context);
}
