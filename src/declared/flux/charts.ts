// The chart that Flux will deploy: its version with Flux's suffix, and its files.
import { cached, once } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { canonicalJson, type JsonObject, listAt, objectAt, stringAt } from '../../core/json.ts';
import type { ChartFiles } from '../../helm/chart-files.ts';
import type { Repositories, Repository } from '../../helm/repositories.ts';
import { highestFitting, isOneVersion } from '../../helm/version-range.ts';
import { Checkout } from '../checkout.ts';
import { Artifact, packedFiles, rootedPath } from './artifact.ts';
import { asFluxBuildsIt, type ChartFolder, recordedChart, writeChartFolder } from './chart-folder.ts';
import { chartAt, differsFromRecord, documentIn, unpacked, withDependencies } from './chart-in-git.ts';
import { type ChartSpec, isSameChartSpec, repositoryOf } from './chart-spec.ts';
import type { FluxBehaviour } from './controllers.ts';
import { isReachedByInclude } from './includes.ts';
import { commitIn } from './live.ts';
import type { Merge } from './merge.ts';
import { fluxName, isSameSpec, specOf } from './objects.ts';
import { type FolderMapping, howToMap, mapsTo, type Sources } from './sources.ts';

export interface ResolvedChart {
  name: string;
  version: string;
  /** Writes the chart to a folder for Helm, on first use. */
  folder(): Promise<ChartFolder>;
  /** The version that source-controller has built. */
  built?: string;
  /** Whether the chart comes from files on this machine, which the merge may have changed. */
  isLocal?: boolean;
  /**
   * The files differ from the deployed chart of the same version. `folder` gives the edited chart if `isRebuilt`, else
   * the deployed one. Flux may use `other` too: it builds anew whenever it has lost its artifact, as by a restart.
   */
  unbumped?: { isRebuilt: boolean; other: ResolvedChart['folder'] };
  notes: string[];
}

/** What the cluster has today. */
export interface ChartToday {
  spec?: ChartSpec;
  record?: JsonObject;
}

/** A chart before Flux adds its suffix and its `valuesFiles`. */
interface Found {
  name: string;
  version: string;
  /** A cache key: charts with the same key have the same files. */
  key: string;
  files(): Promise<ChartFiles>;
  /** The start of a commit or a digest, where that goes into the version. */
  revision?: string;
  local?: { artifact: Artifact; path: string };
  notes?: string[];
}

export interface ChartContext {
  merge: Merge;
  sources: Sources;
  repositories: Repositories;
  behaviour: FluxBehaviour;
  /** By the chart's name, or by that of its OCIRepository. */
  mappings: FolderMapping[];
}

const UNKNOWN_COMMIT = '0'.repeat(12);
const STAND_IN = "the merge's revision is not known yet, so the chart's version ends in a stand-in for it";
const withoutSuffix = (version: string) => version.replace(/\+.*/, '');

export class Charts {
  private readonly context: ChartContext;
  private readonly folders = new Map<string, Promise<ChartFolder>>();
  private readonly archives = new Map<string, Promise<ChartFiles>>();
  private readonly mapped = new Map<string, Artifact>();

  constructor(context: ChartContext) {
    this.context = context;
  }

