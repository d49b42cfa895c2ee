// From a release's drift to the writes that take it back.
import type { Present, Resource } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import { ruleForObject } from '../compare/ignore.ts';
import { REVERT_MANAGER } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { reversed } from '../compare/sides.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { dig, own, stringAt } from '../core/json.ts';
import { formatPath, PathSet, valueAt } from '../manifest/field-path.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import {
  claimPrefixesOf,
  dataHeldBy,
  isCrd,
  isNamespace,
  isStorage,
  isTask,
  kindDefinedBy,
} from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, placeObject, refOf } from '../manifest/object.ts';
import { restartsPods } from '../manifest/pod-spec.ts';
import { ALLOW_DATA_LOSS, guard, problemText } from '../plan/guard.ts';
import { awaitsHandOver, handedOver } from '../plan/hand-over.ts';
import type { HandOverStep, Step } from '../plan/steps.ts';
import { deletionOf } from '../plan/steps.ts';
import { TAKE_OWNERSHIP } from '../preview/losses.ts';
import { findImmutable } from '../preview/prediction/immutable.ts';
import { mergePatch } from '../preview/prediction/merge-patch.ts';
import { findInvalid } from '../preview/prediction/validation.ts';
import type { Loss } from '../release/loss.ts';
import { isPending, newestRecord } from '../release/model.ts';
import { isReleases, OURS } from '../release/ownership.ts';
import type { DriftedEntry, RevertFacts } from './facts.ts';
import type { RevertOptions, RevertPlan } from './model.ts';

type Planned = Partial<Pick<RevertPlan, 'reversals' | 'stays'>>;

export function planRevert(facts: RevertFacts, options: RevertOptions): RevertPlan {
  const { release, entries } = facts;
  const { status, revision } = newestRecord(release);
  if (isPending(status) || status === 'uninstalling') {
    const remedy = `wait for that to end; if it was interrupted, run ${isPending(status) ? 'rollback --recover' : 'delete'}`;
    return {
      release,
      reversals: [],
      stays: [],
      problems: [{ id: 'release-state', message: `revision ${revision} is ${status}`, remedy }],
    };
  }
  const parts = entries
    .toSorted((a, b) => byInstallOrder(a.object, b.object))
    .map((entry) => planEntry(entry, facts, options));
  const stays = parts.flatMap((part) => part.stays ?? []);
  // What the guard refuses stays, and holds up nothing else.
  const reversals = parts
    .flatMap((part) => part.reversals ?? [])
    .filter(({ steps, diff }) => {
      const { problems } = guard(steps, permittedInRevert(options), release.namespace);
      stays.push(...problems.map((problem) => ({ object: diff.ref, message: problemText(problem) })));
      return problems.length === 0;
    });
  return {
    release,
    reversals: reversals.toSorted((a, b) => Number(a.action === 'delete') - Number(b.action === 'delete')),
    stays,
    problems: [],
  };
}

export function permittedInRevert({ allowDataLoss, takeOwnership }: RevertOptions): string[] {
  return [...(allowDataLoss ? [ALLOW_DATA_LOSS] : []), ...(takeOwnership ? [TAKE_OWNERSHIP] : [])];
}

const staying = ({ object }: DriftedEntry, message: string): Planned => ({
  stays: [{ object: refOf(object), message }],
});

function planEntry(entry: DriftedEntry, facts: RevertFacts, options: RevertOptions): Planned {
  const { chosen, resource, live } = entry;
  if (chosen?.state === 'unchecked') return staying(entry, `it could not be checked: ${chosen.note}`);
  if (live?.metadata.deletionTimestamp)
    return chosen
      ? staying(entry, `it is ${chosen.note ?? 'terminating'}; nothing stops that, so run again once it is gone`)
      : {};
  if (!live || !resource) return chosen ? planCreation(entry, chosen, facts, options) : {};
  if (chosen?.state === 'extra') {
    const data = dataHeldBy(live);
    const losses = data ? [{ object: chosen.ref, message: `deleting it destroys ${data}`, avoid: 'leave it' }] : [];
    const step: Step = {
      action: 'delete',
      deletions: [deletionOf({ resource, live }, OURS)],
      ifUnchanged: true,
      losses,
    };
    return { reversals: [{ action: 'delete', diff: chosen, live, steps: [step] }] };
  }
  return planPatch({ ...entry, resource, live }, facts);
}

