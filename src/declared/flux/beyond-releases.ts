// What a merge does past the HelmReleases that Kustomizations declare: data that they destroy themselves, and makers
// of further releases, whose work cannot be foretold.
import type { Observed } from '../../cluster/live-objects.ts';
import type { ObjectResult, UpgradeResult } from '../../compare/result.ts';
import { isUserError, orUserError } from '../../core/errors.ts';
import { stringifyJson } from '../../core/json.ts';
import { isClaim } from '../../manifest/kinds.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { identityOf, identityOfRef, type KubeObject, nameOf } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Effect } from '../../risk/effect.ts';
import { summaryFrom } from '../../risk/rulings.ts';
import { assessIn } from '../../survey/survey.ts';
import type { PlannedRelease } from '../model.ts';
import { changesByApply, inventoryOf, steersFlux } from './live.ts';
import { type BuildOutcome, deletesItsObjects, gives, type Merge } from './merge.ts';
import { FLUX_KINDS, fluxName, hasSwitch, isAmong, keyOfObject, specOf } from './objects.ts';

export interface BeyondReleases {
  attention: UpgradeResult['attention'];
  /** What could not be checked. */
  errors: string[];
}

interface Deletion {
  live: KubeObject;
  why: string;
  remedy: string;
}

const RESOURCE_SET = { apiVersion: 'fluxcd.controlplane.io/v1', kind: 'ResourceSet' };
const FLUX_INSTANCE = { ...RESOURCE_SET, kind: 'FluxInstance' };
const CHANGEABLE_IN_CLAIM = ['resources', 'volumeAttributesClassName'];
const MAKE_RELEASES = /\b(HelmRelease|Kustomization)\b/;

const makesReleases = (object: KubeObject) =>
  isAmong([RESOURCE_SET], object) && MAKE_RELEASES.test(stringifyJson(specOf(object)));

/** `told` has the identities of the objects whose loss a release's own preview names. */
export async function beyondReleases(snapshot: Snapshot, merge: Merge, told: Set<string>): Promise<BeyondReleases> {
  const errors: string[] = [];
  const checked = async <T>(finding: Promise<T[]>) => {
    const found = await orUserError(finding);
    if (isUserError(found)) errors.push(found.message);
    return isUserError(found) ? [] : found;
  };
  const built = [...merge.outcomes.values()].filter(({ state }) => state === 'built');
  const [pruned, recreated, makers] = await Promise.all([
    prunedObjects(snapshot, merge, errors),
    checked(recreatedClaims(merge, built)),
    checked(changedMakers(merge, built)),
  ]);
  for (const maker of [...makers, ...pruned.map(({ live }) => live).filter(makesReleases)])
    errors.push(`the merge reaches ${nameOf(maker)}, and what that does to the releases which it makes cannot be told`);
  const deletions = [...pruned, ...recreated].filter(({ live }) => !told.has(identityOf(live)));
  return { attention: await lossesThrough(snapshot, deletions), errors };
}

async function prunedObjects(snapshot: Snapshot, merge: Merge, errors: string[]): Promise<Deletion[]> {
  const candidates = merge.live.ofKind('Kustomization').flatMap((applier) => {
    const [outcome, listed] = [merge.outcomes.get(keyOfObject(applier)), [...(inventoryOf(applier)?.values() ?? [])]];
    const whyDeleted = deletesItsObjects(applier) && merge.whyAtRisk(applier);
    if (specOf(applier).kubeConfig) {
      if (whyDeleted)
        errors.push(`${keyOfObject(applier)}: ${whyDeleted}, so Flux empties it in the cluster of its kubeConfig`);
      return [];
    }
    return whyDeleted ? listed : outcome?.state === 'built' ? listed.filter((ref) => !gives(outcome, ref)) : [];
  });
  // What else steers Flux holds no data, and its loss shows in the releases.
  const wanted = candidates
    .filter((ref) => ref.kind === 'Namespace' || !steersFlux(ref))
    .map(({ name, namespace, ...kind }) => ({ ...kind, metadata: { name, namespace } }));
  return (await snapshot.observeWritten(wanted, '')).flatMap(({ object, live, error }: Observed) => {
    if (error) errors.push(`the merge may prune ${nameOf(object)}, which cannot be read: ${error}`);
    const why = live && merge.whyAtRisk(live);
    return why
      ? { live, why, remedy: 'to keep it, first annotate it with kustomize.toolkit.fluxcd.io/prune: disabled' }
      : [];
  });
}