  async resolve(wanted: ChartSpec, today: ChartToday): Promise<ResolvedChart> {
    const isUntouched = today.spec !== undefined && isSameChartSpec(today.spec, wanted);
    const deployed = today.record && objectAt(today.record, 'chart', 'metadata');
    const found = await this.find(wanted, deployed, isUntouched);
    const generation = this.generationOf(wanted, today.spec, stringAt(deployed, 'version'));
    const suffix = [found.revision, listAt(wanted.spec, 'valuesFiles').length > 0 && generation]
      .filter(Boolean)
      .join('.');
    const version = suffix ? `${withoutSuffix(found.version)}+${suffix}` : found.version;
    const { valuesFiles, ignoreMissingValuesFiles } = wanted.spec;
    const key = canonicalJson([found.key, version, valuesFiles, ignoreMissingValuesFiles]);
    const built = async (files: Promise<ChartFiles>) =>
      asFluxBuildsIt(await files, version, wanted.spec, found.local?.artifact);
    const chart: ResolvedChart = {
      name: found.name,
      version,
      folder: () => cached(this.folders, key, async () => writeChartFolder(await built(found.files()))),
      built: this.builtRevision(wanted),
      isLocal: found.local !== undefined,
      notes: found.notes ?? [],
    };
    const { local } = found;
    if (!local || !today.record || deployed?.name !== found.name || deployed.version !== version) return chart;
    const isEdited =
      differsFromRecord(await built(chartAt(local.artifact, local.path)), today.record) ||
      (await this.isAsFetched(wanted, local.artifact, rootedPath(`${local.path}/charts`))) === false;
    if (!isEdited) return chart;
    if (wanted.reference.kind === 'ExternalArtifact' && found.revision) {
      // The artifact's digest is part of the version, so any edit is an upgrade.
      const next = `${withoutSuffix(version)}+${UNKNOWN_COMMIT}`;
      const folder = once(async () => writeChartFolder(asFluxBuildsIt(await found.files(), next, wanted.spec)));
      return { ...chart, version: next, folder, notes: [STAND_IN] };
    }
    // Any change to a HelmChart's spec, even to its interval, makes source-controller build it anew.
    const isRebuilt =
      !isSameSpec(today.spec?.spec, wanted.spec) ||
      (this.wasBuiltAfter(wanted, today.record) &&
        (await this.isAsFetched(wanted, local.artifact, local.path)) === true);
    const recorded = recordedChart(today.record, chart);
    const [folder, other] = isRebuilt ? [chart.folder, recorded] : [recorded, chart.folder];
    return { ...chart, folder, unbumped: { isRebuilt, other } };
  }

  private wasBuiltAfter({ helmChart }: ChartSpec, record: JsonObject): boolean {
    const live = helmChart && this.context.merge.live.objects.get(fluxName(helmChart));
    const builtAt = Date.parse(stringAt(live, 'status', 'artifact', 'lastUpdateTime') ?? '');
    return builtAt > Date.parse(stringAt(record, 'info', 'last_deployed') ?? '');
  }

  async isInCheckout(wanted: ChartSpec): Promise<boolean> {
    const { merge, sources } = this.context;
    const artifact = await sources.artifactOf(wanted.reference, merge.lookup, merge.generators());
    return artifact !== undefined || this.isChangedByInclude(wanted);
  }

  private isChangedByInclude({ reference, spec }: ChartSpec): Promise<boolean> {
    const { merge, sources } = this.context;
    const around = { sources, lookup: merge.lookup, today: merge.live.lookup, generators: merge.generators() };
    // `valuesFiles` may lie anywhere in the source.
    const path = listAt(spec, 'valuesFiles').length > 0 ? '' : rootedPath(stringAt(spec, 'chart') ?? '');
    return isReachedByInclude(around, reference, path);
  }

