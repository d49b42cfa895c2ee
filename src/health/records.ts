// What the records alone say of a release, under any Helm.

import { unique } from '../core/collections.ts';
import { formatDuration } from '../core/duration.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { inSlices } from '../core/interruptible.ts';
import { formatBytes } from '../core/limits.ts';
import { someOf, truncated } from '../core/text.ts';
import { readToShow } from '../drift/written-sides.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { createdAt, nameOf } from '../manifest/object.ts';
import { expires } from '../manifest/resource-policy.ts';
import { isDeployedByFlux } from '../release/deployers.ts';
import { listingsOf } from '../release/history.ts';
import type { Release, Revision, StoredRecord } from '../release/model.ts';
import { currentRecord, isPending, newestRecord } from '../release/model.ts';
import { encodedPayload, RECORD_LIMIT_BYTES } from '../release/payload.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

const NEAR_THE_LIMIT = 0.8;
const LONGEST_DESCRIPTION = 600;

/** Twice the five minutes for which Helm waits by default. */
export const PATIENCE_MS = 600_000;

/** Decodes every record that was read, and gives the newest revision where that can be read. */
export async function checkRecords(scope: ReleaseScope, release: Release) {
  const { snapshot } = scope;
  const [last, current] = [newestRecord(release), currentRecord(release)];
  const findings: HealthFinding[] = [];
  let newest: Revision | undefined;
  for (const record of release.records) {
    const revision = await orUserError(inSlices(() => decodeRecord(record)));
    if (isUserError(revision)) findings.push(corruptRecord(record, revision.message, [last, current].includes(record)));
    else if (record === last) newest = revision;
  }
  const why = last.status === 'failed' ? await maskedFailure(snapshot, release, newest?.description ?? '') : '';
  const state = [
    ...unfinishedOperation(release, newest, scope),
    ...failedRevision(release, newest, truncated(why.replace(/\s+/g, ' '), LONGEST_DESCRIPTION)),
    ...keptHistory(release),
    ...largeRecord(release),
  ];
  return { newest, corrupt: findings, state };
}

/** Helm's words on a failure quote what it sent and what was there before, so both revisions are read first. */
export async function maskedFailure(snapshot: Snapshot, release: Release | undefined, message: string) {
  const records = release ? unique([currentRecord(release), newestRecord(release)]) : [];
  const revisions = await Promise.all(
    records.map((record) => orUserError(readToShow(snapshot, release as Release, record))),
  );
  // The masker lets go of a revision that nothing holds.
  snapshot.masker.learnWritten(
    revisions,
    revisions.flatMap((read) => (isUserError(read) ? [] : listingsOf(read, false).map(({ object }) => object))),
  );
  return snapshot.masker.failure(message);
}

/** The record decodes, and its manifest or a hook does not parse. */
export function unreadableManifest({ snapshot }: ReleaseScope, release: Release, problem: string): HealthFinding {
  return corruptRecord(currentRecord(release), snapshot.masker.text(problem), true);
}

function corruptRecord({ object }: StoredRecord, message: string, isNeeded: boolean): HealthFinding {
  const effect = isNeeded
    ? 'Helm then falls back on the revision before it, if there is one'
    : 'only that revision is lost from the history';
  return {
    id: 'release-record-corrupt',
    severity: isNeeded ? 'error' : 'warning',
    breaks: isNeeded ? 'upgrade' : undefined,
    object: nameOf(object),
    message,
    remedy: `Restore it from a backup, or delete it; ${effect}`,
  };
}

export function unfinishedOperation(
  release: Release,
  newest: Revision | undefined,
  { now, serverSide }: Pick<ReleaseScope, 'now' | 'serverSide'>,
): HealthFinding[] {
  const record = newestRecord(release);
  const { object, status, revision } = record;
  if (!isPending(status) && status !== 'uninstalling') return [];
  const began = beganAt(record, newest);
  const hookTimes = newest?.hooks.flatMap(({ ran }) => [ran?.from || 0, ran?.to || 0]) ?? [];
  const age = formatDuration(Math.max(now - began, 1000));
  const state = `revision ${revision} of ${releaseLabel(release)} is ${status}, begun ${age} ago`;
  const command = `${isPending(status) ? `install ${release.name} CHART --recover` : `delete ${release.name}`} -n ${release.namespace}`;
  const finding: HealthFinding =
    now - Math.max(began, ...hookTimes) < PATIENCE_MS
      ? {
          id: 'release-running',
          // Helm refuses a second operation, and until this one ends nothing can be said of the switch.
          severity: serverSide ? 'warning' : 'info',
          breaks: 'upgrade',
          object: nameOf(object),
          message: `${state}: that operation is running`,
          remedy: 'Wait for it to end, and check again',
        }
      : {
          id: 'release-stuck',
          severity: 'warning',
          breaks: 'upgrade',
          object: nameOf(object),
          message: `${state}. Unless it was given a long --timeout it was interrupted, and it blocks the next operation`,
          remedy: `Run ${command}`,
        };
  return [finding];
}

