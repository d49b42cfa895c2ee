// What `diff` compares a release with. Flags choose one mode; without any, it is the drift check.

import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Policy } from '../../compare/policy.ts';
import type { ReleaseResult } from '../../compare/result.ts';
import { type DiffResult, diffResult, inContext } from '../../compare/result.ts';
import { UserError } from '../../core/errors.ts';
import { interruptibly } from '../../core/interruptible.ts';
import { checkReleases } from '../../drift/releases.ts';
import type { FleetCheck } from '../../fleet/drift.ts';
import { checkFleet, fleetResult } from '../../fleet/drift.ts';
import { requireRelease } from '../../release/find.ts';
import type { DiffFormat } from '../../report/diff.ts';
import {
  type ChartFlags,
  chartFlagNames,
  chartOf,
  fetchFlags,
  helmFor,
  type MethodFlags,
  methodOptionsOf,
  valueFlagNames,
} from '../flags/chart.ts';
import { type AllowanceFlags, allowancesOf, type ComparisonFlags } from '../flags/comparison.ts';
import type { ContextFlags } from '../flags/contexts.ts';
import { fleetOf, isFleet, warnOfDoubtfulNamespace } from '../flags/contexts.ts';
import type { NarrowingFlags } from '../flags/narrowing.ts';
import { releaseQueryOf } from '../flags/narrowing.ts';
import type { Invocation } from '../invocation.ts';

export interface DiffFlags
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

export interface DiffRequest {
  invocation: Invocation;
  release?: string;
  chart?: string;
  flags: DiffFlags;
  policy: Policy;
}

interface Mode {
  /** Any of these flags chooses the mode. */
  chosenBy: string[];
  /** Flags that mean something only here, or only here and in other modes that list them. */
  takes?: string[];
  run(request: DiffRequest): Promise<DiffResult>;
}

const MANY_RELEASES = ['--all-namespaces', '--exclude-namespace', '--selector'];
const METRICS = '-o prometheus';

/** The first that is chosen runs. */
const MODES: Mode[] = [
  { chosenBy: ['--live'], takes: ['--manifests'], run: manifestsAgainstLive },
  { chosenBy: ['--manifests'], takes: ['--revision', '--allow-extra', '--allow-missing'], run: againstManifests },
  { chosenBy: ['--revision'], takes: ['--to-revision'], run: betweenRevisions },
  { chosenBy: ['--to-context', '--to-namespace', '--to-release'], takes: MANY_RELEASES, run: betweenLiveSides },
];
const DRIFT: Mode = {
  chosenBy: [],
  takes: [
    ...MANY_RELEASES,
    '--contexts',
    '--all-contexts',
    '--context-timeout',
    '--watch',
    '--every',
    '--listen',
    METRICS,
  ],
  run: againstCluster,
};

const A_CHART = 'a chart';

function previewModes(): Mode[] {
  const forNamedChart = fetchFlags().map(({ long }) => long);
  return [
    { chosenBy: [A_CHART], takes: chartFlagNames(), run: againstChart },
    {
      chosenBy: valueFlagNames(),
      takes: chartFlagNames().filter((flag) => !forNamedChart.includes(flag)),
      run: againstChart,
    },
  ];
}

const flagsOf = ({ chosenBy, takes = [] }: Mode) => [...chosenBy, ...takes];

/** Refuses flags that the chosen mode would silently pass over. */
export function chooseMode(command: Command): Mode {
  const given = command.options
    .filter((option) => command.getOptionValueSource(option.attributeName()) === 'cli')
    .flatMap(({ long }) => long ?? []);
  if (command.args.length > 1) given.unshift(A_CHART);
  const flags = command.opts<DiffFlags>();
  if (flags.output === 'prometheus') given.push(METRICS);
  const modes = [...(given.length > 0 ? previewModes() : []), ...MODES];
  const mode = modes.find(({ chosenBy }) => chosenBy.some((flag) => given.includes(flag))) ?? DRIFT;
  const chooser = given.find((flag) => mode.chosenBy.includes(flag));
  for (const flag of given) {
    const owner = [...modes, DRIFT].find((other) => flagsOf(other).includes(flag));
    if (!owner || flagsOf(mode).includes(flag)) continue;
    throw new UserError(
      chooser && !(owner === modes[0] && mode === modes[1])
        ? `${flag} does not go with ${chooser}; leave out one of them`
        : `${flag} needs ${owner.chosenBy[0]}`,
    );
  }
  refuseIdleFlags(flags);
  return mode;
}

function refuseIdleFlags({ watch, every, listen, summary, output }: DiffFlags): void {
  if (!watch && (every ?? listen) !== undefined)
    throw new UserError(`${every === undefined ? '--listen' : '--every'} needs --watch`);
  if (watch && summary) throw new UserError('--summary does not go with --watch; leave out one of them');
  if (summary && output !== 'text' && output !== 'markdown')
    throw new UserError(`--summary is for text and markdown, not for -o ${output}`);
}

export function fleetCheckOf({ invocation, release, flags, policy }: DiffRequest): FleetCheck {
  const fleet = fleetOf(invocation, flags);
  warnOfDoubtfulNamespace(invocation, flags, fleet);
  return { fleet, queryFor: releaseQueryOf(flags, release), policy, log: invocation.terminal };
}

function releasesMeant({ invocation, release, flags }: DiffRequest) {
  const snapshot = invocation.snapshot();
  const { cluster } = snapshot;
  return { snapshot, cluster, query: releaseQueryOf(flags, release)(cluster) };
}

