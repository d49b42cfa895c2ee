// What merging a Flux checkout will do: decides for every HelmRelease, and renders only those that Flux will act on.
import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import { isForbidden, unless } from '../../cluster/api-error.ts';
import { SUMMARY_IDS, worstOutcome } from '../../compare/result.ts';
import { groupBy } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { canonicalJson, dig } from '../../core/json.ts';
import { Repositories } from '../../helm/repositories.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { identityOf } from '../../manifest/object.ts';
import type { UpgradeContext } from '../../preview/model.ts';
import { findReleases } from '../../release/find.ts';
import { currentRecord, type Release } from '../../release/model.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Checkout } from '../checkout.ts';
import {
  inDoubt,
  type PlainObject,
  type PlannedRelease,
  type PlanResult,
  plannedRelease,
  planResult,
} from '../model.ts';
import { withSharedObjects } from '../shared-objects.ts';
import type { Writes } from '../together.ts';
import { undeclaredReleases } from '../undeclared.ts';
import { checkoutsBehind } from './behind.ts';
import { beyondReleases, unfollowedChanges } from './beyond-releases.ts';
import { Builder } from './build.ts';
import { Charts } from './charts.ts';
import { behaviourOfFlux, type FluxBehaviour } from './controllers.ts';
import { previewCorrection } from './correction.ts';
import { learnDecrypted } from './decrypted.ts';
import { addEarlyBuilds } from './early-builds.ts';
import { changesToEncryptedFiles } from './encrypted-files.ts';
import { type Forecast, holdsBack, waitingWriters, withLaterRisks, withWaitTold } from './held-back.ts';
import { type Intent, recordKey } from './intent.ts';
import { Intents } from './intents.ts';
import { mergeOf } from './kustomizations.ts';
import { LiveFlux } from './live.ts';
import { harmsInRace } from './losses.ts';
import { fluxName, GIT_REPOSITORY, specOf } from './objects.ts';
import type { ForeseenRelease } from './prerequisites.ts';
import { type FluxContext, previewIntent } from './preview.ts';
import { refusalsIn } from './refusals.ts';
import { type FolderMapping, followersOf, Sources } from './sources.ts';
import { Inventories } from './touched.ts';
import { isUndeployable } from './undeployable.ts';
import { unmodelledChanges } from './unmodelled.ts';
import { renderCheck, withRisksOfMerge } from './whole-merge.ts';

export interface FluxOptions {
  sources: FolderMapping[];
  charts: FolderMapping[];
  allowRemoteBases?: boolean;
}

const SOURCE_KINDS = ['GitRepository', 'OCIRepository', 'Bucket'];

export async function planFlux(context: UpgradeContext, checkout: Checkout, options: FluxOptions): Promise<PlanResult> {
  const { snapshot, helm } = context;
  const { cluster, masker, log } = snapshot;
  const controllers = behaviourOfFlux(snapshot);
  const [live, behaviour, { releases, gaps }] = await Promise.all([
    LiveFlux.read(snapshot, controllers),
    controllers,
    findReleases(cluster, {}),
    checkout.remotes(),
  ]);
  if (live.ofKind('Kustomization').length === 0) {
    throw new UserError(
      `${checkout.root} has no helmfile, and context "${cluster.connection.context}" has no Kustomization of Flux; check the folder and the context`,
    );
  }
  // A release whose record cannot be seen would pass as a new one.
  if (gaps[0]) throw new UserError(`cannot tell which releases exist: ${gaps[0]}`);
  const sources = await Sources.of(checkout, options.sources, live.ofKind('GitRepository'));
  const builder = new Builder(masker, { ...options, ...behaviour });
  log.progress('building the Kustomizations');
  const inputs = {
    sources,
    builder,
    behaviour,
    releases,
    mappings: options.charts,
    repositories: new Repositories(helm),
  };
  let forecast = await forecastOf(context, inputs, live);
  const { merge, intents } = forecast;
  if ([...merge.outcomes.values()].every(({ state }) => state === 'elsewhere'))
    throw new UserError(`no Kustomization in the cluster reads from ${checkout.root}; check --source and the context`);
  if (await holdsBack(forecast)) {
    const gone = new Set([...live.objects.values()].filter((object) => merge.whyAtRisk(object)));
    const later = await forecastOf(context, inputs, live.resumed(gone, behaviour.overriddenManagers), forecast);
    forecast = { ...forecast, ...withLaterRisks(forecast, later) };
  }
  const { errors, attention, plainObjects } = forecast;
  const planned = forecast.releases.map((release) => withWaitTold(merge, release));
  const owners = new Map(intents.flatMap(({ release, undeclared }) => (release ? [[release, undeclared]] : [])));
  const [undeclared, behind] = await Promise.all([
    undeclaredReleases(releases, owners),
    checkoutsBehind(merge, sources, checkout),
  ]);
  const plan = planResult(planned, undeclared, errors, masker, attention);
  const mask = (text: string) => masker.knownSecrets(text);
  const ifAny = (texts: string[]) => (texts.length > 0 ? texts.map(mask) : undefined);
  // A variable from a Secret may be part of a name.
  const masked = (object: PlainObject) => ({
    ...object,
    name: mask(object.name),
    namespace: object.namespace && mask(object.namespace),
  });
  return {
    behind: ifAny(behind),
    ...plan,
    plainObjects: plainObjects && { ...plainObjects, objects: plainObjects.objects.map(masked) },
    waiting: ifAny(waitingWriters(forecast)),
    encrypted: ifAny(forecast.encrypted),
  };
}

