// What a delete did, or would do, as plain data. This is the shape of `-o json`.
import { indexBy, unique } from '../core/collections.ts';
import { isStorage } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, nameOf, type ObjectRef, refOf } from '../manifest/object.ts';
import type { RecordFormat } from '../release/model.ts';
import { storageNamespaceOf } from '../release/model.ts';
import { holds, isCrdOrNamespace } from '../risk/cascade.ts';
import { SERVICE_STILL_CALLED } from '../risk/needs/still-in-use.ts';
import type { Judged } from '../run/judged.ts';
import { refusalLines } from '../run/judged.ts';
import type { Writer } from '../run/runner.ts';
import { describeSteps } from '../run/steps.ts';
import { candidatesToKeep } from './candidates.ts';
import type { Candidate, DeleteOptions } from './model.ts';
import type { DeletePlan } from './plan.ts';

export type DeleteOutcome = 'deleted' | 'absent' | 'planned' | 'unfinished' | 'refused' | 'failed';

export interface DeletedObject extends ObjectRef {
  /** `pending`: the object is to be deleted, and is not confirmed gone. */
  status: 'deleted' | 'absent' | 'pending' | 'kept';
  reason?: string;
  /** The flag that would delete a kept object. */
  flag?: string;
}

export interface DeletedRelease extends ReleaseName {
  result: DeleteOutcome;
  /** In the order of deletion, and then those that stay. */
  objects: DeletedObject[];
  hooks: { event: string; kind: string; name: string; status: 'ran' | 'pending' }[];
  /** What a dry run would do, or what a real one did. */
  steps: string[];
  /** Claims and volumes that the delete destroys. */
  claims: ObjectRef[];
  /** Objects that are kept, and point to a Service that the delete removes. */
  dangling: (ObjectRef & { service: ObjectRef })[];
  records: { storage: RecordFormat; namespace: string; count: number }[];
  keepsHistory: boolean;
  /** For an absent release, the other namespaces that have one of this name. */
  elsewhere?: string[];
  errors: string[];
}

export interface DeleteResult {
  /** The worst result among the releases. */
  result: DeleteOutcome | 'unreachable';
  releases: DeletedRelease[];
  /** The backup file of the credentials that were deleted. */
  backup?: string;
}

const WORST_FIRST: DeleteOutcome[] = ['failed', 'refused', 'unfinished', 'planned', 'deleted', 'absent'];

export function deleteResult(releases: DeletedRelease[]): DeleteResult {
  return {
    result: WORST_FIRST.find((outcome) => releases.some(({ result }) => result === outcome)) ?? 'absent',
    releases,
  };
}

export function emptyResult(release: ReleaseName, result: DeleteOutcome, errors: string[] = []): DeletedRelease {
  return {
    ...release,
    result,
    objects: [],
    hooks: [],
    steps: [],
    claims: [],
    dangling: [],
    records: [],
    keepsHistory: false,
    errors,
  };
}

/** Describes what `writer` did or, without one, what the plan would do. */
export function deletedRelease(plan: Judged<DeletePlan>, options: DeleteOptions, writer?: Writer): DeletedRelease {
  const { inventory, risks } = plan;
  const problems = refusalLines(plan);
  const entryOf = ({ object }: Pick<Candidate, 'object'>) => writer?.journal.get(identityOf(object));
  const statusOf = (candidate: Pick<Candidate, 'object' | 'live'>) =>
    entryOf(candidate)?.state === 'deleted' ? 'deleted' : candidate.live ? 'pending' : 'absent';
  const going = plan.going.map((candidate): DeletedObject => {
    const entry = entryOf(candidate);
    const ref = refOf(candidate.object);
    return entry?.state === 'spared'
      ? { ...ref, status: 'kept', reason: entry.reason }
      : { ...ref, status: statusOf(candidate), reason: candidate.note };
  });
  const holders =
    problems.length > 0
      ? []
      : plan.going.filter((candidate) => isCrdOrNamespace(candidate.object) && entryOf(candidate)?.state !== 'spared');
  const staying = candidatesToKeep(inventory, options).map(
    ({ object, reason, optIn, collectedWith }): DeletedObject => {
      const holder = holders.find(({ live }) => live && holds(live, object));
      const owner = collectedWith && { object: collectedWith, live: collectedWith };
      const taker = holder ?? (owner && entryOf(owner)?.state !== 'spared' ? owner : undefined);
      return taker
        ? {
            ...refOf(object),
            status: statusOf(taker),
            reason: `goes with ${nameOf(taker.object, inventory.release.namespace)}`,
          }
        : { ...refOf(object), status: 'kept', reason, flag: optIn && `--delete-${optIn}` };
    },
  );
  const hasRun = (event: string) => writer?.done.some((step) => step.action === 'run-hooks' && step.event === event);
  const hooks = plan.steps.flatMap((step) =>
    step.action === 'run-hooks'
      ? unique(step.hooks.map(({ hook }) => hook)).map(({ kind, name }) => ({
          event: step.event,
          kind,
          name,
          status: hasRun(step.event) ? ('ran' as const) : ('pending' as const),
        }))
      : [],
  );
  const destroyed = risks.flatMap(({ id, facts }) => (id === 'data-loss' && facts.related) || []);
  return {
    ...emptyResult(inventory.release, problems.length > 0 ? 'refused' : 'planned', problems),
    objects: [...going, ...staying],
    hooks,
    steps: describeSteps(writer?.done ?? plan.steps),
    claims: [...indexBy(destroyed.filter(isStorage), identityOf).values()].map(refOf),
    dangling: risks.flatMap(({ cause, object: service, facts: { related = [] } }) =>
      cause === SERVICE_STILL_CALLED && service ? related.map((user) => ({ ...refOf(user), service })) : [],
    ),
    records: inventory.stores.map((store) => ({
      storage: store.storage,
      namespace: storageNamespaceOf(store),
      count: store.records.length,
    })),
    keepsHistory: options.keepHistory,
  };
}
