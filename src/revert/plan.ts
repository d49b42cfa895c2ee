// From a release's drift to the writes that take it back.

import type { Present, Resource } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { RESTORE_MANAGER, REVERT_MANAGER } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { reversed } from '../compare/sides.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { listAt, own, stringAt } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import { isCrd, isJobOrPod, isNamespace, isStorage, kindDefinedBy } from '../manifest/kinds.ts';
import { mergePatch } from '../manifest/merge-patch.ts';
import { isPinnedNodePort } from '../manifest/node-ports.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, nameOf, placeObject, refOf } from '../manifest/object.ts';
import { restartsPods } from '../manifest/pod-spec.ts';
import { immutabilityOf } from '../preview/prediction/predict.ts';
import { findInvalid } from '../preview/prediction/validation.ts';
import { isPending, newestRecord } from '../release/model.ts';
import type { Consent } from '../risk/consent.ts';
import { findImmutable } from '../risk/immutable.ts';
import type { Obstacle } from '../risk/risk.ts';
import { obstacle } from '../risk/risk.ts';
import { disownStep } from '../run/disown.ts';
import { handedOver, handOverStep } from '../run/hand-over.ts';
import type { HandOverStep, Step } from '../run/steps.ts';
import { deleteStep, deletionOf } from '../run/steps.ts';
import type { DriftedEntry, RevertFacts } from './facts.ts';
import type { RevertPlan } from './model.ts';

type Planned = Partial<Pick<RevertPlan, 'reversals' | 'stays'>>;

export function planRevert(facts: RevertFacts, consent: Pick<Consent, 'picks'>): RevertPlan {
  const { release, revisions, stored, backup } = facts;
  const obstacles = obstaclesIn(facts);
  const entries = obstacles.length > 0 ? [] : facts.entries.toSorted((a, b) => byInstallOrder(a.object, b.object));
  const parts = entries.map((entry) => planEntry(entry, facts, consent));
  const reversals = parts
    .flatMap((part) => part.reversals ?? [])
    .sort((a, b) => Number(a.action === 'delete') - Number(b.action === 'delete'));
  const stays = [...facts.stays, ...parts.flatMap((part) => part.stays ?? [])];
  return {
    release,
    revisions,
    stored,
    backup,
    reversals,
    stays,
    steps: reversals.flatMap(({ steps }) => steps),
    obstacles,
  };
}

function obstaclesIn({ stored, error }: RevertFacts): Obstacle[] {
  if (error !== undefined) return [obstacle('unchecked', error, 'mend that first')];
  const { status = '', revision } = stored ? newestRecord(stored) : {};
  if (status === 'superseded') {
    const message = `revision ${revision} is superseded, and the record of what followed it is gone`;
    return [obstacle('release-state', message, 'upgrade the release, or roll it back')];
  }
  if (!isPending(status) && status !== 'uninstalling') return [];
  const remedy = `wait for that to end; if it was interrupted, run ${isPending(status) ? 'install with --recover' : 'delete'}`;
  return [obstacle('release-state', `revision ${revision} is ${status}`, remedy)];
}

const staying = ({ object }: DriftedEntry, message: string, remedy?: string): Planned => ({
  stays: [obstacle('unchecked', message, remedy, object)],
});

function planEntry(entry: DriftedEntry, facts: RevertFacts, consent: Pick<Consent, 'picks'>): Planned {
  const { chosen, resource, live } = entry;
  if (chosen?.state === 'unchecked') return staying(entry, `it could not be checked: ${chosen.note}`);
  if (live?.metadata.deletionTimestamp)
    return chosen
      ? staying(entry, `it is ${chosen.note ?? 'terminating'}`, 'nothing stops that, so run again once it is gone')
      : {};
  if (chosen && entry.isOutline)
    return staying(entry, 'it is a hook, and no stored revision has its content', 'put it back by hand, or accept it');
  if (!live || !resource) return chosen ? planCreation(entry, chosen, facts, consent) : {};
  if (chosen && entry.isUnsent && !consent.picks?.(chosen.ref))
    return staying(
      entry,
      'it is a hook that no stored revision ran, so the record may not hold the values that it had',
      `to write the record's all the same, pass --only ${live.kind}/${live.metadata.name}`,
    );
  if (chosen?.state !== 'extra') return planPatch({ ...entry, resource, live }, facts);
  if (chosen.isKnownByMarks && !consent.picks?.(chosen.ref))
    return staying(
      entry,
      "only its marks say that it is the release's",
      `to delete it, pass --only ${live.kind}/${live.metadata.name}`,
    );
  const step = deleteStep([deletionOf({ resource, live })], facts.release.namespace, { ifUnchanged: true });
  const disowning = (entry.keptDependants ?? []).map((kept) => disownStep(kept, facts.release.namespace));
  return { reversals: [{ action: 'delete', diff: chosen, live, steps: [...disowning, step] }] };
}

const managerOf = ({ backup }: RevertFacts) => (backup ? RESTORE_MANAGER : REVERT_MANAGER);

function planCreation(
  entry: DriftedEntry,
  diff: ObjectDiff,
  facts: RevertFacts,
  { picks }: Pick<Consent, 'picks'>,
): Planned {
  const { object, isGenerated } = entry;
  const resource = entry.resource ?? resourceAmong(facts.entries, object);
  if (!resource) return staying(entry, `the cluster does not serve ${object.kind}`, 'install its CRD, and run again');
  const caveat = caveatOf(entry);
  if (caveat && (isStorage(object) || isJobOrPod(object) || isGenerated) && !picks?.(diff.ref))
    return staying(entry, caveat, `to make it anew all the same, pass --only ${object.kind}/${object.metadata.name}`);
  const { namespace } = facts.release;
  const placed = placeObject(object, resource.namespaced, namespace);
  const steps: Step[] = [
    {
      action: 'create',
      resource,
      object: placed,
      manager: managerOf(facts),
      description: `create ${nameOf(placed, namespace)}`,
    },
    ...handOver(resource, placed, [], facts),
  ];
  return { reversals: [{ action: 'create', diff, steps, caveat }] };
}