/** Under `force`, Flux deletes and creates what the server refuses to change. */
async function recreatedClaims(merge: Merge, built: BuildOutcome[]): Promise<Deletion[]> {
  const forced = built.flatMap(({ kustomization, objects }) =>
    [...(objects?.values() ?? [])].filter(
      (object) =>
        isClaim(object) &&
        !hasSwitch(object, 'ssa', 'ifnotpresent') &&
        (specOf(kustomization).force || hasSwitch(object, 'force', 'enabled')),
    ),
  );
  const found = forced.map(async (written) => {
    const live = await merge.live.counterpartOf(written);
    const fixed =
      live && changesByApply(written, live).find(({ path }) => !CHANGEABLE_IN_CLAIM.includes(String(path[1])));
    const why = `spec.${fixed?.path[1]} cannot change, so Flux, under force, makes it anew`;
    return fixed ? [{ live, why, remedy: 'to keep it, leave that field as it is' }] : [];
  });
  return (await Promise.all(found)).flat();
}

/** The objects of flux-operator. A FluxInstance's `sync` makes the root Kustomization. */
async function changedMakers(merge: Merge, built: BuildOutcome[]): Promise<KubeObject[]> {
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

async function lossesThrough(snapshot: Snapshot, deletions: Deletion[]): Promise<UpgradeResult['attention']> {
  if (deletions.length === 0) return [];
  const byIdentity = new Map(deletions.map((deletion) => [identityOf(deletion.live), deletion]));
  const effects = [...byIdentity.values()].map(
    ({ live }): Effect => ({ action: 'delete', object: live, before: live }),
  );
  const { namespace } = snapshot.cluster.connection;
  const risks = await assessIn(snapshot, { release: { name: '', namespace }, revisions: [] }, effects);
  return summaryFrom(risks, { command: 'plan', flags: [] }, { command: 'plan', namespace: '', masker: snapshot.masker })
    .filter(({ id }) => id === 'data-loss')
    .map((risk) => {
      const cause = risk.object && byIdentity.get(identityOfRef(risk.object));
      return cause ? { ...risk, message: `${cause.why}; ${risk.message}`, remedy: cause.remedy } : risk;
    });
}

/** A chart may itself make a HelmRelease, a source, or the values of another release. */
export function unfollowedChanges(merge: Merge, planned: PlannedRelease[]): string[] {
  return planned
    .filter(({ pending }) => !pending)
    .flatMap((release) =>
      (release.upgrade?.objects ?? [])
        .filter((object) => steersFurther(merge, object))
        .map(
          (object) => `${releaseLabel(release)} changes ${fluxName(object)}, and what Flux then does cannot be told`,
        ),
    );
}

function steersFurther(merge: Merge, object: ObjectResult): boolean {
  const { status, kind, differences } = object;
  const changes = (part: RegExp) => status === 'missing' || differences.some(({ path }) => part.test(path));
  if (isAmong([FLUX_INSTANCE], object)) return changes(/^spec\.sync\b/);
  if (isAmong([...FLUX_KINDS, RESOURCE_SET], object))
    return status === 'extra' ? MAKE_RELEASES.test(kind) : changes(/^spec\b/);
  return (
    kind !== 'Namespace' && merge.live.wasLookedUp(object) && (status === 'extra' || changes(/^(data|stringData)\b/))
  );
}
