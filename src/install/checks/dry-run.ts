// Sends each of Helm's writes to the API server as a dry run.
import { readLive } from '../../cluster/absence.ts';
import { ApiError, hasStatus, isAlreadyExists } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { isServed } from '../../cluster/live-objects.ts';
import type { Present } from '../../cluster/resource.ts';
import { findChanges } from '../../compare/changes.ts';
import { jsonEqual } from '../../core/json.ts';
import { isCrd, kindDefinedBy } from '../../manifest/kinds.ts';
import { withMarks } from '../../manifest/marks.ts';
import { groupKind, refOf } from '../../manifest/object.ts';
import type { Problem } from '../../plan/steps.ts';
import { dryRun } from '../../plan/writes.ts';
import { mergePatch, patched } from '../../preview/merge.ts';
import type { Method, Upgrade, UpgradeTarget } from '../../preview/upgrade.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { InstallFacts } from '../model.ts';
import { conflictsIn, isDeniedByRole, isPlainlyInvalid, problemFrom } from './rejections.ts';

// It always exists, and what is invalid in one namespace is invalid in any.
const STAND_IN_NAMESPACE = 'default';

/** Whether the write would change nothing, and so needs no dry run. */
export function leavesAlone({ object, recorded, live }: UpgradeTarget, method: Method): boolean {
  if (!live || !recorded || method.kind === 'replace' || method.switches) return false;
  const release = { name: '', namespace: '' };
  return (
    jsonEqual(withMarks(recorded, release), withMarks(object, release)) &&
    findChanges(object, live, 'second').length === 0
  );
}

export async function tryWrites(
  { cluster, masker }: Snapshot,
  { upgrade, hooks, crds, absentNamespaces }: InstallFacts,
): Promise<Problem[]> {
  const { targets, method } = upgrade;
  const extras = [...hooks, ...crds];
  const coming = [...targets, ...extras].filter(({ live }) => !live).map(({ object }) => object.metadata.name);
  const awaitsSibling = ({ message }: ApiError) =>
    /not found|no \w+ with name/.test(message) &&
    coming.some((name) => name && (message.includes(`"${name}"`) || message.includes(`name ${name} `)));
  // The server cannot judge these kinds yet: their CRD is new, or changes with them.
  const unsettled = targets
    .filter(({ object, recorded }) => isCrd(object) && !jsonEqual(object.spec, recorded?.spec))
    .map(({ object }) => kindDefinedBy(object));

  async function judge(entry: UpgradeTarget, isExtra: boolean): Promise<Problem[]> {
    const { object, resource, live, error } = entry;
    if (error) {
      const id = /forbidden/.test(error) ? 'forbidden' : 'unchecked';
      return [
        { id, object: refOf(object), message: masker.text(error), remedy: 'Helm has to read it too; mend that first' },
      ];
    }
    if (!resource || !isServed(entry) || unsettled.includes(groupKind(object))) return [];
    const isHomeless = absentNamespaces.includes(object.metadata.namespace ?? '');
    const placed = isHomeless ? { ...object, metadata: { ...object.metadata, namespace: STAND_IN_NAMESPACE } } : object;
    try {
      // An apply to a namesake would be judged as an update, so only the strictness of an apply is borrowed.
      if (isExtra || !live)
        await dryRun(cluster, {
          action: 'create',
          resource,
          object: placed,
          manager: 'helm',
          strict: method.kind === 'apply',
        });
      else if (!leavesAlone(entry, method)) await tryUpdate(cluster, { resource, live }, entry, upgrade);
      return [];
    } catch (refusal) {
      if (!(refusal instanceof ApiError)) throw refusal;
      // The check of permissions names what a role lacks, once for all objects.
      const saysNothing = isAlreadyExists(refusal) || awaitsSibling(refusal) || isDeniedByRole(refusal);
      return saysNothing || (isHomeless && !isPlainlyInvalid(refusal)) ? [] : [problemFrom(refusal, object, masker)];
    }
  }

  return (
    await Promise.all([...targets.map((target) => judge(target, false)), ...extras.map((extra) => judge(extra, true))])
  ).flat();
}

async function tryUpdate(
  cluster: Cluster,
  { resource, live }: Present,
  { object, recorded }: UpgradeTarget,
  { method, inspection }: Upgrade,
) {
  const asHelm = { resource, object, manager: 'helm' };
  if (method.kind === 'patch')
    return dryRun(cluster, {
      ...asHelm,
      action: 'patch',
      patch: mergePatch(live, patched(recorded ?? object, object, live)),
    });
  if (method.kind === 'replace') {
    const { resourceVersion } = (await readLive(cluster, asHelm))?.metadata ?? {};
    return dryRun(cluster, {
      ...asHelm,
      action: 'replace',
      object: { ...object, metadata: { ...object.metadata, resourceVersion } },
    });
  }
  return dryRun(cluster, { ...asHelm, action: 'apply', force: method.forceConflicts }).catch((error) => {
    const takesOverItsOwn =
      (method.switches || !inspection) &&
      hasStatus(error, 409) &&
      conflictsIn(error).every(({ manager }) => manager === 'helm');
    return takesOverItsOwn ? dryRun(cluster, { ...asHelm, action: 'apply', force: true }) : Promise.reject(error);
  });
}