interface Inputs {
  sources: Sources;
  builder: Builder;
  behaviour: FluxBehaviour;
  releases: Release[];
  mappings: FolderMapping[];
  repositories: Repositories;
}

/** `sooner` is an earlier forecast, whose previews serve for the releases that Flux deploys alike in this one. */
async function forecastOf(
  context: UpgradeContext,
  { sources, builder, behaviour, releases, mappings, repositories }: Inputs,
  live: LiveFlux,
  sooner?: Forecast,
): Promise<Forecast & { intents: Intent[]; encrypted: string[] }> {
  const { snapshot } = context;
  const { masker } = snapshot;
  const walk = { live, inventories: new Inventories(snapshot, live), sources, builder, masker };
  const merge = await mergeOf(walk);
  const [encrypted] = await Promise.all([changesToEncryptedFiles(walk, merge), learnDecrypted(walk, merge)]);
  await addEarlyBuilds(walk, merge);
  const outcomes = [...merge.outcomes];
  const charts = new Charts({ merge, sources, behaviour, repositories, mappings });
  const previewed = new Map(sooner?.releases.map((release) => [essenceOf(release.intent), release]));
  const [found, refusals] = await Promise.all([
    new Intents(merge, charts, releases, masker).all(),
    refusalsIn(snapshot, merge),
  ]);
  const intents = withSharedReleases(found).map((intent): Intent => {
    const reason = refusals.get(intent.key);
    return reason ? { ...intent, action: 'unchecked', reason, pending: undefined, ineffective: undefined } : intent;
  });
  const fluxContext = { ...context, behaviour, merge };
  const limitToCores = pLimit(availableParallelism() + 1);
  const reported = new Set(
    intents.flatMap(({ action, namespaces = [] }) => (action === 'none' ? [] : namespaces.map(identityOf))),
  );
  const foreseeing = Promise.all(
    intents
      .filter(({ undeclared }) => !undeclared)
      .map(async (intent): Promise<ForeseenRelease> => {
        const known = sooner && previewed.get(essenceOf(intent));
        if (known) return { ...known, intent };
        const writes = { uninstall: [], deploy: [] };
        return { intent, writes, planned: await limitToCores(() => resultWithRaces(fluxContext, intent, writes)) };
      }),
  );
  const [foreseen, beyond] = await Promise.all([
    foreseeing,
    beyondReleases(snapshot, merge, behaviour, reported, foreseeing),
  ]);
  const together = await withRisksOfMerge(snapshot, foreseen, beyond);
  const trusted = await limitToCores.map(
    together.releases,
    renderCheck(fluxContext, together.releases, beyond.effects),
  );
  const planned = withSharedObjects(trusted, ({ action }, index) => {
    const helmRelease = foreseen[index]?.intent.inputs?.helmRelease;
    return !dig(helmRelease, 'spec', action === 'upgrade' ? 'upgrade' : 'install', 'disableTakeOwnership');
  });
  const failing = new Set([
    ...refusals.keys(),
    ...beyond.attention.flatMap(({ id, object }) => (id === 'failure' && object ? fluxName(object) : [])),
  ]);
  const errors = [
    ...outcomes.flatMap(([key, outcome]) => (outcome.state === 'failed' ? `${key}: ${outcome.why}` : [])),
    ...sources
      .idleMappings(SOURCE_KINDS.flatMap((kind) => merge.ofKind(kind)))
      .map(({ name }) => `--source ${name} names no source`),
    ...[...refusals].flatMap(([key, reason]) => (key.startsWith('HelmRelease/') ? [] : reason)),
    ...beyond.errors,
    ...encrypted.errors,
    ...unmodelledChanges(merge, failing),
    ...unfollowedChanges(merge, planned),
  ];
  const judged = foreseen.map((release, index) => ({ ...release, planned: planned[index] as PlannedRelease }));
  return {
    ...beyond,
    attention: together.attention,
    merge,
    intents,
    releases: judged,
    errors,
    encrypted: encrypted.notes,
  };
}

const essenceOf = ({ key, action, reason, inputs, races = [] }: Intent) =>
  canonicalJson([
    key,
    action,
    reason,
    specOf(inputs?.helmRelease),
    inputs?.values.values,
    races.map(({ race }) => race),
  ]);

