// Objects that carry the marks of a release which has no record.

import { unless } from '../cluster/api-error.ts';
import { groupBy } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy, MANAGED_BY_LABEL, releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { findReleases } from '../release/find.ts';
import type { Release } from '../release/model.ts';
import { isExcluded } from '../release/model.ts';
import { ownershipByMarks } from '../release/ownership.ts';
import type { HealthFinding, HealthScope } from './model.ts';

/** Kinds that this user may not list are passed over. Without `namespaces`, all are searched. */
export async function findLostRecords(
  scope: HealthScope,
  known: Release[],
  namespaces?: string[],
): Promise<HealthFinding[]> {
  // A selector matches the labels of records, so it cannot match a release that has lost them.
  if (scope.selector) return [];
  const { snapshot } = scope;
  const { cluster } = snapshot;
  const { resources } = await cluster.discovery.all();
  const options = { labelSelector: `${MANAGED_BY_LABEL}=Helm`, metadataOnly: true };
  const lists = resources
    .filter(({ verbs = [], kind }) => verbs.includes('list') && verbs.includes('create') && kind !== 'Event')
    .flatMap((resource) =>
      ((resource.namespaced && namespaces) || ['']).map((place) =>
        unless(isUserError, snapshot.list(resource, place, options)),
      ),
    );
  const recorded = new Set(known.map(releaseLabel));
  const marked = (await Promise.all(lists)).flat().flatMap((object) => {
    const release = object && claimedBy(object);
    if (!release || recorded.has(releaseLabel(release)) || namespaces?.includes(release.namespace) === false) return [];
    if (isExcluded(scope, release.namespace)) return [];
    // A controller may copy its owner's marks.
    const { ownerReferences = [], deletionTimestamp } = object.metadata;
    return ownerReferences.length > 0 || deletionTimestamp || ownershipByMarks(object, release).verdict === 'kept'
      ? []
      : [{ object, release }];
  });

  const findings = [...groupBy(marked, ({ release }) => releaseLabel(release)).values()].map(
    async ([first, ...rest]) => {
      // Read the records again, since the release may have been installed meanwhile. Records that cannot be read are not lost.
      const found =
        first && (await unless(isUserError, findReleases(cluster, { ...first.release, wholeHistory: true })));
      return first && found?.releases.length === 0
        ? [
            lostRecord(
              first.release,
              [first, ...rest].map(({ object }) => object),
            ),
          ]
        : [];
    },
  );
  return (await Promise.all(findings)).flat();
}

function lostRecord(release: ReleaseName, objects: KubeObject[]): HealthFinding {
  const names = objects.map((object) => nameOf(object, release.namespace));
  return {
    id: 'release-record-lost',
    severity: 'warning',
    release,
    object: nameOf(objects[0] as KubeObject),
    message: `release ${releaseLabel(release)} has no record, but its marks are on ${someOf(names, 5)}. Helm cannot upgrade or uninstall it, and diff does not check it`,
    remedy: `Restore its records from a backup; or run install ${release.name} CHART -n ${release.namespace} with the chart and values that it had, which takes the objects up again`,
  };
}