function caveatOf({ object, isGenerated }: DriftedEntry): string | undefined {
  if (isStorage(object)) return 'its data does not come back';
  if (isJobOrPod(object)) return 'it would run again';
  if (isGenerated) return 'its values were generated, and the record may not hold those that were in use';
  if (isCrd(object)) return "of its resources, only the release's own come back";
  return isNamespace(object) ? "of what it held, only the release's own objects come back" : undefined;
}

/** The kind of a CRD that is made in the same run. */
function resourceAmong(entries: DriftedEntry[], { apiVersion, kind }: KubeObject): Resource | undefined {
  const crd = entries.find(
    ({ object, chosen }) => chosen && isCrd(object) && kindDefinedBy(object) === groupKind({ apiVersion, kind }),
  )?.object;
  return (
    crd && {
      apiVersion,
      kind,
      plural: stringAt(crd.spec, 'names', 'plural') ?? '',
      namespaced: own(crd.spec, 'scope') !== 'Cluster',
    }
  );
}

/** Why the server would take a patch of this field and change nothing. */
function futilityOf(finding: Finding, recorded: KubeObject): [[message: string, remedy: string]] | undefined {
  if (finding.needsNewerCrd)
    return [['the server drops fields that its outdated CRD lacks', 'install with --upgrade-crds, and run again']];
  return isPinnedNodePort(finding, recorded)
    ? [['no record holds the node port that it had', 'set the port in the chart, or accept it']]
    : undefined;
}

function planPatch(entry: DriftedEntry & Present, facts: RevertFacts): Planned {
  const { object, resource, live, chosen, findings, shape } = entry;
  const immutable = findImmutable(chosen?.findings?.map(reversed) ?? [], live);
  const isFixed = new PathSet(immutable);
  const undone = new Set(
    chosen?.findings?.filter((finding) => !isFixed.overlaps(finding.path) && !futilityOf(finding, object)),
  );
  const kept = findings.filter((finding) => !undone.has(finding));
  const futile = new Map(chosen?.findings?.flatMap((finding) => futilityOf(finding, object) ?? []));
  const stays = [
    ...immutabilityOf(live, immutable),
    ...[...futile].map(([message, remedy]) => obstacle('unchecked', message, remedy, object)),
  ];
  const handingOver = handOver(
    resource,
    object,
    kept.filter(({ reason }) => reason !== 'admission'),
    facts,
  );
  if (!chosen || undone.size === 0) {
    const isOwed = entry.isOwedHandOver && handingOver.some((step) => handedOver(live, step));
    return {
      stays,
      reversals: isOwed ? [{ action: 'hand-over', diff: { ref: refOf(object) }, live, steps: handingOver }] : [],
    };
  }

  const wanted = withoutOrphanedFields(undoChanges(live, [...undone], kept), object);
  const patch: Step = {
    action: 'patch-as-seen',
    resource,
    object: live,
    patch: mergePatch(live, wanted),
    manager: managerOf(facts),
    shape,
    drift: [...undone],
    description: `patch ${nameOf(live, facts.release.namespace)}`,
  };
  const diff = { ...chosen, findings: [...undone] };
  return {
    stays,
    reversals: [
      { action: 'patch', diff, live, steps: [patch, ...handingOver], restartsPods: restartsPods(wanted, [...undone]) },
    ],
  };
}

/**
 * Hands the reverted fields back to Helm's field manager. A restore's fields are drift again, and keep their own
 * manager.
 */
function handOver(
  resource: Resource,
  recorded: KubeObject,
  kept: Change[],
  { current, backup }: RevertFacts,
): HandOverStep[] {
  if (!current || backup) return [];
  return [{ ...handOverStep(resource, recorded, current), kept: kept.map(({ path }) => path) }];
}

/**
 * Removes a default that came with the edit, such as `rollingUpdate` with its strategy type. It is no drift, but is
 * invalid once the edit is undone.
 */
function withoutOrphanedFields(wanted: KubeObject, recorded: KubeObject): KubeObject {
  const orphaned = findInvalid(wanted).filter(
    ({ path }) => path.at(-1) === 'rollingUpdate' && valueAt(recorded, path) === undefined,
  );
  const unfit = unfitForServiceType(wanted).filter((path) => valueAt(recorded, path) === undefined);
  return undoChanges(
    wanted,
    [...orphaned.map(({ path }) => path), ...unfit].map((path) => ({ path, change: 'added' })),
  );
}

/** The server drops these with a Service's type only if the same write leaves their values alone. */
function unfitForServiceType(object: KubeObject): FieldPath[] {
  const type = stringAt(object.spec, 'type') ?? 'ClusterIP';
  if (groupKind(object) !== 'Service' || type === 'LoadBalancer') return [];
  const isExternal = type === 'NodePort' || listAt(object.spec, 'externalIPs').length > 0;
  return ['allocateLoadBalancerNodePorts', ...(isExternal ? [] : ['externalTrafficPolicy'])]
    .map((field) => ['spec', field])
    .filter((path) => valueAt(object, path) !== undefined);
}
