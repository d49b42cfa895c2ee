// Where the private Tiller keeps its records: where the existing ones are.
import type { Cluster } from '../../cluster/cluster.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { listHelm2Records } from '../../release/find-helm2.ts';
import { TILLERS_USUAL_NAMESPACE } from '../../release/model.ts';
import { findTillers } from '../find.ts';
import { storageResource } from '../settings.ts';

export interface Store {
  namespace: string;
  driver: string;
}

/** The records of the named releases decide; then any records; then the cluster's own Tiller. `wanted` overrides. */
export async function chooseStore(cluster: Cluster, releases: string[], wanted: Partial<Store>): Promise<Store> {
  if (wanted.namespace && wanted.driver) return { namespace: wanted.namespace, driver: wanted.driver };
  const [records, { tillers }] = await Promise.all([
    listHelm2Records(cluster, { tillerNamespace: wanted.namespace }),
    findTillers(cluster, wanted.namespace),
  ]);
  const stored = records.map(({ name, object }) => ({
    name,
    namespace: object.metadata.namespace ?? '',
    driver: object.kind.toLowerCase(),
  }));
  const running = tillers
    .filter(storageResource)
    .map(({ storageNamespace, storage }) => ({ namespace: storageNamespace, driver: storage }));
  const named = stored.filter(({ name }) => releases.includes(name));

  const namespaces = unique((named.length > 0 ? named : [...stored, ...running]).map(({ namespace }) => namespace));
  const usual =
    namespaces.length === 0 || namespaces.includes(TILLERS_USUAL_NAMESPACE) ? TILLERS_USUAL_NAMESPACE : undefined;
  const namespace = wanted.namespace ?? (namespaces.length === 1 ? namespaces[0] : usual);
  if (!namespace)
    throw new UserError(
      `there are Helm 2 releases in ${namespaces.sort().join(', ')}; choose one with --tiller-namespace`,
    );

  const driversIn = (stores: Store[]) =>
    unique(stores.filter((store) => store.namespace === namespace).map(({ driver }) => driver));
  const candidates = [named, stored, running].map(driversIn).filter((drivers) => drivers.length > 0);
  const driver =
    wanted.driver ?? (candidates.length === 0 ? 'configmap' : candidates.find((drivers) => drivers.length === 1)?.[0]);
  if (!driver)
    throw new UserError(`${namespace} has Helm 2 records in both ConfigMaps and Secrets; choose with --storage`);
  return { namespace, driver };
}
