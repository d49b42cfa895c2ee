// What a merge does besides changing the declared HelmReleases: harm that Kustomizations do to plain objects, and
// changes to objects that generate further releases, such as a ResourceSet, whose effect we cannot predict.
import type { Observed } from '../../cluster/live-objects.ts';
import type { ObjectResult, UpgradeResult } from '../../compare/result.ts';
import { compareText, unique } from '../../core/collections.ts';
import { isUserError, orUserError } from '../../core/errors.ts';
import { jsonEqual, stringifyJson } from '../../core/json.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { identityOf, identityOfRef, type KubeObject, nameOf, shownRefOf } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Effect } from '../../risk/effect.ts';
import type { PlainObject, PlannedRelease, PlanResult } from '../model.ts';
import { changesBehaviour, type FluxBehaviour } from './controllers.ts';
import { brokenDependencies } from './dependencies.ts';
import { ciphertextsIn } from './encrypted.ts';
import { supersededTest } from './generated.ts';
import { changesByApply, inventoryOf, isFluxInput } from './live.ts';
import { type FluxWrite, harmsInRace, risksOfWrites } from './losses.ts';
import { type BuildOutcome, buildContains, type Merge } from './merge.ts';
import { FLUX_KINDS, fluxName, isAmong, keyOfObject, referenceTo, specOf } from './objects.ts';
import { contestedObjects } from './overwritten.ts';
import { type AppliedWrite, appliedObjects, failsOn } from './plain-writes.ts';
import { type ForeseenRelease, missingPrerequisites } from './prerequisites.ts';
import { brokenReferences } from './references.ts';
import { suppliesOf } from './supplies.ts';

export interface BeyondReleases {
  attention: UpgradeResult['attention'];
  plainObjects: PlanResult['plainObjects'];
  /** What Kustomizations do to plain objects. */
  effects: Effect[];
  /** The Kustomizations that do so because of the merge. */
  writers: string[];
  /** What could not be checked. */
  errors: string[];
}

const RESOURCE_SET = { apiVersion: 'fluxcd.controlplane.io/v1', kind: 'ResourceSet' };
const FLUX_INSTANCE = { ...RESOURCE_SET, kind: 'FluxInstance' };
const MAKE_RELEASES = /\b(HelmRelease|Kustomization)\b/;

const makesReleases = (object: KubeObject) =>
  isAmong([RESOURCE_SET], object) && MAKE_RELEASES.test(stringifyJson(specOf(object)));

