// `--sweep KIND:SELECTOR` deletes objects that exist because of the release, but that no record lists.
import { hasStatus } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import { UserError } from '../core/errors.ts';
import { spellingsOfKind } from '../manifest/kind-names.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { groupOf, identityOf, type KubeObject, labelOf } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { leaseName } from '../run/lease.ts';
import type { AddCandidate } from './candidates.ts';
import { reasonToStay } from './candidates.ts';
import type { DeleteOptions, Inventory, Sweep } from './model.ts';

export function parseSweep(text: string): Sweep {
  const [, kind, selector = ''] = /^([\w.-]+):(.*)$/s.exec(text.trim()) ?? [];
  if (!kind) throw new UserError(`--sweep ${text}: write KIND:SELECTOR, such as nodes:pool=blue`);
  // A selector that only excludes matches nearly everything, and so does the one that an unset variable leaves.
  const terms = selector.replace(/\(\s*[^\s)][^)]*\)/g, '(values)').split(',');
  if (!terms.some((term) => /^\s*[\w./-]+\s*(==?\s*[\w.-]+|\sin\s*\(values\))?\s*$/.test(term))) {
    throw new UserError(
      `--sweep ${text}: the selector is empty, or requires no label; name one, such as ${kind}:pool=blue`,
    );
  }
  return { kind, selector: selector.trim() };
}

export async function addSweeps(
  { cluster }: Snapshot,
  inventory: Inventory,
  addCandidate: AddCandidate,
  options: DeleteOptions,
): Promise<void> {
  for (const sweep of options.sweeps) {
    const resource = await resourceOf(cluster, inventory, sweep);
    if (!resource) continue;
    for (const live of await matches(cluster, inventory.release, resource, sweep)) {
      const known = inventory.candidates.get(identityOf(live));
      const stays = known && reasonToStay(known, inventory, options);
      // A sweep can take a StatefulSet's claim that would be kept. It overrides no other decision.
      if (stays ? stays.optIn !== 'claims' : known?.live?.metadata.uid === live.metadata.uid) continue;
      await addCandidate({ object: live, resource, live, origin: 'sweep', note: `matches ${sweep.selector}` });
    }
  }
}

async function matches(
  cluster: Cluster,
  release: ReleaseName,
  resource: Resource,
  { kind, selector }: Sweep,
): Promise<KubeObject[]> {
  try {
    const found = await cluster.list(resource, release.namespace, { labelSelector: selector });
    const isRecord = (live: KubeObject) => labelOf(live, 'owner') === 'helm' || labelOf(live, 'OWNER') === 'TILLER';
    const isLock = (live: KubeObject) =>
      live.kind === 'Lease' && live.metadata.name.startsWith(leaseName({ ...release, name: '' }));
    return found.filter((live) => !isRecord(live) && !isLock(live));
  } catch (error) {
    if (hasStatus(error, 400, 403, 405))
      throw new UserError(`--sweep ${kind}:${selector}: ${error.message}`, { cause: error });
    throw error;
  }
}

/** Resolves the sweep's kind. It accepts the same names as kubectl, with or without the group. */
async function resourceOf(
  cluster: Cluster,
  { activeRevision }: Inventory,
  { kind }: Sweep,
): Promise<Resource | undefined> {
  const { resources, unavailable } = await cluster.discovery.all();
  const qualified = (resource: Resource, name: string) => [name, groupOf(resource)].filter(Boolean).join('.');
  const named = resources.filter((resource) => spellingsOfKind(resource).includes(kind.toLowerCase()));
  const found = named.find((resource) => !groupOf(resource)) ?? (named.length === 1 ? named[0] : undefined);
  if (found) return found;
  if (named.length > 1)
    throw new UserError(
      `--sweep ${kind}: write one of ${named.map((resource) => qualified(resource, resource.plural)).join(', ')}`,
    );
  if (unavailable.length > 0)
    throw new UserError(
      `--sweep ${kind}: no such kind was found, and the API ${unavailable.join(', ')} is unavailable`,
    );
  // An interrupted delete may have swept this kind already, and then deleted its CRD.
  if (activeRevision?.progress.passed) return undefined;
  throw new UserError(`--sweep ${kind}: the server has no such kind; see kubectl api-resources`);
}
