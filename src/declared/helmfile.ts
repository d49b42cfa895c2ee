// What `helmfile apply` will do. Only helmfile's call of the diff plugin has all of a release's inputs, so we run
// `helmfile diff` with this program as the plugin, and collect an answer from each call.
import { statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { unless } from '../cluster/api-error.ts';
import type { ContextResult } from '../compare/result.ts';
import { cached, groupBy, once, unique } from '../core/collections.ts';
import { fileFailure, ifPossible, isUserError, orUserError, startEarly, UserError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { runProgram } from '../core/program.ts';
import { truncated } from '../core/text.ts';
import { helmProgram } from '../helm/helm.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { UpgradeContext } from '../preview/model.ts';
import { previewUninstall } from '../preview/uninstall.ts';
import { storedRelease } from '../preview/upgrade.ts';
import { findReleases } from '../release/find.ts';
import { isInstalled, type Release } from '../release/model.ts';
import type { Effect } from '../risk/effect.ts';
import type { Masker } from '../secrets/masker.ts';
import { Checkout } from './checkout.ts';
import { evidenceIn, formerContexts, withDataLeftBehind } from './helmfile-moves.ts';
import {
  type DeclaredRelease,
  declaredReleases,
  entriesIn,
  environmentsIn,
  type HelmDefaults,
  helmfileSelectorOf,
} from './helmfile-releases.ts';
import { secretValueTest, withoutSecretVariables } from './helmfile-secrets.ts';
import { changesBefore, type Foreseen, judgedTogether } from './helmfile-together.ts';
import { type PlannedRelease, type PlanResult, plannedRelease, planResult, type UndeclaredRelease } from './model.ts';
import { freedAmong } from './needs.ts';
import { expectPluginCalls, type HelmfileRelease, type PluginAnswer } from './plugin-calls.ts';
import { withSharedObjects } from './shared-objects.ts';
import { withDiffSuppressed } from './suppressed.ts';
import { undeclaredReleases } from './undeclared.ts';
import { learnWrittenSecrets } from './written-secrets.ts';

const STATE_NAMES = ['helmfile.yaml', 'helmfile.yaml.gotmpl', 'helmfile.d'];
const LIST = ['list', '--skip-charts', '--output=json'];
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
  const { environment = process.env.HELMFILE_ENVIRONMENT || 'default', env } = options;
  const learnSecrets = once(() => learnSecretsAround(state, masker));
  const run = (args: string[], given: HelmfileOptions) => runHelmfile(state, args, given, masker, learnSecrets);
  const [listed, whole] = await Promise.all([run(LIST, options), orUserError(run(['build'], options))]);
  // One kustomization that fails stops the build of all, so the releases are then built one by one.
  const parts = new Map<string, string | UserError>();
  for (const selector of isUserError(whole) ? unique(entriesIn(listed).map(helmfileSelectorOf)) : [])
    parts.set(selector, await orUserError(run([`--selector=${selector}`, 'build'], options)));
  const built = [whole, ...parts.values()].filter((part) => !isUserError(part)).join('\n');
  if (isUserError(whole) && !built) throw whole;
  const opened = new Map<string, Promise<UpgradeContext>>();
  const contextFor = (name: string) => cached(opened, name, () => options.contextFor(name));
  const helm: HelmDefaults = {
    context: options.kubeContext || env.HELM_KUBECONTEXT || cluster.connection.context,
    // A context that cannot be opened makes its releases `unchecked` later.
    namespaceIn: async (name) =>
      env.HELM_NAMESPACE ||
      (await unless(isUserError, contextFor(name)))?.snapshot.cluster.connection.namespace ||
      'default',
  };
  const all = await declaredReleases(listed, built, helm, state, environment);
  const declared = all.filter(({ isEnabled }) => isEnabled);
  const byContext =
    declared.length > 0 ? groupBy(declared, ({ kubeContext }) => kubeContext) : new Map([[helm.context, []]]);
  const searches = new Map<string, Promise<{ name: string; its?: UpgradeContext; others: Release[] }>>();
  const search = (name: string) =>
    cached(searches, name, async () => {
      const its = await unless(isUserError, contextFor(name));
      return { name, its, others: its ? await othersIn(its, byContext.get(name) ?? []) : [] };
    });
  const searching = startEarly(Promise.all([...byContext.keys()].map(search)));
  // helmfile's errors may quote a secret variable.
  for (const release of declared) secretValueTest(release, masker);
  const removals = new Map<DeclaredRelease, Removal>();
  for (const release of declared.filter(({ isWanted }) => !isWanted)) {
    const found = await orUserError(contextFor(release.kubeContext).then((its) => removal(release, its)));
    removals.set(
      release,
      isUserError(found) ? { planned: plannedRelease(release, 'unchecked', found.message) } : found,
    );
  }
  /** `only` are the releases to compare, if not all, with what is known of the others by now. */
  async function diff(only = new Map<DeclaredRelease, Pick<HelmfileRelease, 'freed' | 'changedBefore'>>()) {
    const { env, answers } = expectPluginCalls(
      options.settings,
      declared.map((release) => ({ ...release, deleted: removals.get(release)?.deleted, ...only.get(release) })),
    );
    const args = [...[...only.keys()].map(({ selector }) => `--selector=${selector}`), 'diff'];
    const ran = await orUserError(run(args, { ...options, env: { ...options.env, ...env } }));
    return { answers: answers(), failure: isUserError(ran) ? ran : undefined };
  }
  const first = await diff();
  const { failure } = first;
  const byLabel = groupBy(declared, releaseLabel);
  // Only the context tells apart the entries that name one release in several clusters.
  const answerFor = (release: DeclaredRelease, all: PluginAnswer[]) =>
    all.find(
      ({ planned }) =>
        releaseLabel(planned) === releaseLabel(release) &&
        (planned.context === release.kubeContext || byLabel.get(releaseLabel(release))?.length === 1),
    );
  function resultOf(release: DeclaredRelease, { answers, failure }: typeof first): Foreseen {
    const [part, nothing] = [parts.get(release.selector), { uninstall: [], deploy: [] }];
    if (isUserError(part))
      return {
        ...nothing,
        planned: plannedRelease(release, 'unchecked', part.message, { context: release.kubeContext }),
      };
    const result = release.isWanted ? answerFor(release, answers) : removals.get(release);
    const known =
      result?.planned ?? plannedRelease(release, 'unchecked', failure?.message ?? 'helmfile did not compare it');
    const planned = { ...known, file: release.file, context: known.context ?? release.kubeContext };
    return { ...nothing, ...result, planned };
  }
  const foreseen = new Map<DeclaredRelease, Foreseen>();
  for (const release of declared) {
    // One release that helmfile cannot prepare stops it for all, so those without an answer are asked for one by one.
    const isAskedAgain =
      release.isWanted && !isUserError(parts.get(release.selector)) && failure && !answerFor(release, first.answers);
    foreseen.set(release, resultOf(release, isAskedAgain ? await diff(new Map([[release, {}]])) : first));
  }
  // helmfile compares all releases at once, so what one deletes or changes is known only now.
  const freedFor = freedAmong(new Map([...foreseen].map(([release, { planned }]) => [release, planned])));
  const changes = changesBefore(foreseen);
  const affected = new Map(
    declared
      .filter(({ isWanted }) => isWanted)
      .map((release) => [release, { freed: freedFor(release), changedBefore: changes.get(release) }] as const)
      .filter(([, { freed, changedBefore }]) => freed.length > 0 || changedBefore),
  );
  if (affected.size > 0) {
    const second = await diff(affected);
    for (const release of affected.keys()) foreseen.set(release, resultOf(release, second));
  }
  const planned = await judgedTogether(foreseen, contextFor);

  const searched = await searching;
  const [environments, lists] = [environmentsIn(built), new Map<string, Promise<JsonObject[]>>()];
  environments.delete(environment);
  const evidence = evidenceIn(state, {
    all,
    environments,
    list: (other) =>
      cached(lists, other, async () =>
        entriesIn((await unless(isUserError, run(LIST, { ...options, environment: other }))) ?? ''),
      ),
  });
  const undeclared: UndeclaredRelease[] = [];
  for (const { name, others } of searched)
    for (const release of await undeclaredReleases(others))
      undeclared.push(searched.length > 1 ? { context: name, ...release } : release);
  const former = new Map<string, Promise<string[]>>();
  for (const [index, release] of declared.entries()) {
    if (planned[index]?.action !== 'install') continue;
    const { file, kubeContext } = release;
    const left = await cached(former, `${file} ${kubeContext}`, () => formerContexts(state, release, helm.context));
    for (const name of unique([...byContext.keys(), ...left])) {
      const { its, others } = await search(name);
      if (!its) continue;
      const [there, elsewhere] = [
        evidence(name, await helm.namespaceIn(name)),
        name === kubeContext ? undefined : name,
      ];
      planned[index] = await withDataLeftBehind(its, planned[index] as PlannedRelease, others, there, elsewhere);
    }
  }
  const isExplained = planned.some(({ action }) => action === 'unchecked');
  if (isExplained) await learnSecrets();
  const judged = withSharedObjects(planned, (_, index) => declared[index]?.sync.apply.takeOwnership === true);
  const shown = judged.map((release, index) =>
    declared[index]?.suppressesDiff ? withDiffSuppressed(release) : release,
  );
  const { result, ...plan } = planResult(shown, undeclared, failure && !isExplained ? [failure.message] : [], masker);
  const contexts = searched.map(
    ({ name, its }): ContextResult => ({ name, status: its && !plan.errors ? 'read' : 'partial' }),
  );
  return { result, contexts, ...plan };
}

type Removal = Pick<HelmfileRelease, 'deleted'> & { planned: PlannedRelease; uninstall?: Effect[] };

async function removal(declared: DeclaredRelease, context: UpgradeContext): Promise<Removal> {
  const release = await storedRelease(context.snapshot.cluster, declared);
  if (!isInstalled(release))
    return { planned: plannedRelease(declared, 'none', 'it has "installed: false", and is not installed') };
  const { result, deleted, effects } = await previewUninstall(context, release);
  return {
    planned: plannedRelease(declared, 'uninstall', 'it has "installed: false"', result),
    uninstall: effects,
    deleted: deleted.map(({ apiVersion, kind, metadata: { name, namespace } }) => ({
      apiVersion,
      kind,
      metadata: { name, namespace },
    })),
  };
}

/** The releases in one context that this run does not declare. */
async function othersIn(context: UpgradeContext, declared: DeclaredRelease[]) {
  const found = await orUserError(findReleases(context.snapshot.cluster, {}));
  const { releases, gaps } = isUserError(found) ? { releases: [], gaps: [found.message] } : found;
  for (const gap of gaps) context.snapshot.log.warn(`the list of undeclared releases is incomplete: ${gap}`);
  const labels = new Set(declared.map(releaseLabel));
  return releases.filter((release) => !labels.has(releaseLabel(release)));
}

/** helmfile runs kustomize and Helm on whatever a release names, and hands on their errors. */
async function learnSecretsAround(state: string, masker: Masker): Promise<void> {
  const checkout = await Checkout.around(dirname(state));
  learnWrittenSecrets(ifPossible(checkout.files) ?? new Set(), (file) => String(checkout.read(file)), masker);
}

async function runHelmfile(
  state: string,
  args: string[],
  options: HelmfileOptions,
  masker: Masker,
  learnSecrets: () => Promise<void>,
) {
  const { environment, kubeContext, env } = options;
  const flags = Object.entries({ file: state, environment, 'kube-context': kubeContext, 'helm-binary': helmProgram() });
  const given = flags.flatMap(([name, value]) => (value ? `--${name}=${value}` : []));
  const { code, stdout, stderr } = await runProgram('helmfile', ['--no-color', ...given, ...args], {
    env: { ...env, HELMFILE_UPGRADE_NOTICE_DISABLED: '1' },
  }).catch((error) => {
    throw new UserError(`cannot run helmfile: ${fileFailure(error)}; put it on the PATH`, { cause: error });
  });
  if (code === 0) return stdout;
  await learnSecrets();
  // Around the cause, helmfile prints whole command lines, which may hold values.
  const causes = unique(
    stderr.match(/(?<=^\s*Error: ).*/gm) ?? [
      stderr
        .trim()
        .split('\n')
        .findLast((line) => /^in |^err/.test(line)) ?? stderr.trim(),
    ],
  );
  throw new UserError(
    `helmfile says: ${truncated(causes.map((cause) => withoutSecretVariables(cause, masker, env)).join('; '), LONGEST_ERROR)}`,
  );
}