function oneReleaseMeant(request: DiffRequest, flag: string) {
  if (request.release === undefined) throw new UserError(`${flag} needs the name of a release`);
  const { snapshot, cluster, query } = releasesMeant(request);
  return { snapshot, cluster, query: { ...query, name: request.release, namespace: cluster.connection.namespace } };
}

async function againstCluster(request: DiffRequest): Promise<DiffResult> {
  if (isFleet(request.flags)) {
    const visits = await checkFleet(fleetCheckOf(request));
    return interruptibly(() => fleetResult(visits, request.policy));
  }
  const { snapshot, cluster, query } = releasesMeant(request);
  return inContext(await checkReleases(snapshot, query, request.policy), cluster.connection.context);
}

const resultIn = ({ connection }: Cluster, release: ReleaseResult) =>
  inContext(diffResult([release]), connection.context);

async function againstChart(request: DiffRequest): Promise<DiffResult> {
  const { invocation, flags, policy } = request;
  const { release, chart: reference = '' } = request;
  if (reference && !/[\\/]/.test(reference) && !existsSync(reference) && !('repo' in flags)) {
    throw new UserError(
      `"${release}" is no command, and "${reference}" is no chart; see "${invocation.host.name} --help" for the commands, or give a chart folder, an archive, REPOSITORY/NAME, a name with --repo, or an oci:// reference`,
    );
  }
  const { snapshot, cluster, query } = oneReleaseMeant(
    request,
    request.chart === undefined ? 'a preview of values' : A_CHART,
  );
  const { previewUpgrade } = await import('../../declared/live-release.ts');
  const chart = await chartOf(invocation, request.chart ?? 'the chart in the record', flags);
  const context = { snapshot, helm: await helmFor(invocation, cluster), policy };
  const stored =
    request.chart === undefined &&
    (await (await import('../../values/stored-upgrade.ts')).upgradeToStoredChart(context, query, chart));
  return resultIn(
    cluster,
    await previewUpgrade(context, {
      ...query,
      chart,
      ...stored,
      apply: methodOptionsOf(flags),
      upgradeCrds: flags.upgradeCrds,
      recreate: flags.recreate,
    }),
  );
}

async function againstManifests(request: DiffRequest): Promise<DiffResult> {
  const { flags, policy } = request;
  const { snapshot, cluster, query } = oneReleaseMeant(request, '--manifests');
  const { readManifests } = await import('../../drift/manifest-files.ts');
  const { compareRecordWithManifests, readRevision } = await import('../../drift/written-sides.ts');
  const [allowances, manifests] = [
    await allowancesOf(flags),
    await readManifests(flags.manifests ?? '', policy.masker),
  ];
  const revision = await readRevision(snapshot, (await requireRelease(cluster, query)).release, flags.revision);
  return resultIn(
    cluster,
    await interruptibly(() => compareRecordWithManifests(revision, manifests, allowances, policy)),
  );
}

async function manifestsAgainstLive({ invocation, release, flags, policy }: DiffRequest): Promise<DiffResult> {
  if (flags.manifests === undefined) throw new UserError('--live needs --manifests');
  if (release !== undefined)
    throw new UserError(`--live compares the manifests with the cluster, and no release; leave out "${release}"`);
  const snapshot = invocation.snapshot();
  const { readManifests } = await import('../../drift/manifest-files.ts');
  const { compareManifestsWithLive } = await import('../../drift/manifests-live.ts');
  const manifests = await readManifests(flags.manifests, policy.masker);
  const { cluster } = snapshot;
  return resultIn(cluster, await compareManifestsWithLive(snapshot, manifests, cluster.connection.namespace, policy));
}

async function betweenRevisions(request: DiffRequest): Promise<DiffResult> {
  const { revision = 0, toRevision } = request.flags;
  const { snapshot, cluster, query } = oneReleaseMeant(request, '--revision');
  const { compareRevisions, readRevision } = await import('../../drift/written-sides.ts');
  const { release } = await requireRelease(cluster, query);
  const [first, second] = await Promise.all([
    readRevision(snapshot, release, revision),
    readRevision(snapshot, release, toRevision),
  ]);
  return resultIn(cluster, await interruptibly(() => compareRevisions(first, second, request.policy)));
}

async function betweenLiveSides(request: DiffRequest): Promise<DiffResult> {
  const { invocation, flags, policy } = request;
  const { toContext, toNamespace, toRelease } = flags;
  if ([toContext, toNamespace, toRelease].includes('')) throw new UserError('the name of the other side is empty');
  if (flags.allNamespaces && (toNamespace ?? toRelease)) {
    throw new UserError(
      `--all-namespaces does not go with ${toNamespace ? '--to-namespace' : '--to-release'}; leave out one of them`,
    );
  }
  const first = toRelease ? oneReleaseMeant(request, '--to-release') : releasesMeant(request);
  const elsewhere = toContext !== undefined && toContext !== first.cluster.connection.context;
  const query = {
    ...first.query,
    name: toRelease ?? first.query.name,
    namespace: toNamespace ?? first.query.namespace,
  };
  if (!elsewhere && query.name === first.query.name && query.namespace === first.query.namespace) {
    throw new UserError(
      `both sides are the same place, in context "${first.cluster.connection.context}"; name another context, namespace or release`,
    );
  }
  const snapshot = elsewhere ? invocation.snapshot(invocation.connectTo(toContext)) : first.snapshot;
  const { compareLiveReleases } = await import('../../drift/live-releases.ts');
  return inContext(await compareLiveReleases(first, { snapshot, query }, policy), first.cluster.connection.context);
}
