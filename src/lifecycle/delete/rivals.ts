// What other releases' records lay claim to. Read only when an object without marks is about to be deleted.
import { isForbidden } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { cached, once } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { identityOf, type KubeObject, placeObject } from '../../manifest/object.ts';
import { findReleases } from '../../release/find.ts';
import { isInstalled, type Release, releaseLabel, type StoredRecord } from '../../release/model.ts';
import { type Failure, readRevision, type Written, wasInTheWay } from './history.ts';

export interface Rivals {
  holding(live: KubeObject): Promise<ReleaseName | undefined>;
}

interface Claimant extends ReleaseName {
  failure?: Failure;
}

/** Gives a maker of views, each blind to some releases, over one reading of the records. */
export function rivalsIn(cluster: Cluster, log: Log): (except: ReleaseName[]) => Rivals {
  const claims = once(() => readClaims(cluster, log));
  return (except) => ({
    async holding(live) {
      const isRival = (claimant: Claimant) =>
        !except.map(releaseLabel).includes(releaseLabel(claimant)) && !wasInTheWay(live, claimant.failure);
      return (await claims()).get(identityOf(live))?.find(isRival);
    },
  });
}

async function readClaims(cluster: Cluster, log: Log): Promise<Map<string, Claimant[]>> {
  const claims = new Map<string, Claimant[]>();
  for (const { name, namespace, records } of await installedReleases(cluster, log)) {
    const deployed = records.findLastIndex(({ status }) => status === 'deployed');
    for (const record of records.slice(Math.max(deployed, 0))) {
      const { written = [], failure } = (await readIfPossible(record, log)) ?? {};
      // Both scopes are noted, which spares discovery: a live object can match only the right one.
      const places = written
        .filter(isStanding)
        .flatMap(({ object }) => [true, false].map((namespaced) => placeObject(object, namespaced, namespace)));
      for (const place of places) cached(claims, identityOf(place), () => []).push({ name, namespace, failure });
    }
  }
  return claims;
}

async function installedReleases(cluster: Cluster, log: Log): Promise<Release[]> {
  const { namespace } = cluster.connection;
  const found = await findReleases(cluster, {}).catch(async (error) => {
    if (!isForbidden(error?.cause)) throw error;
    return { ...(await findReleases(cluster, { namespace })), gaps: [`not allowed to look outside ${namespace}`] };
  });
  for (const gap of found.gaps) log.warn(`cannot tell whether other releases share objects with this one: ${gap}`);
  return found.releases.filter(isInstalled);
}

async function readIfPossible(record: StoredRecord, log: Log) {
  try {
    return await readRevision(record);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log.warn(
      `cannot tell whether a release stored in ${record.object.metadata.namespace} shares objects with this one: ${error.message}`,
    );
    return undefined;
  }
}

/** A hook that runs only on delete has made nothing yet. */
function isStanding({ hook }: Written): boolean {
  return !hook || hook.events.some((event) => !event.endsWith('-delete'));
}
