// Charts make a Secret or a ConfigMap a hook so that it exists early, and their pods then depend on it for good.

import { listAt, own } from '../core/json.ts';
import { isCrd, isJobOrPod } from '../manifest/kinds.ts';
import { identityOf, type KubeObject, nameOf, placeObject } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import type { Contents, HookObject } from '../release/revision.ts';

type Listed = Pick<Contents, 'objects' | 'hooks'>;

/** For each hook object without which a workload's pods cannot start, the name of such a workload. */
export const neededHooks = (listed: Listed, namespace: string) => usersOfHooks(listed, namespace, true);

/** The same for each that pods read if it is there. */
export const usedHooks = (listed: Listed, namespace: string) => usersOfHooks(listed, namespace, false);

const lasts = ({ hook }: HookObject) =>
  !hook.deletePolicies.includes('hook-succeeded') && hook.events.some((event) => /install|upgrade/.test(event));

/** These run once, as a Job does. */
const TASK_KIND = /(Job|Run|Workflow|Backup|Restore|Snapshot|Migration|Task)$/;
/** These may be there for a hook's Job alone. */
const SUPPORTING_KIND =
  /^(Secret|ConfigMap|ServiceAccount|PersistentVolumeClaim|(Cluster)?Role(Binding)?|\w*(Network|PodSecurity)Policy|SecurityContextConstraints)$/;

/** Whether a hook is a part of the running release, such as an issuer that waits for its CRD, and not of a deploy. */
export function isStandingHook(entry: HookObject, { objects, hooks }: Listed): boolean {
  const { kind, metadata } = entry.object;
  if (!lasts(entry) || isJobOrPod(entry.object) || TASK_KIND.test(kind)) return false;
  const all = [...objects, ...hooks.map(({ object }) => object)];
  // The manifest, or another hook, has the last word.
  if (all.filter((other) => other.kind === kind && other.metadata.name === metadata.name).length > 1) return false;
  // Helm never makes a CRD anew, so people upgrade it by hand.
  if (isCrd(entry.object)) return false;
  if (!SUPPORTING_KIND.test(kind)) return true;
  if (kind === 'Secret')
    return objects.some(({ spec }) => listAt(spec, 'tls').some((tls) => own(tls, 'secretName') === metadata.name));
  if (!kind.includes('Role')) return false;
  const accounts = objects
    .filter((object) => !isJobOrPod(object))
    .flatMap(referencesOf)
    .flatMap((reference) => (reference.kind === 'ServiceAccount' ? reference.name : []));
  const bindsIt = ({ roleRef }: KubeObject) => own(roleRef, 'kind') === kind && own(roleRef, 'name') === metadata.name;
  return [entry.object, ...all.filter(bindsIt)]
    .flatMap(({ subjects }) => listAt(subjects))
    .some((subject) => own(subject, 'kind') === 'ServiceAccount' && accounts.includes(String(own(subject, 'name'))));
}

function usersOfHooks({ objects, hooks }: Listed, namespace: string, onlyNeeded: boolean): Map<KubeObject, string> {
  const lasting = hooks.filter(lasts);
  if (lasting.length === 0) return new Map();
  const identity = (object: KubeObject) => identityOf(placeObject(object, true, namespace));
  const users = new Map<string, string>();
  // A Job that has finished needs nothing.
  for (const workload of objects.filter(({ kind }) => kind !== 'Job')) {
    for (const { kind, name, optional } of referencesOf(workload)) {
      const needed = { apiVersion: 'v1', kind, metadata: { name, namespace: workload.metadata.namespace } };
      if (!onlyNeeded || !optional) users.set(identity(needed), nameOf(workload, namespace));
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
