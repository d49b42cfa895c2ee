// The preview of what Flux will do to one release: an uninstall, an install, both, or an upgrade.
import { namespaceExists } from '../../cluster/live-objects.ts';
import {
  type Difference,
  type ReleaseResult,
  SUMMARY_IDS,
  type UpgradeResult,
  worstOutcome,
} from '../../compare/result.ts';
import { valuesOfUnknownOrigin, withPathsMasked } from '../../compare/secret-paths.ts';
import { indexBy, unique } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { dig, type Json, objectAt, stringifyJson } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { flag, withValues } from '../../helm/chart.ts';
import { mayRenderRandomly } from '../../helm/random-values.ts';
import { identityOf, identityOfRef, type KubeObject, nameOf, type ObjectRef, refOf } from '../../manifest/object.ts';
import type { UpgradeContext, UpgradeRequest } from '../../preview/model.ts';
import { previewOf } from '../../preview/preview.ts';
import { previewUninstall, type UninstallOptions, type UninstallPreview } from '../../preview/uninstall.ts';
import { recordedValues } from '../../preview/upgrade.ts';
import type { Release } from '../../release/model.ts';
import type { Effect } from '../../risk/effect.ts';
import type { Writes } from '../together.ts';
import { documentIn } from './chart-in-git.ts';
import type { FluxBehaviour } from './controllers.ts';
import type { Intent } from './intent.ts';
import { asKustomizationsLeaveIt, removerOfPolicy } from './keep-policy.ts';
import type { Merge } from './merge.ts';
import { keyOfObject } from './objects.ts';
import type { ReleaseInputs } from './release-config.ts';
import { fluxUpgradeRequest } from './upgrade.ts';
import { comingFor, isDefinedInTime } from './waiting.ts';

export interface FluxContext extends UpgradeContext {
  behaviour: FluxBehaviour;
  merge: Merge;
}

type Risks = UpgradeResult['attention'];

/** Fills in `writes`, if given. */
export async function previewIntent(context: FluxContext, intent: Intent, writes?: Writes): Promise<ReleaseResult> {
  const { action, inputs, release, secretPaths = [] } = intent;
  const removal = release && action !== 'upgrade' ? await previewRemoval(context, release, intent) : undefined;
  if (writes && removal) writes.uninstall = removal.effects;
  if (action === 'uninstall' && removal) return removal.result;
  if (!inputs) throw new UserError('its chart and values are unknown');
  const leaving = removal && release && { releases: [release], objects: removal.deleted };
  const upgraded = action === 'upgrade' ? release : intent.adopted;
  if (upgraded) {
    const plain = [inputs.values.values, intent.todaysValues, dig(intent.live, 'spec', 'values')];
    for (const text of valuesOfUnknownOrigin(await recordedValues(upgraded), plain))
      context.snapshot.masker.learnWhole(text);
  }
  const [preview, earlier, obstacles] = await Promise.all([
    previewDeploy(context, intent, inputs, upgraded, leaving, writes),
    upgraded &&
      intent.withoutMerge &&
      orUserError(intent.withoutMerge().then((today) => previewDeploy(context, intent, today, upgraded))),
    upgraded ? [] : obstaclesToInstall(context, intent, inputs.helmRelease),
  ]);
  const parted = earlier && !isUserError(earlier) ? withPendingMarked(preview, earlier) : preview;
  const upgrade = parted.upgrade as UpgradeResult;
  const rotations = removal ? await secretsMadeAnew(inputs, removal.deleted, upgrade) : [];
  const attention = [...obstacles, ...rotations, ...(removal?.result.upgrade.attention ?? []), ...upgrade.attention];
  return {
    ...parted,
    ...(removal && { revision: removal.result.revision, chart: removal.result.chart }),
    result: worstOutcome([parted.result, removal?.result.result ?? 'same']),
    values: withPathsMasked(parted.values ?? [], secretPaths, context.snapshot.masker),
    notes: [...(removal?.result.notes ?? []), ...(parted.notes ?? [])],
    upgrade: {
      ...upgrade,
      operation: removal ? 'reinstall' : upgrade.operation,
      attention: attention.sort((a, b) => SUMMARY_IDS.indexOf(a.id) - SUMMARY_IDS.indexOf(b.id)),
      objects: [...(removal?.result.upgrade.objects ?? []), ...upgrade.objects],
    },
  };
}

