// What only failed revisions listed, and neither a rollback nor an upgrade removes: hooks, and objects that a policy keeps.
import { createdAt, type KubeObject } from '../manifest/object.ts';
import { type History, type Listing, neverSucceeded, type StoredRevision } from '../release/history.ts';
import { lastingHooks } from './lasting-hooks.ts';

/** An object that is older than every stored record may come from a pruned revision that succeeded. */
export function isOnlyOfFailures(live: KubeObject, listings: Listing[], { revisions: [oldest] }: History): boolean {
  const isOlder = !oldest || createdAt(live) < createdAt(oldest.record.object);
  return !isOlder && listings.every(({ source }) => source && neverSucceeded(source));
}

/** The hook objects that failed upgrades made, and that act beside the objects of `current`. */
export function lastingHooksOfFailures({ revisions }: History, current: StoredRevision): Set<KubeObject> {
  const failures = revisions.filter((stored) => neverSucceeded(stored) && stored.record.revision > 1);
  return new Set(
    failures.flatMap(({ hooks }) => {
      const lasting = lastingHooks({ objects: current.objects, hooks }, current.release.namespace);
      const upgrading = hooks.filter(({ hook }) => hook.events.some((event) => event.endsWith('-upgrade')));
      return upgrading.flatMap(({ hook, object }) => (hook.phase === 'Succeeded' && lasting.has(object) ? object : []));
    }),
  );
}
