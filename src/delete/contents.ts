// What a CRD or a Namespace holds, all of which goes with it.
import { confirmUnserved, isCustom, isEstablished, isServedNow } from '../cluster/absence.ts';
import { hasStatus, isForbidden, UnreachableError } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import { isUserError, messageOf, orUserError, UserError } from '../core/errors.ts';
import { listAt, own, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { isClaim, isCrd, isNamespace, kindDefinedBy } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { annotationOf, groupKind, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { OURS, ownershipOf } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Candidate, DeleteOptions, HolderContents, Inventory } from './model.ts';
import type { OwnerGraph } from './owner-graph.ts';
import { goingIn, stayingIn } from './staying.ts';

// Kubernetes and its common add-ons put these in every namespace.
const IN_EVERY_NAMESPACE = new Set([
  'ServiceAccount/default',
  'ConfigMap/kube-root-ca.crt',
  'ConfigMap/openshift-service-ca.crt',
  'ConfigMap/istio-ca-root-cert',
]);
const KINDS_WITHOUT_DATA = new Set(['Event', 'Event.events.k8s.io', 'Lease.coordination.k8s.io']);

class UnlistableError extends UserError {}

export const isHolder = ({ live }: { live?: KubeObject }) => live !== undefined && (isCrd(live) || isNamespace(live));

export function holds(holder: KubeObject, object: KubeObject): boolean {
  if (isCrd(holder)) return kindDefinedBy(holder) === groupKind(object);
  return isNamespace(holder) && holder.metadata.name === object.metadata.namespace;
}

/** Also enters, as candidates, the custom resources that must go while their operator runs. */
export async function addContents(
  snapshot: Snapshot,
  inventory: Inventory,
  graph: () => OwnerGraph,
  options: DeleteOptions,
): Promise<void> {
  const holders = goingIn(inventory, options).filter(isHolder);
  const stayingCrds = stayingIn(inventory, options).filter(({ object, optIn }) => isCrd(object) && optIn);
  if (holders.length + stayingCrds.length === 0) return;
  inventory.contents = await Promise.all(
    holders.map(({ live }) => lookInto(snapshot, inventory, live as KubeObject, graph())),
  );
  const dependants = await Promise.all(
    stayingCrds.map(({ live }) => dependantsIn(snapshot, inventory, live as KubeObject, graph())),
  );
  const early = [
    ...inventory.contents
      .flatMap(({ objects }) => objects)
      .filter(({ object, origin }) => isCustom(object) && (origin === 'dependant' || options.allowDataLoss)),
    ...dependants.flat().filter(({ object }) => !inventory.candidates.has(identityOf(object))),
  ];
  for (const candidate of early) inventory.candidates.set(identityOf(candidate.object), candidate);
}

export async function lookInto(
  { cluster, masker }: Snapshot,
  inventory: Inventory,
  holder: KubeObject,
  graph: OwnerGraph,
): Promise<HolderContents> {
  // The release's own hook objects are no reason to refuse.
  const isHooks = ({ object }: Candidate) =>
    inventory.candidates.get(identityOf(object))?.ownership.verdict === 'hook' && !isClaim(object);
  const found = await orUserError(contentsOf(cluster, inventory.release, holder, graph));
  if (found instanceof UnreachableError) throw found;
  if (isUserError(found)) return { holder, objects: [], error: masker.text(found.message) };
  return { holder, objects: found.filter((candidate) => !isHooks(candidate)) };
}

/** A CRD that stays may still hold what the release's resources made, whose finalizers need the operator. */
async function dependantsIn(
  { cluster, log }: Snapshot,
  inventory: Inventory,
  crd: KubeObject,
  graph: OwnerGraph,
): Promise<Candidate[]> {
  const { release, leading, warnings } = inventory;
  try {
    // Only a resumed delete can have removed an owner, so only then is an orphan taken for the release's.
    const contents = await contentsOf(cluster, release, crd, graph, leading?.progress.passed !== undefined);
    const stranded = contents.filter(
      ({ origin, object }) => origin === 'content' && object.metadata.finalizers?.length,
    );
    const names = someOf(
      stranded.map(({ object }) => nameOf(object, release.namespace)),
      10,
    );
    if (names)
      warnings.push(`if this release runs the operator of ${nameOf(crd)}, nothing will be left to finalize ${names}`);
    return contents.filter(({ origin }) => origin === 'dependant');
  } catch (error) {
    if (!isForbidden(error) && !(error instanceof UnlistableError)) throw error;
    log.debug(`cannot look into ${nameOf(crd)}: ${messageOf(error)}`);
    return [];
  }
}

/** Those of its objects that are not deleted by name. Rejects unless all were seen. */
async function contentsOf(
  cluster: Cluster,
  release: ReleaseName,
  holder: KubeObject,
  graph: OwnerGraph,
  orGone = true,
): Promise<Candidate[]> {
  const [resources, namespace] = isCrd(holder)
    ? [resourcesOfCrd(holder), '']
    : [await namespacedResources(cluster), holder.metadata.name];
  const lists = resources.map(async (resource) => {
    const found = await cluster.list(resource, namespace, { metadataOnly: true }).catch(async (error) => {
      // The CRD may have gone since it was read.
      if (!hasStatus(error, 404) || !isCustom(resource) || (await isServedNow(cluster, resource))) throw error;
      if (isCrd(holder)) await confirmUnserved(cluster, resource);
      return [];
    });
    const others = found.filter((live) => !graph.isDeleted(live) && !isInEveryNamespace(live, graph));
    return Promise.all(
      others.map(async (live): Promise<Candidate> => {
        const found = { object: live, resource, live };
        if (await graph.goesWithOwners(live, orGone))
          return { ...found, origin: 'dependant', ownership: OURS, note: 'owned by an object of the release' };
        return {
          ...found,
          origin: 'content',
          ownership: ownershipOf(live, release),
          note: "not the release's, but in its CRD or Namespace",
        };
      }),
    );
  });

  return (await Promise.all(lists)).flat();
}

function resourcesOfCrd(crd: KubeObject): Resource[] {
  if (!isEstablished(crd)) return [];
  const served = listAt(crd, 'spec', 'versions').filter((version) => own(version, 'served') === true);
  // The stored version needs no conversion webhook, which may be gone by now.
  const version = stringAt(served.find((entry) => own(entry, 'storage') === true) ?? served[0], 'name');
  if (!version) throw new UnlistableError('it serves no version');
  const name = (key: string) => stringAt(crd, 'spec', 'names', key) ?? '';
  const apiVersion = `${stringAt(crd, 'spec', 'group')}/${version}`;
  return [
    {
      apiVersion,
      kind: name('kind'),
      plural: name('plural'),
      namespaced: stringAt(crd, 'spec', 'scope') === 'Namespaced',
    },
  ];
}

async function namespacedResources(cluster: Cluster): Promise<Resource[]> {
  const { resources, unavailable } = await cluster.discovery.all();
  if (unavailable.length > 0) throw new UnlistableError(`the API ${unavailable.join(', ')} is unavailable`);
  const stores = ({ verbs = [] }: Resource) => verbs.includes('list') && verbs.includes('delete');
  return resources.filter(
    (resource) => resource.namespaced && stores(resource) && !KINDS_WITHOUT_DATA.has(groupKind(resource)),
  );
}

function isInEveryNamespace(live: KubeObject, graph: OwnerGraph): boolean {
  const { name, namespace } = live.metadata;
  const kind = groupKind(live);
  const goes = (kind: string, name: string) =>
    IN_EVERY_NAMESPACE.has(`${kind}/${name}`) ||
    graph.isDeleted({ apiVersion: 'v1', kind, metadata: { name, namespace } });
  // These two follow another object without an owner reference.
  if (kind === 'Endpoints') return goes('Service', name);
  const account = kind === 'Secret' && annotationOf(live, 'kubernetes.io/service-account.name');
  return account ? goes('ServiceAccount', account) : IN_EVERY_NAMESPACE.has(`${kind}/${name}`);
}
