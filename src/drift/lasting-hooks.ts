// Charts make an object a hook so that it exists early or late. Unless it goes again, it is a part of the release.

import { isJobOrPod } from '../manifest/kinds.ts';
import { annotationOf, identityOf, type KubeObject, nameOf, placeObject } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import { expires } from '../manifest/resource-policy.ts';
import type { Contents, HookObject } from '../release/revision.ts';
import { cleanedUpBy, servingOnly } from './hook-tasks.ts';

export interface LastingHook {
  /** A workload whose pods read the object. */
  user?: string;
  /** The pods of `user` cannot start without the object. */
  isNeeded?: boolean;
}

/** Kinds that run once, as a Job does. */
const TASK_KIND = /(Job|Run|Workflow|Backup|Restore|Snapshot|Migration|Task)$/;
const isTask = (object: KubeObject) => isJobOrPod(object) || (TASK_KIND.test(object.kind) && object.kind !== 'CronJob');

const runsInDeploy = ({ hook }: HookObject) => hook.events.some((event) => /install|upgrade|rollback/.test(event));

export const lasts = (entry: HookObject) =>
  runsInDeploy(entry) && !entry.hook.deletePolicies.includes('hook-succeeded');

/** A hook may never have run, and its name may be another object's. */
export const isStandingHook = (live: KubeObject | undefined) =>
  live !== undefined && annotationOf(live, 'helm.sh/hook') !== undefined && !live.metadata.deletionTimestamp;

const isCleanedUp = (object: KubeObject) =>
  expires(object) ||
  /HookSucceeded/.test(annotationOf(object, 'argocd.argoproj.io/hook-delete-policy') ?? '') ||
  ['janitor/ttl', 'janitor/expires'].some((key) => annotationOf(object, key));

/** The hook objects whose edit or deletion is drift, each once. */
export function lastingHooks(
  { objects, hooks }: Pick<Contents, 'objects' | 'hooks'>,
  namespace: string,
): Map<KubeObject, LastingHook> {
  const staying = hooks.filter(lasts).flatMap(({ object }) => (object.metadata.name && !isTask(object) ? object : []));
  if (staying.length === 0) return new Map();
  const identity = (object: KubeObject) => identityOf(placeObject(object, true, namespace));
  const candidates = new Map(staying.map((object) => [identity(object), object]));
  // The manifest has the last word.
  for (const object of objects) candidates.delete(identity(object));

  // A Job that has finished needs nothing.
  const running = [...objects.filter(({ kind }) => kind !== 'Job'), ...candidates.values()];
  const uses = new Map<string, LastingHook>();
  for (const workload of running) {
    for (const { kind, name, optional } of referencesOf(workload)) {
      const used = identity({ apiVersion: 'v1', kind, metadata: { name, namespace: workload.metadata.namespace } });
      // A workload that is a hook may never have been made.
      const isNeeded = !optional && !candidates.has(identity(workload));
      if (!uses.get(used)?.isNeeded) uses.set(used, { user: nameOf(workload, namespace), isNeeded });
    }
  }
  const tasks = hooks.filter(({ object }) => isTask(object));
  const isForTasks = servingOnly(
    [...tasks.map(({ object }) => object), ...objects.filter(({ kind }) => kind === 'Job')],
    running,
  );
  const isDeleted = cleanedUpBy(tasks.filter(runsInDeploy).map(({ object }) => object));
  return new Map(
    [...candidates]
      .filter(([key, object]) => uses.has(key) || !(isCleanedUp(object) || isDeleted(object) || isForTasks(object)))
      .map(([key, object]) => [object, uses.get(key) ?? {}]),
  );
}
