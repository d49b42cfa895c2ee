// What a Kustomization's apply erases that Git does not hold: hand edits, and another Kustomization's version.
import type { Observed } from '../../cluster/live-objects.ts';
import type { Change } from '../../compare/changes.ts';
import type { Finding } from '../../compare/findings.ts';
import { installersOf } from '../../compare/managed-fields.ts';
import type { UpgradeResult } from '../../compare/result.ts';
import { groupBy, indexBy, unique } from '../../core/collections.ts';
import { jsonEqual } from '../../core/json.ts';
import { driftFromManifest } from '../../drift/manifests-live.ts';
import { PathSet } from '../../manifest/field-path.ts';
import { identityOf, refOf } from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { inventoryOf } from './live.ts';
import type { FluxWrite } from './losses.ts';
import type { Merge } from './merge.ts';
import { applierLabels, applierOf, isNotApplied, specOf } from './objects.ts';

/**
 * A plain object has no record, so its drift is what differs from Git and belongs to no deployer. Without `changes`,
 * the object is made anew and loses all of that.
 */
export async function plainDrift(snapshot: Snapshot, target: Observed, changes?: Change[]): Promise<Finding[]> {
  const { live } = target;
  if (!live) return [];
  const deployers = new Set([APPLIER, ...installersOf(live, 'helm3')]);
  const entries = live.metadata.managedFields ?? [];
  const isUntracked = entries.length === 0 && !applierOf(live);
  const isEdited = entries.some(({ manager = '', subresource }) => subresource !== 'status' && !deployers.has(manager));
  if (!isUntracked && !isEdited) return [];
  const { findings = [] } = await driftFromManifest(snapshot, target, []);
  const written = changes && new PathSet(changes);
  return findings
    .filter(({ change, writers = [] }) => change !== 'removed' && (isUntracked || writers.length > 0))
    .filter(({ writers = [] }) => !writers.some((writer) => deployers.has(writer)))
    .map((finding) => ({ ...finding, onUpgrade: written?.overlaps(finding.path) === false ? 'keep' : 'revert' }));
}

/** The written objects that another Kustomization keeps applying with other content. */
export function contestedObjects(
  { outcomes, live }: Merge,
  writes: (FluxWrite & { by: string })[],
): UpgradeResult['attention'] {
  const claims = [...outcomes].flatMap(([by, { state, objects, kustomization }]) => {
    const applier = live.objects.get(by);
    if (state === 'suspended' || state === 'failed' || specOf(kustomization).kubeConfig) return [];
    const identities = (objects ?? (applier && inventoryOf(applier)))?.keys() ?? [];
    return [...identities].map((identity) => ({ identity, by, copy: objects?.get(identity) }));
  });
  const claimsTo = groupBy(claims, ({ identity }) => identity);
  const risks = writes.flatMap(({ by, effects: [effect] }) => {
    if (!effect) return [];
    const { object, changes } = effect;
    const all = claimsTo.get(identityOf(object)) ?? [];
    const own = all.find((claim) => claim.by === by)?.copy;
    // A Kustomization that the merge does not reach is not built, and the live object stands for its version.
    const altersLive = changes?.some(({ path }) => !Object.hasOwn(applierLabels(object), String(path[2]))) ?? true;
    const rivals = all.filter(
      ({ by: other, copy }) => other !== by && (copy ? !isNotApplied(copy) && !jsonEqual(copy, own) : altersLive),
    );
    if (rivals.length === 0) return [];
    const names = unique([by, ...rivals.map((rival) => rival.by)]).sort();
    return {
      id: 'overwrite',
      object: refOf(object),
      message: `${names.join(' and ')} declare it differently, and will overwrite each other`,
      remedy: 'rename it, or leave it to one Kustomization',
    } as const;
  });
  return [...indexBy(risks, ({ object }) => JSON.stringify(object)).values()];
}
