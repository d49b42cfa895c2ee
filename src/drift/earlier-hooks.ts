// Hook objects that only an earlier revision lists, such as a Secret under `if .Release.IsInstall`. Helm deletes no hook
// that a render drops, so the release still has them.
import { unless } from '../cluster/api-error.ts';
import { type Observed, withinNestingLimit } from '../cluster/live-objects.ts';
import { isKnownInstaller } from '../compare/managed-fields.ts';
import { indexBy, once } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { jsonEqual, objectAt, own } from '../core/json.ts';
import { claimedBy } from '../manifest/marks.ts';
import { annotationOf, identityOf, type KubeObject, labelOf, placeObject } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import { conditionalFieldsOf } from '../release/conditional-fields.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { StoredRevision } from '../release/history.ts';
import { type LocatedHook, locateHooks } from '../release/hooks.ts';
import type { Hook, Release, Revision } from '../release/model.ts';
import { nameSelector, storeOf, toRecord } from '../release/records.ts';
import { decodeRecord, type HookObject } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { templateFilesOf } from '../release/templates.ts';
import { asOutlinedHook, type OutlinedHook, outlinedInstallHooks } from './install-hooks.ts';
import { type LastingHook, lastingHooks } from './lasting-hooks.ts';
import { SharedLists } from './shared-lists.ts';
import { editedHookSearch } from './unnamed-hooks.ts';

export type EarlierHook = Observed & LocatedHook & { lasting: LastingHook; isEarlier: true; isOutline?: boolean };

/** Gives the search for one of `releases`. It reads other records only where the chart or a pod's reference calls for it. */
export function earlierHookSearch(
  snapshot: Snapshot,
  releases: Release[],
): (release: Release, current: StoredRevision, labelled: () => Promise<KubeObject[]>) => Promise<EarlierHook[]> {
  const labelSelector = ['owner=helm,version=1', ...nameSelector(releases.map(({ name }) => name))].join();
  const findEdited = editedHookSearch(snapshot);
  const installs = new SharedLists(
    snapshot,
    { labelSelector, pageSize: 100 },
    (record) => labelOf(record, 'name') ?? '',
  );

  /** The first revision, if it ran a hook that `current` lacks. `undefined` where its record is gone. */
  async function installWithOtherHooks(release: Release, current: StoredRevision) {
    const { resource, namespace } = storeOf(release);
    const [object] = await installs.find(resource, namespace, release.name);
    if (!object) return undefined;
    const record = toRecord('helm3', object);
    const install = record && (await unless(isUserError, decodeRecord(record)));
    const keyOf = ({ kind, name }: Hook) => `${kind}/${name}`;
    const rendered = new Set(current.revision.hooks.map(keyOf));
    if (!record || !install?.hooks.some((hook) => hook.phase && !rendered.has(keyOf(hook)))) return [];
    return (await snapshot.history(release, [record])).revisions;
  }

  return async (release, current, labelled) => {
    if (current.record.revision === 1) return [];
    const [install, read] = await Promise.all([
      current.revision.mayDifferFromInstall ? installWithOtherHooks(release, current) : [],
      possibleHooksThatPodsRead(snapshot, current),
    ]);
    const earlier = read.length > 0 ? (await snapshot.history(release)).revisions : (install ?? []);
    const isPruned = read.length > 0 ? earlier[0]?.record.revision !== 1 : !install;
    const recorded = droppedHooks(earlier, current);
    const edited = isPruned && current.revision.mayDifferFromInstall ? await findEdited(current, labelled) : [];
    const dropped = [...recorded, ...(isPruned ? prunedHooks(current, recorded, read, edited) : [])];
    const located = await locateHooks(snapshot.cluster, dropped, release.namespace);
    return withinNestingLimit(await snapshot.observe(located)).flatMap((entry, index): EarlierHook[] => {
      const { lasting, isRenderedOnce, isOutline, isOnlyIfAbsent, mayBeRenderedOnce } = dropped[index] as DroppedHook;
      if (isOutline && entry.live && (isAsInstalled(entry) || (isOnlyIfAbsent && !isStillHook(entry.live)))) return [];
      // A chart may have dropped the hook so that the user can bring an object of that name.
      const isInUse = entry.live
        ? (lasting.user || mayBeRenderedOnce) && isStillHook(entry.live)
        : lasting.user && lasting.isNeeded && !entry.error;
      return isRenderedOnce || isInUse ? [{ ...entry, lasting, isEarlier: true, isOutline }] : [];
    });
  };
}

const SUBCHART = /^[^/]+\/charts\/([^/]+)\//;

const identityIn = (namespace: string) => (object: KubeObject) => identityOf(placeObject(object, true, namespace));

const isStillHook = (live: KubeObject) =>
  annotationOf(live, 'helm.sh/hook') !== undefined && !claimedBy(live) && !live.metadata.ownerReferences?.length;

/** Only an installer has written the object, and it has all its keys. This spares the read of the other records. */
const isAsInstalled = ({ object, live }: Observed) =>
  live?.metadata.managedFields?.every(({ manager = '' }) => isKnownInstaller(manager)) &&
  Object.keys({ ...objectAt(object.data), ...objectAt(object.stringData) }).every(
    (key) => own(live.data, key) !== undefined,
  );

