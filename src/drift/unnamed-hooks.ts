// Hooks of an install that no stored record and no stored template names, as a subchart's after that record is pruned.
// Only the live object says that it is one, so only an edit that left a manager behind can be found.
import { CONFIG_MAPS, SECRETS } from '../cluster/resource.ts';
import { isKnownInstaller, managersOf, REVERT_MANAGER, writesForPeople } from '../compare/managed-fields.ts';
import { annotationOf, createdAt, identityOf, type KubeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import { instanceOf } from '../release/hooks.ts';
import { CLOCK_SLACK_MS } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { INSTALL_MS } from './record-time.ts';
import { SharedLists } from './shared-lists.ts';

const isEditedInstallHook = (live: KubeObject) =>
  /-install\b/.test(annotationOf(live, 'helm.sh/hook') ?? '') &&
  managersOf(live, ['metadata', 'annotations', 'helm.sh/hook']).some(({ manager }) => isKnownInstaller(manager)) &&
  (live.metadata.managedFields ?? []).some(
    ({ manager = '' }) => writesForPeople(manager) && !isKnownInstaller(manager) && manager !== REVERT_MANAGER,
  );

/** Helm puts no marks on a hook. So the chart's label ties it to the release, or else the time at which it was made. */
export function mayBeOfInstall(live: KubeObject, { name, installed = '' }: StoredRevision['revision']): boolean {
  const sinceInstall = createdAt(live) - Date.parse(installed);
  const instance = instanceOf(live);
  return sinceInstall >= -CLOCK_SLACK_MS && (instance === undefined ? sinceInstall <= INSTALL_MS : instance === name);
}

/** Gives the search, which adds the namespace's Secrets and ConfigMaps to the objects that carry the release's labels. */
export function editedHookSearch(snapshot: Snapshot) {
  const options = { labelSelector: 'owner!=helm', metadataOnly: true, mayBeStale: true };
  const lists = new SharedLists(snapshot, options, (live) => (isEditedInstallHook(live) ? 'edited' : ''));
  return async (
    { release, revision }: StoredRevision,
    labelled: () => Promise<KubeObject[]>,
  ): Promise<KubeObject[]> => {
    const found = await Promise.all([
      labelled().then((objects) => objects.filter(isEditedInstallHook)),
      ...[SECRETS, CONFIG_MAPS].map((resource) => lists.find(resource, release.namespace, 'edited')),
    ]);
    const distinct = new Map(found.flat().map((live) => [identityOf(live), live]));
    const edited = [...distinct.values()].filter((live) => mayBeOfInstall(live, revision));
    const listings = await Promise.all(edited.map((live) => (instanceOf(live) ? [] : snapshot.listingsAnywhere(live))));
    return edited.filter((_, index) => listings[index]?.length === 0);
  };
}
