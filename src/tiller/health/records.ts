// The release records of every Helm generation.

import { groupBy, unique } from '../../core/collections.ts';
import { formatAge } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { formatBytes } from '../../core/limits.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { nameOf } from '../../manifest/object.ts';
import { removalOf } from '../../manifest/removed-apis.ts';
import { findReleases } from '../../release/find.ts';
import { findHelm2 } from '../../release/find-helm2.ts';
import { findHelm3 } from '../../release/find-helm3.ts';
import type { Release, StoredRecord } from '../../release/model.ts';
import { currentRecord, isPending, narrowed, newestRecord } from '../../release/model.ts';
import { CorruptRecordError, encodedPayload, RECORD_LIMIT_BYTES } from '../../release/payload.ts';
import { decodeRecord, objectsOf } from '../../release/revision.ts';
import type { HealthFinding, HealthScope } from './finding.ts';

const NEAR_THE_LIMIT = 0.8;

/** Under `--tiller-namespace` alone: that Tiller's releases, and Helm 3's in the namespaces around it. */
export async function releasesInScope({
  snapshot: { cluster },
  namespace,
  allNamespaces,
  tillerNamespace,
  excludedNamespaces,
  selector,
}: HealthScope) {
  const query = { tillerNamespace, wholeHistory: true, excludedNamespaces, selector };
  if (namespace || allNamespaces || !tillerNamespace) {
    return { ...(await findReleases(cluster, { ...query, namespace })), places: namespace ? [namespace] : undefined };
  }
  const gaps: string[] = [];
  const helm2 = await findHelm2(cluster, query);
  const places = unique([tillerNamespace, cluster.connection.namespace, ...helm2.map((release) => release.namespace)]);
  const helm3 = await Promise.all(places.map((place) => findHelm3(cluster, { ...query, namespace: place }, gaps)));
  return { releases: narrowed([...helm3.flat(), ...helm2], query), gaps, places };
}

/** `tillerNamespaces` are where running Tillers keep their records. */
export async function checkRecords(
  scope: HealthScope,
  releases: Release[],
  tillerNamespaces: string[],
): Promise<HealthFinding[]> {
  const findings: HealthFinding[] = [];
  for (const namesakes of groupBy(releases, releaseLabel).values()) {
    const hasHelm3 = namesakes.some(({ storage }) => storage === 'helm3');
    for (const release of namesakes) {
      if (release.storage === 'helm2' && hasHelm3) findings.push(heldByBoth(release, tillerNamespaces));
      else findings.push(...stuck(release), ...undeployed(release), ...large(release));
      findings.push(...(await checkContent(scope, release, release.storage === 'helm3' || !hasHelm3)));
    }
  }
  return findings;
}

async function checkContent(scope: HealthScope, release: Release, isInUse: boolean): Promise<HealthFinding[]> {
  const findings: HealthFinding[] = [];
  const current = currentRecord(release);
  for (const record of release.records) {
    let objects: KubeObject[] = [];
    try {
      const revision = await decodeRecord(record);
      if (record === current && isInUse && record.status !== 'uninstalled') objects = objectsOf(revision);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      const message = error instanceof CorruptRecordError ? error.message : scope.snapshot.masker.text(error.message);
      findings.push(corrupt(record, message, record === current || record === newestRecord(release)));
    }
    findings.push(...(await removedApis(scope, release, objects)));
  }
  return findings;
}

function corrupt({ object }: StoredRecord, message: string, isNeeded: boolean): HealthFinding {
  const effect = isNeeded
    ? 'Helm then falls back on the revision before it, if there is one'
    : 'only that revision is lost from the history';
  return {
    id: 'release-record-corrupt',
    severity: isNeeded ? 'error' : 'warning',
    object: nameOf(object),
    message,
    remedy: `Restore it from a backup, or delete it; ${effect}`,
  };
}