  /** `recorded` is the metadata of the record's chart. `isUntouched`: the merge leaves the chart's spec alone. */
  private async find(wanted: ChartSpec, recorded: JsonObject | undefined, isUntouched: boolean): Promise<Found> {
    const deployed = isUntouched ? recorded : undefined;
    const { merge, sources, mappings } = this.context;
    const { reference, source, spec } = wanted;
    const name = stringAt(spec, 'chart') ?? stringAt(source, 'spec', 'url')?.replace(/.*\//, '') ?? reference.name;
    const folder = mappings.find(
      (mapping) => mapping.name === name || (!wanted.helmChart && mapsTo(mapping, reference)),
    )?.folder;
    if (source?.kind === 'HelmRepository' || source?.kind === 'OCIRepository')
      return this.published(wanted, name, deployed, folder);
    if (folder) return this.inFolder(folder);
    const artifact = await sources.artifactOf(reference, merge.lookup, merge.generators());
    if (!artifact) {
      const refusal = new UserError(
        `its chart is in ${fluxName(reference)}, which is not this checkout; ${howToMap(reference)}`,
      );
      if (!deployed || (await this.isChangedByInclude(wanted))) throw refusal;
      return this.asDeployed(wanted, deployed, () => Promise.reject(refusal));
    }
    const found = await this.inFiles(artifact, rootedPath(stringAt(spec, 'chart') ?? ''));
    if (reference.kind === 'ExternalArtifact') return { ...found, revision: deployedRevision(recorded) };
    if (spec.reconcileStrategy !== 'Revision') return found;
    const commit = (await artifact.checkout?.commit())?.slice(0, UNKNOWN_COMMIT.length);
    return {
      ...found,
      revision: commit ?? UNKNOWN_COMMIT,
      notes: commit && commit === deployedRevision(deployed) ? [] : [STAND_IN],
    };
  }

  /** A folder that the user gives in place of a repository. */
  private async inFolder(folder: string, range?: string): Promise<Found> {
    const artifact = cached(this.mapped, folder, () => new Artifact(packedFiles(Checkout.at(folder))));
    const found = await this.inFiles(artifact, '');
    if (range && !highestFitting([found.version], range))
      throw new UserError(`version ${range} of ${found.name} is asked for, and ${folder} holds ${found.version}`);
    return { ...found, local: undefined };
  }

  private async inFiles(artifact: Artifact, path: string): Promise<Found> {
    const { name, version } = documentIn(await chartAt(artifact, path), 'Chart.yaml', path || 'the chart');
    if (!name || !version) throw new UserError(`Chart.yaml of ${path} lacks a name or a version`);
    const origin = artifact.files.get(path) ?? artifact.files.get(rootedPath(`${path}/Chart.yaml`));
    return {
      name: String(name),
      version: String(version),
      key: `${origin?.checkout.root} ${origin?.path}`,
      local: { artifact, path },
      files: () => withDependencies(artifact, path, (url, name, range) => this.dependency(url, name, range)),
    };
  }

  private async dependency(url: string, name: string, range: string): Promise<ChartFiles> {
    const { merge } = this.context;
    const bare = (address = '') => address.replace(/\/$/, '');
    const known = merge.ofKind('HelmRepository').find((source) => bare(stringAt(source, 'spec', 'url')) === bare(url));
    const repository = known ? await repositoryOf(known, merge.lookup) : { url: bare(url) };
    return (await this.inRepository(repository, name, range)).files();
  }

  /** A repository is asked only where its answer can matter: for a range, a change, or a render. */
  private async published(wanted: ChartSpec, name: string, deployed?: JsonObject, folder?: string): Promise<Found> {
    const { source, spec } = wanted;
    const ref = objectAt(source, 'spec', 'ref');
    const asked = String((wanted.helmChart ? spec.version : (ref.semver ?? ref.tag)) ?? '*').replace('_', '+');
    const ask = once(async (): Promise<Found> => {
      if (folder) {
        const namesVersion = !ref.digest && (wanted.helmChart || ref.semver || isOneVersion(asked));
        const found = await this.inFolder(folder, namesVersion && asked !== '*' ? asked : undefined);
        return { ...found, revision: wanted.helmChart ? undefined : deployedRevision(deployed) };
      }
      const repository = await repositoryOf(source as NonNullable<typeof source>, this.context.merge.lookup);
      if (wanted.helmChart) return this.inRepository(repository, name, stringAt(spec, 'version') || '*');
      return this.inOciRepository(wanted, repository, deployed !== undefined);
    });
    if (!deployed) return ask();
    const current = this.asDeployed(wanted, deployed, async () => (await ask()).files());
    const bare = (version: string) => withoutSuffix(version).replace(/^v/, '');
    if (ref.digest || (isOneVersion(asked) && bare(asked) === bare(current.version))) return current;
    const answer = await orUserError(ask());
    if (!isUserError(answer)) return answer;
    return { ...current, notes: [`a newer chart may be waiting, since ${answer.message}`] };
  }

  private async inRepository(repository: Repository, name: string, range: string): Promise<Found> {
    if (repository.url.startsWith('oci://'))
      return this.inRegistry({ ...repository, url: `${repository.url}/${name}` }, range);
    const { version, archive } = await this.context.repositories.find(repository, name, range);
    const key = `${repository.url} ${name} ${version}`;
    return { name, version, key, files: () => cached(this.archives, key, async () => unpacked(await archive(), name)) };
  }

  private async inRegistry(repository: Repository, range?: string): Promise<Found & { digest?: string }> {
    const { archive, digest } = await this.context.repositories.pullFromRegistry(repository, range);
    const key = `${repository.url} ${digest ?? range}`;
    const files = await cached(this.archives, key, () => unpacked(archive, repository.url));
    const { name, version } = documentIn(files, 'Chart.yaml', repository.url);
    return { name: String(name), version: String(version), key, digest, files: async () => files };
  }

  private async inOciRepository(wanted: ChartSpec, repository: Repository, isUntouched: boolean): Promise<Found> {
    const ref = objectAt(wanted.source, 'spec', 'ref');
    const range = String(ref.semver ?? ref.tag ?? 'latest').replace('_', '+');
    // Helm knows only tags that are versions, and no filter. For the others, Flux's last answer has to do.
    const helmCanChoose = ref.semver ? !ref.semverFilter : isOneVersion(range);
    const digest =
      ref.digest ?? (helmCanChoose || !isUntouched ? undefined : this.builtRevision(wanted)?.replace(/.*@/, ''));
    if (!digest && !helmCanChoose)
      throw new UserError(
        `Helm cannot tell which chart ${fluxName(wanted.reference)} will choose; name a version or a digest there, or a folder with --chart ${wanted.reference.name}=FOLDER`,
      );
    const found = await (digest
      ? this.inRegistry({ ...repository, url: `${repository.url}@${digest}` })
      : this.inRegistry(repository, range));
    return { ...found, revision: this.context.behaviour.tracksDigests ? shortDigest(found.digest) : undefined };
  }

  /** The chart with the version that source-controller has built, or else the one in the record. */
  private asDeployed(wanted: ChartSpec, deployed: JsonObject, files: Found['files']): Found {
    const [built, recorded] = [this.builtRevision(wanted), String(deployed.version)];
    const version = (wanted.helmChart && built) || recorded;
    const hasRevision = wanted.helmChart
      ? wanted.spec.reconcileStrategy === 'Revision' && wanted.source?.kind !== 'HelmRepository'
      : this.context.behaviour.tracksDigests;
    const revision = (!wanted.helmChart && shortDigest(built)) || deployedRevision({ version });
    const key = canonicalJson([specOf(wanted.source), wanted.spec.chart]);
    return { name: String(deployed.name), version, key, revision: hasRevision ? revision : undefined, files };
  }

  private builtRevision({ helmChart, reference }: ChartSpec): string | undefined {
    return stringAt(
      this.context.merge.live.objects.get(fluxName(helmChart ?? reference)),
      'status',
      'artifact',
      'revision',
    );
  }

  /** The generation that the HelmChart will have after the merge. Under `valuesFiles`, it is part of the version. */
  private generationOf(wanted: ChartSpec, earlier: ChartSpec | undefined, deployedVersion = ''): number {
    const live = wanted.helmChart && this.context.merge.live.objects.get(fluxName(wanted.helmChart));
    const isSameObject =
      earlier?.helmChart && wanted.helmChart && fluxName(earlier.helmChart) === fluxName(wanted.helmChart);
    const today =
      live?.metadata.generation ??
      Number((isSameObject && /[+.](\d{1,9})$/.exec(deployedVersion.replace(/^[^+]*/, ''))?.[1]) || 0);
    return today > 0 && isSameSpec(earlier?.spec, wanted.spec) ? today : today + 1;
  }

  /** Whether a folder is as in the commit that Flux has fetched. `undefined` where Git lacks that commit. */
  private async isAsFetched({ reference }: ChartSpec, artifact: Artifact, folder: string) {
    const { checkout } = artifact;
    const commit = commitIn(
      stringAt(this.context.merge.live.objects.get(fluxName(reference)), 'status', 'artifact', 'revision'),
    );
    if (!checkout || !commit || !(await checkout.firstOf([commit]))) return undefined;
    return Boolean(await checkout.isAsIn(commit, artifact.filesBelow(folder), [folder]));
  }
}

const shortDigest = (revision = '') => /sha\d+:([\da-f]{12})/.exec(revision)?.[1];
const deployedRevision = (deployed?: JsonObject) => /\+([\da-f]{12})\b/.exec(String(deployed?.version))?.[1];