/** `reported` has the identities of the objects whose loss a release's own preview names already. */
export async function beyondReleases(
  snapshot: Snapshot,
  merge: Merge,
  behaviour: FluxBehaviour,
  reported: Set<string>,
  releases: Promise<ForeseenRelease[]>,
): Promise<BeyondReleases> {
  const errors: string[] = [];
  const checked = async <T>(finding: Promise<T[]>) => {
    const found = await orUserError(finding);
    if (isUserError(found)) errors.push(found.message);
    return isUserError(found) ? [] : found;
  };
  const built = [...merge.outcomes.values()].filter(({ state }) => state === 'built');
  const [pruned, applied, makers, arriving] = await Promise.all([
    prunedObjects(snapshot, merge, errors),
    checked(appliedObjects(snapshot, merge.live.edits, built, releases, errors)),
    checked(changedOperatorObjects(merge, built)),
    checked(arrivingFluxObjects(snapshot, merge)),
  ]);
  for (const maker of [...makers, ...pruned.map(({ live }) => live).filter(makesReleases)])
    errors.push(`the merge reaches ${nameOf(maker)}, and what that does to the releases which it makes cannot be told`);
  for (const { action, object, before, after } of applied.flatMap(({ effects }) => effects))
    if (action === 'update' && before && after && changesBehaviour(before, after))
      errors.push(`the merge changes how ${nameOf(object)} builds or deploys, and what Flux then does cannot be told`);
  const isSuperseded = supersededTest(applied.filter(({ isNew }) => isNew).map(({ object }) => object));
  const deletions = pruned
    .filter(({ live }) => !reported.has(identityOf(live)))
    .map(
      ({ live, why }): FluxWrite => ({
        effects: [{ action: 'delete', object: live, before: live }],
        why,
        pruned: merge.comesBack(live) ? 'for-a-moment' : 'for-good',
        isInput: live.kind !== 'Namespace' && merge.live.wasLookedUp(referenceTo(live)),
        isSuperseded: isSuperseded(live),
        remedy:
          merge.live.holdersOf(live).length > 1
            ? 'to keep it, let the Kustomizations drop it while they have prune: false'
            : 'to keep it, annotate it with kustomize.toolkit.fluxcd.io/prune: disabled in Git, and merge that first',
      }),
    );
  const missing = await missingPrerequisites(snapshot, merge, [...applied, ...arriving], await releases);
  const refused = arriving.filter(({ object }) => missing.has(identityOf(object)));
  const pending = new Set<string>();
  for (const by of unique(applied.map(({ by }) => by)))
    if (await merge.outcomes.get(by)?.isPending?.()) pending.add(by);
  const judged = [...applied, ...refused].map((write): AppliedWrite => {
    const lacking = missing.get(identityOf(write.object));
    return lacking
      ? { ...write, failures: [lacking], why: failsOn(write.by), remedy: undefined }
      : { ...write, isPending: pending.has(write.by) };
  });
  const supplies = suppliesOf(merge, applied, await releases);
  const [stalls, risks] = await Promise.all([
    brokenReferences(snapshot, merge, behaviour, new Set(pruned.map(({ live }) => identityOf(live))), supplies),
    risksOfWrites(snapshot, [...judged.filter(isJudged), ...deletions], supplies.settles),
  ]);
  const attention = [...brokenDependencies(merge), ...stalls, ...risks, ...contestedObjects(merge, applied)];
  for (const [key, builds] of merge.earlyBuilds) {
    const final = merge.outcomes.get(key)?.objects;
    for (const { kustomization, objects, race } of builds) {
      const passing = new Map([...objects].filter(([identity, object]) => !jsonEqual(object, final?.get(identity))));
      const writes = await checked(
        appliedObjects(snapshot, merge.live.edits, [{ kustomization, objects: passing }], releases, errors),
      );
      const found = await risksOfWrites(snapshot, writes.filter(isJudged), supplies.settles);
      // An apply that the server refuses changes nothing, and Flux tries again.
      const harms = found.filter(({ id }) => id !== 'failure');
      attention.push(...harmsInRace(harms, `apply ${race}`, attention));
    }
  }
  const created = applied.filter(({ isNew }) => isNew).length;
  const objects = applied
    .map(
      ({ effects: [effect], object, isNew }): PlainObject => ({
        ...shownRefOf(effect?.object ?? object),
        action: isNew ? 'create' : 'change',
      }),
    )
    .sort((a, b) => compareText(identityOfRef(a), identityOfRef(b)));
  const plainObjects = applied.length > 0 ? { created, changed: applied.length - created, objects } : undefined;
  const effects = [...applied, ...deletions].flatMap((write) => write.effects);
  const pruners = pruned.flatMap(({ live }) => merge.live.holdersOf(live).map(keyOfObject));
  const writers = unique([...applied.map(({ by }) => by).filter((by) => !pending.has(by)), ...pruners]);
  return { attention, plainObjects, effects, writers, errors: unique(errors) };
}

/** The refusal of an encrypted ConfigMap or Secret is a guess, since its new values are unknown. */
function isJudged({ object, isNew, failures = [] }: AppliedWrite): boolean {
  return isNew || !isFluxInput(object) || failures.length === 0 || ciphertextsIn(object).length === 0;
}

