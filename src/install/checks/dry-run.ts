// Sends each of Helm's writes to the API server as a dry run. Its answers take the place of the predictions.
import { readLive } from '../../cluster/absence.ts';
import { ApiError, hasStatus, isAlreadyExists, isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { isServed } from '../../cluster/live-objects.ts';
import type { Present } from '../../cluster/resource.ts';
import { CRDS } from '../../cluster/resource.ts';
import { builtinShape } from '../../compare/builtin-shapes.ts';
import { findChanges } from '../../compare/changes.ts';
import { cached, indexBy, unique } from '../../core/collections.ts';
import { jsonEqual } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { formatPath } from '../../manifest/field-path.ts';
import { isCrd, kindDefinedBy } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, nameOf, refOf } from '../../manifest/object.ts';
import { conflictsIn, isDeniedByRole, isPlainlyInvalid, problemFrom } from '../../plan/rejections.ts';
import type { Plan, Problem, Write } from '../../plan/steps.ts';
import { dryRun } from '../../plan/writes.ts';
import { crdUpdates } from '../../preview/crds.ts';
import type { Method, Prediction, Upgrade, UpgradeTarget } from '../../preview/model.ts';
import { mergePatch } from '../../preview/prediction/merge-patch.ts';
import { patched } from '../../preview/prediction/predict.ts';
import { fieldsNeedingNewerCrd, shippedCrdOf } from '../../preview/prediction/predict-upgrade.ts';
import { STALE_CRD_REMEDY } from '../../preview/prediction/remedies.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { InstallFacts } from '../model.ts';

// It always exists, and what is invalid in one namespace is invalid in any.
const STAND_IN_NAMESPACE = 'default';

/** Whether Helm sends nothing for it. */
export function isSkippedByHelm({ object, recorded, live }: UpgradeTarget, method: Method): boolean {
  return method.kind === 'patch' && live !== undefined && jsonEqual(live, patched(recorded ?? object, object, live));
}

export async function tryWrites({ cluster, masker }: Snapshot, facts: InstallFacts): Promise<Omit<Plan, 'steps'>> {
  const { upgrade, hooks, crds, crdUpgrades, absentNamespaces } = facts;
  const { targets, method, request } = upgrade;
  const extras = [...hooks, ...crds];
  const coming = [...targets, ...extras].filter(({ live }) => !live).map(({ object }) => object.metadata.name);
  const awaitsSibling = ({ message }: ApiError) =>
    /not found|no \w+ with name/.test(message) &&
    coming.some((name) => name && (message.includes(`"${name}"`) || message.includes(`name ${name} `)));
  // The server cannot judge these kinds yet: their CRD is new, or changes with them.
  const changingCrds = targets.filter(
    ({ object, recorded }) => isCrd(object) && !jsonEqual(object.spec, recorded?.spec),
  );
  const unsettled = new Set([...changingCrds, ...crdUpgrades].map(({ object }) => kindDefinedBy(object)));
  const warned = new Map<string, string[]>();

  async function judge(entry: UpgradeTarget, write: 'create' | 'update' | 'force'): Promise<Problem[]> {
    const { object, resource, live, error, prediction } = entry;
    if (error) {
      const id = /forbidden/.test(error) ? 'forbidden' : 'unchecked';
      return [
        { id, object: refOf(object), message: masker.text(error), remedy: 'Helm has to read it too; mend that first' },
      ];
    }
    const isStale = fieldsNeedingNewerCrd(entry).length > 0;
    // An unchanged CRD would cost the server seconds.
    const isTooCostly = isCrd(object) && write === 'update' && !prediction;
    if (!resource || !isServed(entry) || unsettled.has(groupKind(object)) || isStale || isTooCostly) return [];
    const isHomeless = absentNamespaces.includes(object.metadata.namespace ?? '');
    const placed = isHomeless ? { ...object, metadata: { ...object.metadata, namespace: STAND_IN_NAMESPACE } } : object;
    const onWarning = (warning: string) =>
      cached(warned, masker.text(warning), () => []).push(nameOf(object, request.namespace));
    const asHelm = { resource, object: placed, manager: 'helm' };
    try {
      // An apply to a namesake would be judged as an update, so only the strictness of an apply is borrowed.
      const stored = await (write === 'update' && live
        ? tryUpdate(cluster, { resource, live }, entry, method, onWarning)
        : dryRun(
            cluster,
            write === 'force'
              ? { ...asHelm, action: 'apply', force: true }
              : { ...asHelm, action: 'create', strict: method.kind === 'apply' },
            onWarning,
          ));
      if (stored && prediction && !isHomeless) entry.prediction = asAnswered(prediction, stored, live);
      return [];
    } catch (refusal) {
      if (!(refusal instanceof ApiError)) throw refusal;
      // The check of permissions names what a role lacks, once for all objects.
      const saysNothing = isAlreadyExists(refusal) || awaitsSibling(refusal) || isDeniedByRole(refusal);
      const isMoot =
        isHomeless || entry.isRecreated
          ? !isPlainlyInvalid(refusal)
          : write === 'update' && isSkippedByHelm(entry, method);
      return saysNothing || isMoot
        ? []
        : [await withCrdRemedy(problemFrom(refusal, entry, masker), entry, upgrade, cluster)];
    }
  }

  const problems = await Promise.all([
    ...targets.map((target) => judge(target, target.live && !target.isRecreated ? 'update' : 'create')),
    ...extras.map((extra) => judge(extra, 'create')),
    ...crdUpgrades.map((crd) => judge(crd, 'force')),
  ]);
  const warnings = [...warned].map(
    ([warning, names]) => `the API server warns of ${someOf(unique(names).sort())}: ${warning}`,
  );
  return { problems: problems.flat(), warnings: warnings.sort() };
}

