// Sends each of Helm's writes to the API server as a dry run.
import { ApiError, hasStatus } from '../../../cluster/api-error.ts';
import type { Cluster } from '../../../cluster/cluster.ts';
import type { Observed } from '../../../cluster/live-objects.ts';
import type { Resource } from '../../../cluster/resource.ts';
import { findChanges } from '../../../compare/changes.ts';
import { jsonEqual } from '../../../core/json.ts';
import type { Method, Target, Upgrade } from '../../../drift/upgrade/gather.ts';
import { mergePatch, patched } from '../../../drift/upgrade/merge.ts';
import { withMarks } from '../../../manifest/marks.ts';
import { groupKind, type KubeObject, refOf } from '../../../manifest/object.ts';
import type { InstallContext, Problem } from '../model.ts';
import { isServed, type Provisions } from '../provisions.ts';
import { conflictsIn, isDeniedByRole, isPlainlyInvalid, problemFrom } from './rejections.ts';

const AS_HELM = { dryRun: true, fieldManager: 'helm' };
// It always exists, and what is invalid in one namespace is invalid in any.
const STAND_IN_NAMESPACE = 'default';

/** Whether the write would change nothing, and so needs no rehearsal. */
export function leavesAlone({ object, recorded, live }: Target, method: Method): boolean {
  if (!live || !recorded || method.kind === 'replace' || method.switches) return false;
  const release = { name: '', namespace: '' };
  return (
    jsonEqual(withMarks(recorded, release), withMarks(object, release)) &&
    findChanges(object, live, 'second').length === 0
  );
}

/** `extras` are what Helm creates besides the manifest: hooks, and `crds/`. */
export async function rehearse(
  context: InstallContext,
  upgrade: Upgrade,
  extras: Observed[],
  provisions: Provisions,
): Promise<Problem[]> {
  const { cluster, policy } = context;
  const { targets, method } = upgrade;
  const coming = [...targets, ...extras].filter(({ live }) => !live).map(({ object }) => object.metadata.name);
  const awaitsSibling = ({ message }: ApiError) =>
    /not found|no \w+ with name/.test(message) &&
    coming.some((name) => name && (message.includes(`"${name}"`) || message.includes(`name ${name} `)));

  async function judge(entry: Target, isExtra: boolean): Promise<Problem[]> {
    const { object, resource, error } = entry;
    if (error)
      return [
        {
          id: /forbidden/.test(error) ? 'forbidden' : 'unchecked',
          object: refOf(object),
          message: policy.masker.text(error),
          remedy: 'Helm has to read it too; mend that first',
        },
      ];
    if (!resource || !isServed(entry) || provisions.unsettledKinds.has(groupKind(object))) return [];
    const isHomeless = provisions.absentNamespaces.has(object.metadata.namespace ?? '');
    try {
      if (isHomeless)
        await create(
          cluster,
          resource,
          { ...object, metadata: { ...object.metadata, namespace: STAND_IN_NAMESPACE } },
          method,
        );
      else if (isExtra || !entry.live) await create(cluster, resource, object, method);
      else if (!leavesAlone(entry, method)) await update(cluster, resource, entry, upgrade);
      return [];
    } catch (refusal) {
      if (!(refusal instanceof ApiError)) throw refusal;
      const saysNothing =
        refusal.reason === 'AlreadyExists' ||
        /does not support dry run/.test(refusal.message) ||
        awaitsSibling(refusal);
      // The check of permissions names what a role lacks, once for all objects.
      if (saysNothing || isDeniedByRole(refusal) || (isHomeless && !isPlainlyInvalid(refusal))) return [];
      return [problemFrom(refusal, object, policy.masker)];
    }
  }
  return (
    await Promise.all([...targets.map((target) => judge(target, false)), ...extras.map((extra) => judge(extra, true))])
  ).flat();
}

async function create(cluster: Cluster, resource: Resource, object: KubeObject, method: Method): Promise<void> {
  // An apply to a namesake would be judged as an update, so only the strictness of an apply is borrowed.
  await cluster.create(resource, object, { ...AS_HELM, strict: method.kind === 'apply' });
}

async function update(
  cluster: Cluster,
  resource: Resource,
  { object, recorded, live }: Target,
  { method, inspection }: Upgrade,
): Promise<void> {
  if (!live) return;
  if (method.kind === 'patch') {
    await cluster.patch(resource, live, mergePatch(live, patched(recorded ?? object, object, live)), AS_HELM);
  } else if (method.kind === 'replace') {
    const { resourceVersion } =
      (await cluster.get(resource, live.metadata.namespace ?? '', live.metadata.name))?.metadata ?? {};
    await cluster.replace(resource, { ...object, metadata: { ...object.metadata, resourceVersion } }, AS_HELM);
  } else {
    const apply = (force: boolean) => cluster.apply(resource, object, { ...AS_HELM, force });
    await apply(method.forceConflicts).catch((error) => {
      const takesOverItsOwn = method.switches || !inspection;
      if (takesOverItsOwn && hasStatus(error, 409) && conflictsIn(error).every(({ manager }) => manager === 'helm'))
        return apply(true);
      throw error;
    });
  }
}