function planCreation(
  entry: DriftedEntry,
  diff: ObjectDiff,
  facts: RevertFacts,
  { selection }: RevertOptions,
): Planned {
  const { object, isGenerated } = entry;
  const resource = entry.resource ?? resourceAmong(facts.entries, object);
  if (!resource) return staying(entry, `the cluster does not serve ${object.kind}; install its CRD, and run again`);
  const caveat = caveatOf(entry);
  const isNamed = selection.only.some(
    (rule) => rule.kind?.test('') === false && ruleForObject([rule], facts.release.name, diff.ref, 'missing'),
  );
  if ((isStorage(object) || isTask(object) || isGenerated) && !isNamed) {
    return staying(
      entry,
      `${caveat}; to make it anew all the same, pass --only ${object.kind}/${object.metadata.name}`,
    );
  }
  const placed = placeObject(object, resource.namespaced, facts.release.namespace);
  const steps: Step[] = [
    { action: 'create', resource, object: placed, manager: REVERT_MANAGER },
    handOver(resource, placed, [], facts),
  ];
  return { reversals: [{ action: 'create', diff, steps, caveat }] };
}

function caveatOf({ object, isGenerated }: DriftedEntry): string | undefined {
  if (isStorage(object)) return 'its data does not come back';
  if (isTask(object)) return 'it would run again';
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

function planPatch(entry: DriftedEntry & Present, facts: RevertFacts): Planned {
  const { object, resource, live, chosen, findings, ownership } = entry;
  const immutable = findImmutable(chosen?.findings?.map(reversed) ?? [], live);
  const isFixed = new PathSet(immutable);
  const undone = new Set(chosen?.findings?.filter(({ path }) => !isFixed.overlaps(path)));
  const kept = findings.filter((finding) => !undone.has(finding));
  const stays = immutable.map(({ path, message }) => ({
    object: refOf(object),
    message: `${formatPath(path)} ${message}`,
  }));
  const handingOver = handOver(
    resource,
    object,
    kept.filter(({ reason }) => reason !== 'admission'),
    facts,
  );
  if (!chosen || undone.size === 0) {
    const isOwed =
      awaitsHandOver(live) && ownership && isReleases(ownership) && handedOver(live, handingOver) !== undefined;
    return {
      stays,
      reversals: isOwed ? [{ action: 'hand-over', diff: { ref: refOf(object) }, live, steps: [handingOver] }] : [],
    };
  }

  const wanted = withoutOrphanedFields(undoChanges(live, [...undone], kept), object);
  const losses: Loss[] = [
    { object: chosen.ref, message: 'it', ownership: ownership ?? OURS, flag: TAKE_OWNERSHIP, avoid: 'leave it' },
    ...(dropsClaims(live, wanted)
      ? [
          {
            object: chosen.ref,
            message: 'scaling it down deletes the claims of the pods that go',
            avoid: 'leave its replicas',
          },
        ]
      : []),
  ];
  const patch: Step = {
    action: 'patch-as-seen',
    resource,
    object: live,
    patch: mergePatch(live, wanted),
    manager: REVERT_MANAGER,
    losses,
  };
  const diff = { ...chosen, findings: [...undone] };
  return {
    stays,
    reversals: [
      { action: 'patch', diff, live, steps: [patch, handingOver], restartsPods: restartsPods(wanted, [...undone]) },
    ],
  };
}

function handOver(resource: Resource, recorded: KubeObject, kept: Change[], { current }: RevertFacts): HandOverStep {
  const time = current.record.object.metadata.managedFields
    ?.map((entry) => entry.time ?? '')
    .sort()
    .at(-1);
  const { storage, serverSideApply } = current.revision;
  return {
    action: 'hand-over',
    resource,
    recorded,
    kept: kept.map(({ path }) => path),
    installer: { storage, time, operation: serverSideApply ? 'Apply' : 'Update' },
  };
}

/** A default that came with the edit, such as `rollingUpdate` with its type, is no drift, and yet must go with it. */
function withoutOrphanedFields(wanted: KubeObject, recorded: KubeObject): KubeObject {
  const orphaned = findInvalid(wanted).filter(
    ({ path }) => path.at(-1) === 'rollingUpdate' && valueAt(recorded, path) === undefined,
  );
  return undoChanges(
    wanted,
    orphaned.map(({ path }) => ({ path, change: 'added' })),
  );
}

function dropsClaims(live: KubeObject, wanted: KubeObject): boolean {
  const [before, after] = [live, wanted].map((side) => Number(dig(side, 'spec', 'replicas') ?? 1)) as [number, number];
  return (
    after < before &&
    claimPrefixesOf(live).length > 0 &&
    dig(wanted, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled') === 'Delete'
  );
}