/** Whether the cluster's Flux reads from the checkout. */
export async function isFollowedByFlux(snapshot: Snapshot, checkout: Checkout): Promise<boolean> {
  if ((await checkout.remotes()).length === 0) return false;
  const resource = await unless(isUserError, snapshot.cluster.discovery.find(GIT_REPOSITORY));
  const repositories = resource && (await unless(isForbidden, snapshot.list(resource, '')));
  return (await followersOf(checkout, repositories ?? [])).length > 0;
}

/** Two HelmReleases may name one release: at once, which is a fault, or one after the other. */
function withSharedReleases(intents: Intent[]): Intent[] {
  const here = intents.filter(({ inputs, action }) => inputs || action === 'uninstall');
  const replaced = new Map<Intent, Intent[]>();
  for (const group of groupBy(here, ({ target }) => recordKey(target)).values()) {
    const leaving = group.find(({ action }) => action === 'uninstall');
    const [staying, rival] = group.filter((intent) => intent !== leaving);
    if (staying && rival) {
      const reason = `${staying.key} and ${rival.key} both name this release, and will upgrade it in turn`;
      for (const intent of group)
        replaced.set(
          intent,
          intent === staying ? [{ ...staying, action: 'unchecked', reason, undeclared: undefined }] : [],
        );
    } else if (staying && leaving) {
      const reason = `${leaving.key} is deleted, which uninstalls the release that ${staying.key} names`;
      replaced.set(leaving, []).set(staying, [
        {
          ...staying,
          action: 'reinstall',
          reason,
          live: leaving.live,
          namespaces: leaving.namespaces,
          pending: undefined,
        },
      ]);
    }
  }
  return intents.flatMap((intent) => replaced.get(intent) ?? intent);
}

/** Adds the harms of intermediate states. One in which Flux deploys is a change, even if the final state is today's. */
async function resultWithRaces(context: FluxContext, intent: Intent, writes: Writes): Promise<PlannedRelease> {
  let planned = await resultOf(context, intent, writes);
  let unknown: string | undefined;
  let isTold = false;
  for (const { race, remedy, ...passing } of planned.action === 'unchecked' ? [] : (intent.races ?? [])) {
    const preview = await orUserError(
      unless(isUndeployable, previewIntent(context, { ...intent, ...passing, withoutMerge: undefined })),
    );
    if (isUserError(preview)) {
      unknown ??= `${preview.message}; Flux may ${passing.action} it in a race, with ${race}`;
      continue;
    }
    if (preview?.result === 'incomplete' && planned.result !== 'incomplete')
      unknown ??= `not all its objects can be read; Flux may ${passing.action} it in a race, with ${race}`;
    if (!preview?.upgrade) continue;
    const known = planned.upgrade?.attention ?? [];
    const harms = harmsInRace(preview.upgrade.attention, `${passing.action} with ${race}`, known, remedy);
    const reason = `Flux may ${passing.action} it in a race, with ${race}`;
    if (planned.action === 'none') {
      const result = worstOutcome([preview.result, 'different']);
      const said = planned.ineffective ? `${planned.reason}; ${reason}` : reason;
      planned = { ...planned, ...preview, action: passing.action, reason: said, result };
    } else if (harms.length === 0) continue;
    else if (!isTold) planned = { ...planned, reason: `${planned.reason}; ${reason}` };
    isTold = true;
    const attention = [...harms, ...known].sort((a, b) => SUMMARY_IDS.indexOf(a.id) - SUMMARY_IDS.indexOf(b.id));
    planned = { ...planned, pending: undefined, upgrade: { ...(planned.upgrade ?? preview.upgrade), attention } };
  }
  return unknown ? inDoubt(planned, unknown) : planned;
}

async function resultOf(context: FluxContext, intent: Intent, writes: Writes): Promise<PlannedRelease> {
  const { target, action, reason, file, pending, ineffective, release, notes = [] } = intent;
  const details = { file, pending, ineffective, notes, revision: release ? currentRecord(release).revision : 0 };
  const { correction } = intent;
  if (action === 'none' && correction && release) {
    const undone = await orUserError(previewCorrection(context, release, correction.ignore));
    if (isUserError(undone))
      return plannedRelease(target, 'unchecked', `${undone.message}; ${correction.why}`, details);
    if (undone)
      return plannedRelease(target, action, `${correction.why}, so Flux undoes its drift at once`, {
        ...details,
        ...undone,
      });
  }
  if (action === 'none' || action === 'unchecked')
    return plannedRelease(target, action, reason, {
      ...details,
      untouched: ineffective ? undefined : intent.untouched,
    });
  context.snapshot.log.progress(`previewing ${releaseLabel(target)}`);
  const preview = await orUserError(previewIntent(context, intent, writes));
  if (isUserError(preview))
    return plannedRelease(
      target,
      'unchecked',
      `${preview.message}; Flux will try to ${action} it, since ${reason}`,
      details,
    );
  const result = preview.result === 'incomplete' ? 'incomplete' : 'different';
  return plannedRelease(target, action, reason, {
    ...details,
    ...preview,
    result,
    notes: [...notes, ...(preview.notes ?? [])],
  });
}