/** What pods read though the record lacks it, if that is a hook or is gone. */
async function possibleHooksThatPodsRead(snapshot: Snapshot, { objects, hooks, release }: StoredRevision) {
  const identity = identityIn(release.namespace);
  const listed = new Set([...objects, ...hooks.map(({ object }) => object)].map(identity));
  const outside = objects
    .flatMap((workload) =>
      referencesOf(workload).map(({ kind, name, optional, isForPulling }) => ({
        object: { apiVersion: 'v1', kind, metadata: { name, namespace: workload.metadata.namespace } },
        isNeeded: !optional && !isForPulling,
      })),
    )
    .filter(({ object }) => !listed.has(identity(object)) && object.metadata.name !== 'default');
  const needed = new Set(outside.filter(({ isNeeded }) => isNeeded).map(({ object }) => identity(object)));
  const distinct = indexBy(
    outside.map(({ object }) => object),
    identity,
  );
  const observed = await snapshot.observeWritten([...distinct.values()], release.namespace);
  return observed.filter(({ object, live, error }) =>
    live ? isStillHook(live) : !error && needed.has(identity(object)),
  );
}

interface DroppedHook extends OutlinedHook {
  isOutline?: boolean;
  lasting: LastingHook;
  /** The chart still has the hook, and renders it only for an install or while it is absent. */
  isRenderedOnce: boolean;
  /** No stored template says whether it does, so the hook counts for as long as it stands. */
  mayBeRenderedOnce?: boolean;
}

/** The lasting hooks that only a pruned record listed: by the chart's templates, or else because pods read them or someone edited them. */
function prunedHooks(
  current: StoredRevision,
  recorded: DroppedHook[],
  read: Observed[],
  edited: KubeObject[],
): DroppedHook[] {
  const { revision, record, release, objects, hooks } = current;
  const identity = ({ object }: HookObject) => identityIn(release.namespace)(object);
  const standing = [...read.flatMap(({ live }) => live ?? []), ...edited];
  const ofCluster = standing.map((live) => {
    const {
      apiVersion,
      kind,
      metadata: { name, namespace },
    } = live;
    const annotations = { 'helm.sh/hook': annotationOf(live, 'helm.sh/hook') ?? '' };
    return asOutlinedHook({ apiVersion, kind, metadata: { name, namespace, annotations } });
  });
  const ofChart = revision.hasInstallHookTemplate ? outlinedInstallHooks(readHelm3Json(record.object), revision) : [];
  const outlines = indexBy([...ofCluster, ...ofChart], identity);
  for (const known of [...hooks, ...recorded]) outlines.delete(identity(known));
  if (outlines.size === 0) return [];
  const lasting = lastingHooks({ objects, hooks: [...outlines.values(), ...hooks] }, release.namespace);
  return [...outlines.values()].flatMap((outline) => {
    const role = lasting.get(outline.object);
    return role
      ? {
          ...outline,
          lasting: role,
          isRenderedOnce: outline.hook.path !== '',
          mayBeRenderedOnce: true,
          isOutline: true,
        }
      : [];
  });
}

/** The lasting hooks that an earlier revision made and `current` lacks, where its pods or its chart still want them. */
function droppedHooks(revisions: StoredRevision[], current: StoredRevision): DroppedHook[] {
  const { namespace } = current.release;
  const identity = identityIn(namespace);
  const runs = new Map<string, HookObject & { source: StoredRevision }>();
  for (const source of revisions.filter(({ record }) => record.revision < current.record.revision)) {
    for (const run of source.hooks)
      if (run.hook.phase === 'Succeeded') runs.set(identity(run.object), { ...run, source });
    for (const object of source.objects) runs.delete(identity(object));
  }
  for (const { object } of current.hooks) runs.delete(identity(object));
  if (runs.size === 0) return [];
  const lasting = lastingHooks({ objects: current.objects, hooks: [...runs.values(), ...current.hooks] }, namespace);
  const templates = once(() => templateFilesOf(current));

  function isRenderedOnce({ hook, object }: HookObject, source: StoredRevision): boolean {
    const path = hook.path.replace(/^[^/]+\//, '');
    const [before, now] = [source.revision, current.revision];
    // A record holds no template of a subchart. With the same chart and values, only a condition can have dropped it.
    const [folder, subchart] = SUBCHART.exec(hook.path) ?? [];
    if (subchart) {
      const isStillOn = now.manifest.includes(`# Source: ${folder}`);
      const given = ({ values }: Revision) => (isStillOn ? [values[subchart] ?? null, values.global ?? null] : values);
      return before.chart === now.chart && jsonEqual(given(before), given(now));
    }
    // A condition around the field `kind` is around the whole object.
    return conditionalFieldsOf(source, object)?.keys.has('kind') === true && templates().has(path);
  }

  return [...runs.values()].flatMap(({ source, ...run }) => {
    const role = lasting.get(run.object);
    const mayBeRenderedOnce = SUBCHART.test(run.hook.path) && source.record.revision === 1;
    const dropped = role && { ...run, lasting: role, isRenderedOnce: isRenderedOnce(run, source), mayBeRenderedOnce };
    return dropped && (role.user || dropped.isRenderedOnce || mayBeRenderedOnce) ? dropped : [];
  });
}