function asAnswered(
  { shape, changes: predicted }: Prediction,
  stored: KubeObject,
  live: KubeObject | undefined,
): Prediction {
  // The answer does not say which of its values are defaults.
  const defaulted = indexBy(
    predicted.filter(({ fallback }) => fallback !== undefined),
    ({ path }) => formatPath(path),
  );
  const changes = (live ? findChanges(live, stored, 'both', shape) : []).map((change) => {
    const foreseen = defaulted.get(formatPath(change.path));
    return foreseen && jsonEqual(foreseen.fallback, change.to) ? foreseen : change;
  });
  return { stored, changes, failures: [], shape, isServers: true };
}

/** The server may refuse a resource for what only the chart's newer CRD allows. */
async function withCrdRemedy(
  problem: Problem,
  { object }: UpgradeTarget,
  upgrade: Upgrade,
  cluster: Cluster,
): Promise<Problem> {
  const shipped = problem.id === 'rejected' && !builtinShape(object) && (await shippedCrdOf(upgrade, object));
  const live = shipped && (await unless(isForbidden, cluster.get(CRDS, '', shipped.metadata.name)));
  return live && crdUpdates(shipped, live).length > 0
    ? { ...problem, remedy: `its CRD is not the chart's. ${STALE_CRD_REMEDY}` }
    : problem;
}

export async function tryUpdate(
  cluster: Cluster,
  { resource, live }: Present,
  { object, recorded, prediction }: UpgradeTarget,
  method: Method,
  onWarning?: (warning: string) => void,
) {
  const asHelm = { resource, object, manager: 'helm' };
  const send = (write: Write) => dryRun(cluster, write, onWarning);
  if (method.kind === 'patch')
    return send({ ...asHelm, action: 'patch', patch: mergePatch(live, patched(recorded ?? object, object, live)) });
  if (method.kind === 'replace') {
    const { resourceVersion } = (await readLive(cluster, asHelm))?.metadata ?? {};
    return send({
      ...asHelm,
      action: 'replace',
      object: { ...object, metadata: { ...object.metadata, resourceVersion } },
    });
  }
  // A dry run cannot take over Helm's client-side fields first, so it sends what that would lead to.
  if (
    method.takesOver &&
    live.metadata.managedFields?.some(({ manager, operation }) => manager === 'helm' && operation === 'Update')
  ) {
    const isHelmsOwn = (error: unknown) =>
      hasStatus(error, 409) && conflictsIn(error).every(({ manager }) => manager === 'helm');
    await unless(
      (error) => isHelmsOwn(error) || hasStatus(error, 422),
      send({ ...asHelm, action: 'apply', force: method.forceConflicts }),
    );
    return send({ ...asHelm, action: 'patch', patch: mergePatch(live, prediction?.stored ?? live) });
  }
  return send({ ...asHelm, action: 'apply', force: method.forceConflicts });
}