function stuck(release: Release): HealthFinding[] {
  const { object, status, revision } = newestRecord(release);
  if (!isPending(status) && status !== 'uninstalling') return [];
  const { labels = {}, creationTimestamp = '' } = object.metadata;
  const seconds = Number(labels.modifiedAt ?? labels.MODIFIED_AT);
  const since = formatAge(seconds > 0 && seconds < 1e11 ? new Date(seconds * 1000).toISOString() : creationTimestamp);
  const command = isPending(status) ? `install ${release.name} CHART --recover` : `delete ${release.name}`;
  return [
    {
      id: 'release-stuck',
      severity: 'warning',
      object: nameOf(object),
      message: `revision ${revision} of ${releaseLabel(release)} is ${status}, last written ${since}. Unless that operation is still running it was interrupted, and it blocks the next one`,
      remedy: `Run ${command} -n ${release.namespace}`,
    },
  ];
}

function undeployed(release: Release): HealthFinding[] {
  const { name, namespace, records, storage } = release;
  const { object, status, revision } = newestRecord(release);
  if (
    storage === 'helm2' ||
    !['failed', 'superseded'].includes(status) ||
    records.some((record) => record.status === 'deployed')
  )
    return [];
  const again = `install ${name} CHART -n ${namespace}`;
  return [
    {
      id: 'release-not-deployed',
      severity: 'warning',
      object: nameOf(object),
      message: `${releaseLabel(release)} has no deployed revision: its newest, ${revision}, is ${status}`,
      remedy: records.some((record) => record.status === 'superseded')
        ? `Run rollback ${name} -n ${namespace}, or ${again}`
        : `No revision ever succeeded, so there is none for rollback; run ${again}`,
    },
  ];
}

function large(release: Release): HealthFinding[] {
  const { object, revision } = newestRecord(release);
  const size = encodedPayload(object).length;
  if (size < RECORD_LIMIT_BYTES * NEAR_THE_LIMIT) return [];
  return [
    {
      id: 'release-record-large',
      severity: 'warning',
      object: nameOf(object),
      message: `revision ${revision} of ${releaseLabel(release)} takes ${formatBytes(size)}, near the size limit of ${formatBytes(RECORD_LIMIT_BYTES)} at which upgrades fail`,
      remedy:
        'Keep files that the chart does not need out of it with .helmignore, or move large CRDs to a chart of their own',
    },
  ];
}

async function removedApis(
  { snapshot: { cluster } }: HealthScope,
  release: Release,
  objects: KubeObject[],
): Promise<HealthFinding[]> {
  const old = objects.filter(removalOf);
  if (old.length === 0) return [];
  const served = await Promise.all(old.map((object) => cluster.discovery.find(object)));
  const gone = old.filter(({ apiVersion }, index) => served[index]?.apiVersion !== apiVersion);
  const apis = unique(
    (gone.length > 0 ? gone : old).map(
      (object) => `${object.apiVersion} ${object.kind} (removed in 1.${removalOf(object)?.minor})`,
    ),
  );
  const state =
    gone.length > 0
      ? 'no longer serves, so Helm cannot upgrade it whatever the chart says'
      : 'still serves, but a later version will not';
  const target = `${release.name} -n ${release.namespace}`;
  const mapper =
    release.storage === 'helm2'
      ? `Run migrate ${target}`
      : `Upgrade it with install ${release.name} CHART -n ${release.namespace}`;
  return [
    {
      id: 'release-removed-api',
      severity: gone.length > 0 ? 'error' : 'info',
      object: nameOf(currentRecord(release).object),
      message: `the record of ${releaseLabel(release)} holds APIs that this cluster ${state}: ${apis.join(', ')}`,
      remedy:
        gone.length > 0
          ? `${mapper}, which maps them`
          : 'Upgrade the release to a newer chart before you upgrade the cluster',
    },
  ];
}

function heldByBoth(release: Release, tillerNamespaces: string[]): HealthFinding {
  const { object } = newestRecord(release);
  return {
    id: 'release-held-by-both',
    severity: tillerNamespaces.includes(object.metadata.namespace ?? '') ? 'warning' : 'info',
    object: nameOf(object),
    message: `Helm 2 and Helm 3 both hold ${releaseLabel(release)}. Deleting it with Helm 2 would take the objects of the Helm 3 release along`,
    remedy: `Run migrate ${release.name} -n ${release.namespace} --cleanup, which removes only the Helm 2 records, after a backup`,
  };
}
