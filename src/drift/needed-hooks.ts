// Charts make a Secret or a ConfigMap a hook so that it exists early, and their pods then depend on it for good.

import { identityOf, type KubeObject, nameOf, placeObject } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import type { Contents } from '../release/revision.ts';

type Listed = Pick<Contents, 'objects' | 'hooks'>;

/** For each hook object without which a workload's pods cannot start, the name of such a workload. */
export const neededHooks = (listed: Listed, namespace: string) => usersOfHooks(listed, namespace, true);

/** The same for each that pods read if it is there. */
export const usedHooks = (listed: Listed, namespace: string) => usersOfHooks(listed, namespace, false);

function usersOfHooks({ objects, hooks }: Listed, namespace: string, onlyNeeded: boolean): Map<KubeObject, string> {
  const lasting = hooks.filter(
    ({ hook }) =>
      !hook.deletePolicies.includes('hook-succeeded') && hook.events.some((event) => /install|upgrade/.test(event)),
  );
  if (lasting.length === 0) return new Map();
  const identity = (object: KubeObject) => identityOf(placeObject(object, true, namespace));
  const users = new Map<string, string>();
  // A Job that has finished needs nothing.
  for (const workload of objects.filter(({ kind }) => kind !== 'Job')) {
    for (const { kind, name, optional, isForPulling } of referencesOf(workload)) {
      const needed = { apiVersion: 'v1', kind, metadata: { name, namespace: workload.metadata.namespace } };
      if (!onlyNeeded || (!optional && !isForPulling)) users.set(identity(needed), nameOf(workload, namespace));
    }
  }
  for (const object of objects) users.delete(identity(object));
  const needed = new Map<KubeObject, string>();
  for (const { object } of lasting) {
    const user = users.get(identity(object));
    if (user) needed.set(object, user);
    users.delete(identity(object));
  }
  return needed;
}
