// What `helmfile apply` will do. Only helmfile's call of the diff plugin has all of a release's inputs, so we run
// `helmfile diff` with this program as the plugin, and collect an answer from each call.
import { statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { groupBy, unique } from '../core/collections.ts';
import { fileFailure, isUserError, orUserError, UserError } from '../core/errors.ts';
import { type JsonObject, listAt, own, parseJson, stringAt } from '../core/json.ts';
import { runProgram } from '../core/program.ts';
import { truncated } from '../core/text.ts';
import { helmProgram } from '../helm/helm.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import type { UpgradeContext } from '../preview/model.ts';
import { previewUninstall } from '../preview/uninstall.ts';
import { storedRelease } from '../preview/upgrade.ts';
import { findReleases } from '../release/find.ts';
import { isInstalled } from '../release/model.ts';
import { syncSettingsOf } from './helmfile-args.ts';
import { secretsOfRelease, secretValueTest } from './helmfile-secrets.ts';
import { type PlannedRelease, type PlanResult, plannedRelease, planResult } from './model.ts';
import { freedAmong, type Needing } from './needs.ts';
import { expectPluginCalls, type HelmfileRelease } from './plugin-calls.ts';
import { withSharedObjects } from './shared-objects.ts';
import { withDiffSuppressed } from './suppressed.ts';
import { undeclaredReleases } from './undeclared.ts';

const STATE_NAMES = ['helmfile.yaml', 'helmfile.yaml.gotmpl', 'helmfile.d'];
const LONGEST_ERROR = 600;

export interface HelmfileOptions {
  environment?: string;
  /** The environment in which this program is the plugin `diff`, and Helm reaches the cluster. */
  env: NodeJS.ProcessEnv;
  kubeContext?: string;
  /** Our own flags, to be handed on to each call of the plugin. */
  settings: object;
  contextFor(kubeContext: string): Promise<UpgradeContext>;
}

interface DeclaredRelease extends HelmfileRelease, Needing {
  isWanted: boolean;
  suppressesDiff: boolean;
  selector: string;
}

/** The state file that `path` is, or holds. */
export function helmfileAt(path: string): string | undefined {
  const entry = (name: string) => statSync(name, { throwIfNoEntry: false });
  if (entry(path)?.isFile() || basename(path) === 'helmfile.d') return path;
  return STATE_NAMES.map((name) => join(path, name)).find(entry);
}

export async function planHelmfile(
  context: UpgradeContext,
  state: string,
  options: HelmfileOptions,
): Promise<PlanResult> {
  const { cluster, masker } = context.snapshot;
  const [listed, built, found] = await Promise.all([
    runHelmfile(context, state, ['list', '--skip-charts', '--output=json'], options),
    runHelmfile(context, state, ['build'], options),
    orUserError(findReleases(cluster, {})),
  ]);
  const declared = declaredReleases(listed, built, cluster.connection, state, options.environment);
  // helmfile's errors may quote a secret variable.
  for (const release of declared) secretValueTest(release, masker);
  const removals = new Map<DeclaredRelease, Removal>();
  for (const release of declared.filter(({ isWanted }) => !isWanted)) {
    const found = await orUserError(options.contextFor(release.kubeContext).then((its) => removal(release, its)));
    removals.set(
      release,
      isUserError(found) ? { planned: plannedRelease(release, 'unchecked', found.message) } : found,
    );
  }
  async function diff(only?: DeclaredRelease, freed?: HelmfileRelease['freed']) {
    const { env, answers } = expectPluginCalls(
      options.settings,
      declared.map((release) => ({
        ...release,
        deleted: removals.get(release)?.deleted,
        freed: release === only ? freed : undefined,
      })),
    );
    const args = [...(only ? [`--selector=${only.selector}`] : []), 'diff'];
    const ran = await orUserError(runHelmfile(context, state, args, { ...options, env: { ...options.env, ...env } }));
    return { answers: answers(), failure: isUserError(ran) ? ran : undefined };
  }
  const first = await diff();
  const { failure } = first;
  const byLabel = groupBy(declared, releaseLabel);
  // Only the context tells apart the entries that name one release in several clusters.
  const answerFor = (release: DeclaredRelease, all: PlannedRelease[]) =>
    all.find(
      (answer) =>
        releaseLabel(answer) === releaseLabel(release) &&
        (answer.context === release.kubeContext || byLabel.get(releaseLabel(release))?.length === 1),
    );
  function resultOf(release: DeclaredRelease, { answers, failure }: typeof first): PlannedRelease {
    const result = release.isWanted ? answerFor(release, answers) : removals.get(release)?.planned;
    const known = result ?? plannedRelease(release, 'unchecked', failure?.message ?? 'helmfile did not compare it');
    return { ...known, file: release.file, context: known.context ?? release.kubeContext };
  }
  const alone = new Map<DeclaredRelease, PlannedRelease>();
  for (const release of declared) {
    // One release that helmfile cannot prepare stops it for all, so those without an answer are asked for one by one.
    const isAskedAgain = release.isWanted && failure && !answerFor(release, first.answers);
    alone.set(release, resultOf(release, isAskedAgain ? await diff(release) : first));
  }
  const planned: PlannedRelease[] = [];
  const freedFor = freedAmong(alone);
  for (const [release, result] of alone) {
    // helmfile compares all releases at once, so what one deletes is known only now.
    const freed = release.isWanted ? freedFor(release) : [];
    planned.push(freed.length > 0 ? resultOf(release, await diff(release, freed)) : result);
  }

  const { releases, gaps } = isUserError(found) ? { releases: [], gaps: [found.message] } : found;
  for (const gap of gaps) context.snapshot.log.warn(`the list of undeclared releases is incomplete: ${gap}`);
  const here = new Set(planned.filter((release) => release.context === cluster.connection.context).map(releaseLabel));
  const undeclared = await undeclaredReleases(releases.filter((release) => !here.has(releaseLabel(release))));
  const isExplained = planned.some(({ action }) => action === 'unchecked');
  const judged = withSharedObjects(planned, (_, index) => declared[index]?.sync.apply.takeOwnership === true);
  const shown = judged.map((release, index) =>
    declared[index]?.suppressesDiff ? withDiffSuppressed(release) : release,
  );
  return planResult(shown, undeclared, failure && !isExplained ? [failure.message] : [], masker);
}

type Removal = Pick<HelmfileRelease, 'deleted'> & { planned: PlannedRelease };

async function removal(declared: DeclaredRelease, context: UpgradeContext): Promise<Removal> {
  const release = await storedRelease(context.snapshot.cluster, declared);
  if (!isInstalled(release))
    return { planned: plannedRelease(declared, 'none', 'it has "installed: false", and is not installed') };
  const { result, deleted } = await previewUninstall(context, release);
  return {
    planned: plannedRelease(declared, 'uninstall', 'it has "installed: false"', result),
    deleted: deleted.map(({ apiVersion, kind, metadata: { name, namespace } }) => ({
      apiVersion,
      kind,
      metadata: { name, namespace },
    })),
  };
}

/** For the files of a `helmfile.d`, helmfile puts the working directory in front of a path that is absolute already. */
function sourceOf(document: string, state: string): string | undefined {
  const source = /^# +Source: (.*)/m.exec(document)?.[1];
  const doubled = join(process.cwd(), resolve(state));
  return source?.startsWith(doubled) ? resolve(state) + source.slice(doubled.length) : source;
}

/** `helmfile list` says which releases count, and `helmfile build` where they are declared. */
function declaredReleases(
  listed: string,
  built: string,
  connection: { namespace: string; context: string },
  state: string,
  environment = process.env.HELMFILE_ENVIRONMENT || 'default',
): DeclaredRelease[] {
  const written = parseDocuments(built).flatMap(({ value, text }) => {
    const source = sourceOf(text, state);
    return listAt(value, 'releases').map((release) => ({
      release,
      defaults: own(value, 'helmDefaults'),
      isPrepared: [listAt(release, 'needs'), listAt(release, 'hooks'), listAt(value, 'hooks')].flat().length > 0,
      secrets: secretsOfRelease(release, value, source ?? state, state),
      file: source && relative(dirname(state), source),
      kubeContext:
        stringAt(release, 'kubeContext') ||
        stringAt(value, 'environments', environment, 'kubeContext') ||
        stringAt(value, 'helmDefaults', 'kubeContext'),
    }));
  });
  const entries = listAt(parseJson(listed.trim() || '[]')) as JsonObject[];
  return entries
    .filter(({ enabled }) => enabled)
    .map(({ name, namespace, installed }) => {
      const isIt = ({ release }: (typeof written)[number]) =>
        own(release, 'name') === name && (own(release, 'namespace') ?? namespace) === namespace;
      const [{ release, defaults, file, kubeContext, secrets, isPrepared } = {}] = written.some(isIt)
        ? written.splice(written.findIndex(isIt), 1)
        : [];
      const sync = syncSettingsOf(release, defaults);
      return {
        name: String(name),
        namespace: String(namespace || connection.namespace),
        isWanted: installed === true,
        suppressesDiff: own(release, 'suppressDiff') === true,
        selector: [`name=${name}`, ...(namespace ? [`namespace=${namespace}`] : [])].join(),
        file,
        kubeContext: kubeContext || connection.context,
        sync,
        needs: listAt(release, 'needs').map(String),
        mayGetNamespace: isPrepared === true || sync.createsNamespace,
        secretVariables: [],
        ...secrets,
      };
    });
}

async function runHelmfile({ snapshot }: UpgradeContext, state: string, args: string[], options: HelmfileOptions) {
  const { environment, kubeContext, env } = options;
  const flags = Object.entries({ file: state, environment, 'kube-context': kubeContext, 'helm-binary': helmProgram() });
  const given = flags.flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
  const { code, stdout, stderr } = await runProgram('helmfile', ['--no-color', ...given, ...args], {
    env: { ...env, HELMFILE_UPGRADE_NOTICE_DISABLED: '1' },
  }).catch((error) => {
    throw new UserError(`cannot run helmfile: ${fileFailure(error)}; put it on the PATH`, { cause: error });
  });
  if (code === 0) return stdout;
  // Around the cause, helmfile prints whole command lines, which may hold values.
  const causes = unique(
    stderr.match(/(?<=^\s*Error: ).*/gm) ?? [
      stderr
        .trim()
        .split('\n')
        .findLast((line) => /^in |^err/.test(line)) ?? stderr.trim(),
    ],
  );
  throw new UserError(`helmfile says: ${truncated(snapshot.masker.text(causes.join('; ')), LONGEST_ERROR)}`);
}