/**
 * When the operation began. The label `modifiedAt` cannot tell, since Helm copies it from the previous revision. Nor can
 * the record's creation time alone, since a restored record is younger than its operation.
 */
function beganAt({ object, status }: StoredRecord, revision: Revision | undefined): number {
  const [updated, deleted] = [revision?.updated, revision?.deleted].map((time) => Date.parse(time ?? ''));
  return (status === 'uninstalling' && deleted) || Math.min(createdAt(object), updated || Number.POSITIVE_INFINITY);
}

function failedRevision(release: Release, newest: Revision | undefined, why: string): HealthFinding[] {
  const { name, namespace, records, storage } = release;
  const { object, status, revision } = newestRecord(release);
  if (status !== 'failed' && (!['superseded', 'unknown'].includes(status) || storage === 'helm2')) return [];
  const deployed = records.findLast((record) => record.status === 'deployed');
  const cause = why && `: ${why}`;
  const again = `install ${name} CHART -n ${namespace}`;
  const finding = { severity: 'warning', object: nameOf(object) } as const;
  const inFlux = newest && isDeployedByFlux(newest) && 'Mend the cause in its HelmRelease, and let Flux try again';
  if (deployed) {
    const back = storage === 'helm3' ? `; or go back with rollback ${name} -n ${namespace}` : '';
    return [
      {
        ...finding,
        id: 'release-failed',
        message: `revision ${revision} of ${releaseLabel(release)} is ${status}, so its objects may be a mixture of that and the deployed revision ${deployed.revision}${cause}`,
        remedy: inFlux || `Mend the cause and run ${again}${back}`,
      },
    ];
  }
  const canRollBack = storage === 'helm3' && records.some((record) => record.status === 'superseded');
  return [
    {
      ...finding,
      id: 'release-not-deployed',
      // Helm upgrades from a failed or a superseded revision, and from no other.
      breaks: status === 'unknown' ? 'upgrade' : undefined,
      message: `${releaseLabel(release)} has no deployed revision: its newest, ${revision}, is ${status}${cause}`,
      remedy:
        inFlux ||
        (canRollBack
          ? `Run rollback ${name} -n ${namespace}, or ${again}`
          : `There is no revision for rollback; run ${again}`),
    },
  ];
}

function keptHistory(release: Release): HealthFinding[] {
  const { object, status } = newestRecord(release);
  if (status !== 'uninstalled' || release.storage !== 'helm3') return [];
  const target = `${release.name} -n ${release.namespace}`;
  return [
    {
      id: 'release-not-deployed',
      severity: 'info',
      object: nameOf(object),
      message: `${releaseLabel(release)} was uninstalled and its history kept, so helm upgrade fails without --install`,
      remedy: `To bring it back, run install ${release.name} CHART -n ${release.namespace}. To remove its records, run delete ${target}`,
    },
  ];
}

/** Objects that a failed install never created. We assume that the server would refuse them again. */
export function neverCreated({ current, observed }: Inspected): HealthFinding[] {
  const { record, release } = current;
  const absent = observed.filter(
    ({ object, resource, live, error }) => resource && !live && !error && !expires(object),
  );
  const hasPreInstallFailed = current.hooks.some(
    ({ hook }) => hook.phase === 'Failed' && hook.events.includes('pre-install'),
  );
  if (record.status !== 'failed' || absent.length === 0 || hasPreInstallFailed) return [];
  return [
    {
      id: 'release-rejected',
      severity: 'warning',
      breaks: 'upgrade',
      object: nameOf(record.object),
      message: `Helm has failed before it could create ${someOf(absent.map(({ object }) => nameOf(object)))}, and will again unless the cause was mended`,
      remedy: `Run install ${release.name} CHART -n ${release.namespace} --dry-run, which asks the server`,
    },
  ];
}

function largeRecord(release: Release): HealthFinding[] {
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

/** `tillerNamespaces` are where running Tillers keep their records. */
export function heldByBoth(release: Release, tillerNamespaces: string[]): HealthFinding {
  const { object } = newestRecord(release);
  return {
    id: 'release-held-by-both',
    severity: tillerNamespaces.includes(object.metadata.namespace ?? '') ? 'warning' : 'info',
    object: nameOf(object),
    message: `Helm 2 and Helm 3 both hold ${releaseLabel(release)}. Deleting it with Helm 2 would take the objects of the Helm 3 release along`,
    remedy: `Run migrate ${release.name} -n ${release.namespace} --cleanup, which removes only the Helm 2 records, after a backup`,
  };
}

export function notMigrated(release: Release): HealthFinding {
  return {
    id: 'release-not-migrated',
    severity: 'error',
    breaks: 'upgrade',
    object: nameOf(newestRecord(release).object),
    message: `only Helm 2 holds ${releaseLabel(release)}, so Helm 4 does not find it`,
    remedy: `Run migrate ${release.name} -n ${release.namespace}, and check again`,
  };
}