/**
 * Flux uninstalls with a client for the new targetNamespace. So where that changes, it leaves behind the objects that name
 * no namespace, and deletes their namesakes in the new one.
 */
async function previewRemoval(context: FluxContext, release: Release, intent: Intent): Promise<UninstallPreview> {
  const { key, action, live, namespaces = [], target } = intent;
  // Flux uninstalls a release that moves under the new spec, and one whose HelmRelease is pruned under the old.
  const specs = [live, action === 'reinstall' ? intent.inputs?.helmRelease : undefined].flatMap((each) => each ?? []);
  const asRecorded = await previewFluxUninstall(context, release, specs, { namespaces });
  const isNamespacePruned = namespaces.some(({ metadata }) => metadata.name === release.namespace);
  const moves = action === 'reinstall' && live && keyOfObject(live) === key && target.namespace !== release.namespace;
  if (!moves || isNamespacePruned) return asRecorded;
  const { result, deleted } = await previewFluxUninstall(context, release, specs, {
    namespaces,
    defaultNamespace: target.namespace,
  });
  const gone = new Set(deleted.map(identityOf));
  const left = indexBy(
    asRecorded.deleted.filter((object) => !gone.has(identityOf(object))),
    identityOf,
  );
  const stranded = asRecorded.result.upgrade.attention
    .filter(({ id, object }) => id === 'data-loss' && object && left.has(identityOfRef(object)))
    .map((risk) => ({
      ...risk,
      message: `Flux leaves it behind with no release, and the release in ${target.namespace} starts without its data`,
      remedy: 'move the data first',
    }));
  const names = someOf([...left.values()].map((object) => nameOf(object, release.namespace)));
  const notes = left.size > 0 ? [`Flux leaves ${names} in ${release.namespace}, with no release`] : [];
  const upgrade = { ...result.upgrade, attention: [...stranded, ...result.upgrade.attention] };
  // What stays behind serves the release no more than what is deleted.
  return {
    deleted,
    effects: asRecorded.effects,
    result: { ...result, upgrade, notes: [...notes, ...(result.notes ?? [])] },
  };
}

/** Our render's `lookup` finds the Secrets of today. Flux's comes after the uninstall, and finds none. */
async function secretsMadeAnew(
  { chart, values }: ReleaseInputs,
  deleted: KubeObject[],
  install: UpgradeResult,
): Promise<Risks> {
  if (!mayRenderRandomly((await chart.folder()).files, values.values)) return [];
  const made = new Set(install.objects.map(identityOfRef));
  return deleted
    .filter((object) => object.kind === 'Secret' && made.has(identityOf(object)))
    .map((object) => ({
      id: 'rotated-secret',
      object: refOf(object),
      message: 'the uninstall deletes it, so the chart generates anew any value that it would have looked up',
      remedy: 'give those values to the chart first',
    }));
}

function previewFluxUninstall(
  context: FluxContext,
  release: Release,
  helmReleases: KubeObject[],
  options: UninstallOptions = {},
): Promise<UninstallPreview> {
  const allSay = (field: string, value: Json) =>
    helmReleases.length > 0 && helmReleases.every((each) => dig(each, 'spec', 'uninstall', field) === value);
  return previewUninstall(context, release, {
    noHooks: allSay('disableHooks', true),
    orphans: allSay('deletionPropagation', 'orphan'),
    ...options,
  });
}