async function prunedObjects(snapshot: Snapshot, merge: Merge, errors: string[]) {
  const candidates = merge.live.ofKind('Kustomization').flatMap((applier) => {
    const [outcome, listed] = [merge.outcomes.get(keyOfObject(applier)), [...(inventoryOf(applier)?.values() ?? [])]];
    const whyDeleted = merge.live.edits.deletesItsObjects(applier) && merge.whyAtRisk(applier);
    if (specOf(applier).kubeConfig) {
      if (whyDeleted)
        errors.push(`${keyOfObject(applier)}: ${whyDeleted}, so Flux empties it in the cluster of its kubeConfig`);
      return [];
    }
    const builds = [
      ...(outcome?.state === 'built' ? [outcome] : []),
      ...(merge.earlyBuilds.get(keyOfObject(applier)) ?? []),
    ];
    return whyDeleted ? listed : listed.filter((ref) => builds.some((build) => !buildContains(build, ref)));
  });
  // The loss of Flux's own objects shows in the releases that use them.
  const wanted = candidates
    .filter((ref) => !isAmong(FLUX_KINDS, ref))
    .map(({ name, namespace, ...kind }) => ({ ...kind, metadata: { name, namespace } }));
  return (await snapshot.observeWritten(wanted, '')).flatMap(({ object, live, error }: Observed) => {
    if (error) errors.push(`the merge may prune ${nameOf(object)}, which cannot be read: ${error}`);
    const why = live && merge.whyAtRisk(live);
    return why ? { live, why } : [];
  });
}

/** Flux's own objects that are new, or in a new API version. A HelmRelease's preview has its own obstacles. */
function arrivingFluxObjects({ cluster }: Snapshot, merge: Merge): Promise<AppliedWrite[]> {
  const arriving = [...merge.declarations].filter(
    ([key, { object, heldBack }]) =>
      !heldBack &&
      isAmong(FLUX_KINDS, object) &&
      object.kind !== 'HelmRelease' &&
      merge.live.objects.get(key)?.apiVersion !== object.apiVersion,
  );
  return Promise.all(
    arriving.map(async ([, { object, by }]): Promise<AppliedWrite> => {
      const resource = await cluster.discovery.find(object);
      return {
        object,
        resource,
        by,
        isNew: true,
        effects: [{ action: 'create', object, resource, after: object }],
        why: `${by} creates it`,
      };
    }),
  );
}

/** The objects of flux-operator. A FluxInstance's `sync` makes the root Kustomization. */
async function changedOperatorObjects(merge: Merge, built: BuildOutcome[]): Promise<KubeObject[]> {
  const all = built.flatMap(({ objects }) => [...(objects?.values() ?? [])]);
  const found = all
    .filter((object) => isAmong([RESOURCE_SET, FLUX_INSTANCE], object))
    .map(async (maker) => {
      const live = await merge.live.counterpartOf(maker);
      const changes = live && changesByApply(maker, live);
      const matters = isAmong([FLUX_INSTANCE], maker)
        ? changes?.some(({ path }) => path[1] === 'sync')
        : changes?.length !== 0 && [maker, live ?? maker].some(makesReleases);
      return matters ? [maker] : [];
    });
  return (await Promise.all(found)).flat();
}

/** A chart may itself make a HelmRelease, a source, or the values of another release. */
export function unfollowedChanges(merge: Merge, planned: PlannedRelease[]): string[] {
  return planned
    .filter(({ pending }) => !pending)
    .flatMap((release) =>
      (release.upgrade?.objects ?? [])
        .filter((object) => changesFluxInput(merge, object))
        .map(
          (object) => `${releaseLabel(release)} changes ${fluxName(object)}, and what Flux then does cannot be told`,
        ),
    );
}

function changesFluxInput(merge: Merge, object: ObjectResult): boolean {
  const { status, kind, differences } = object;
  const changes = (part: RegExp) => status === 'missing' || differences.some(({ path }) => part.test(path));
  if (isAmong([FLUX_INSTANCE], object)) return changes(/^spec\.sync\b/);
  if (isAmong([...FLUX_KINDS, RESOURCE_SET], object))
    return status === 'extra' ? MAKE_RELEASES.test(kind) : changes(/^spec\b/);
  return (
    kind !== 'Namespace' && merge.live.wasLookedUp(object) && (status === 'extra' || changes(/^(data|stringData)\b/))
  );
}
