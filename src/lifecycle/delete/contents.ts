// What a CRD or a Namespace holds, all of which goes with it.
import { hasStatus } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Resource } from '../../cluster/resource.ts';
import { UserError } from '../../core/errors.ts';
import { listAt, own, stringAt } from '../../core/json.ts';
import { annotationOf, groupKind, type KubeObject } from '../../manifest/object.ts';
import type { Doomed } from './doomed.ts';
import { foundTarget, isCrd, type Target } from './model.ts';
import { confirmUnserved, isCustom, isEstablished, isServedNow } from './presence.ts';

// Kubernetes and its common add-ons put these in every namespace.
const FURNITURE = new Set([
  'ServiceAccount/default',
  'ConfigMap/kube-root-ca.crt',
  'ConfigMap/openshift-service-ca.crt',
  'ConfigMap/istio-ca-root-cert',
]);
const KINDS_WITHOUT_DATA = new Set(['Event', 'Event.events.k8s.io', 'Lease.coordination.k8s.io']);

export class UnlistableError extends UserError {}

/** Those of its objects that are not doomed themselves, each a `dependant` or a `bystander`. Rejects unless all were seen. */
export async function contentsOf(
  cluster: Cluster,
  holder: KubeObject,
  doomed: Doomed,
  orGone = true,
): Promise<Target[]> {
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
    const others = found.filter((live) => !doomed.has(live) && !isFurniture(live, doomed));
    return Promise.all(
      others.map(async (live) =>
        foundTarget(resource, live, (await doomed.takesAlong(live, orGone)) ? 'dependant' : 'bystander'),
      ),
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

function isFurniture(live: KubeObject, doomed: Doomed): boolean {
  const { name, namespace } = live.metadata;
  const kind = groupKind(live);
  const goes = (kind: string, name: string) =>
    FURNITURE.has(`${kind}/${name}`) || doomed.has({ apiVersion: 'v1', kind, metadata: { name, namespace } });
  // These two follow another object without an owner reference.
  if (kind === 'Endpoints') return goes('Service', name);
  const account = kind === 'Secret' && annotationOf(live, 'kubernetes.io/service-account.name');
  return account ? goes('ServiceAccount', account) : FURNITURE.has(`${kind}/${name}`);
}