async function previewDeploy(
  context: FluxContext,
  { key, target: { name, namespace } }: Intent,
  { helmRelease, chart, values: { values, integers } }: ReleaseInputs,
  release?: Release,
  leaving?: UpgradeRequest['leaving'],
  writes?: Writes,
): Promise<ReleaseResult> {
  const { reference, files } = await chart.folder();
  const given = {
    ...withValues({ reference, args: [], label: `the chart ${documentIn(files, 'Chart.yaml').name}` }, values),
    valueArgs: flag('set', integers),
    ...(dig(helmRelease, 'spec', 'upgrade', 'preserveValues') ? { earlierValues: 'reuse' as const } : {}),
  };
  const beforePruning = (live: KubeObject) => asKustomizationsLeaveIt(context.merge, live);
  const asked = {
    name,
    namespace,
    chart: given,
    leaving,
    coming: dig(helmRelease, 'spec', release ? 'upgrade' : 'install', 'disableWait')
      ? context.merge.coming
      : comingFor(context.merge, key),
    beforePruning,
    onEffects: (deploy: Effect[]) => writes && Object.assign(writes, { deploy }),
    removerOfPolicy: (object: ObjectRef) => removerOfPolicy(context.merge, object),
  };
  const rendersAlike = !mayRenderRandomly(files, values);
  const request = await fluxUpgradeRequest(context, asked, {
    helmRelease,
    behaviour: context.behaviour,
    release,
    rendersAlike,
  });
  return previewOf(context, request, release);
}

async function obstaclesToInstall(
  { snapshot, merge }: FluxContext,
  { key, target, hasKeptHistory }: Intent,
  helmRelease: KubeObject,
): Promise<Risks> {
  const { createNamespace, replace } = objectAt(helmRelease, 'spec', 'install');
  // The HelmRelease itself is stored before Helm can create any namespace.
  const home = helmRelease.metadata.namespace ?? '';
  const needed = unique([home, target.namespace, target.storageNamespace]).filter(
    (name) =>
      !(createNamespace && name === target.namespace && name !== home) &&
      !isDefinedInTime(
        merge,
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
        name === home ? (merge.applied(key)?.by ?? key) : key,
      ),
  );
  const exists = await Promise.all(needed.map((name) => namespaceExists(snapshot.cluster, name)));
  const obstacles = needed
    .filter((_, index) => exists[index] === false)
    .map((name) => ({
      message: `the namespace ${name} does not exist`,
      remedy: name === target.namespace && name !== home ? 'declare it, or set install.createNamespace' : 'declare it',
    }));
  if (hasKeptHistory && !replace)
    obstacles.push({
      message: `the kept history of ${target.name} holds its name, so Helm refuses the install`,
      remedy: 'set install.replace',
    });
  return obstacles.map((obstacle) => ({ id: 'failure', ...obstacle }));
}

const PENDING = 'already pending';

/** Marks as pending each change and risk that `earlier`, the preview without the merge, has too. */
function withPendingMarked(preview: ReleaseResult, earlier: ReleaseResult): ReleaseResult {
  const [now, before] = [preview.upgrade, earlier.upgrade] as [UpgradeResult, UpgradeResult];
  const marked = (differences: Difference[] = [], others: Difference[] = []) => {
    const known = new Set(others.map((difference) => stringifyJson(difference)));
    return differences.map((difference) =>
      known.has(stringifyJson(difference)) ? { ...difference, note: PENDING } : difference,
    );
  };
  const twins = new Map(before.objects.map((object) => [identityOfRef(object), object]));
  const objects = now.objects.map((object) => {
    const twin = twins.get(identityOfRef(object));
    const isPending = twin?.status === object.status && (object.status === 'extra' || object.status === 'missing');
    return {
      ...object,
      differences: marked(object.differences, twin?.differences),
      note: isPending ? PENDING : object.note,
    };
  });
  const known = new Set(before.attention.map((risk) => stringifyJson(risk)));
  const attention = now.attention.map((risk) =>
    known.has(stringifyJson(risk)) ? { ...risk, message: `${risk.message} (${PENDING})` } : risk,
  );
  return { ...preview, values: marked(preview.values, earlier.values), upgrade: { ...now, objects, attention } };
}
