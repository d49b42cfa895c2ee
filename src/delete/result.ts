// What a delete did, or would do, as plain data. This is the shape of `-o json`.
import { unique } from '../core/collections.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, nameOf, type ObjectRef, refOf } from '../manifest/object.ts';
import type { Executor } from '../plan/executor.ts';
import { problemText } from '../plan/guard.ts';
import type { RecordFormat } from '../release/model.ts';
import { storageNamespaceOf } from '../release/model.ts';
import { holds, isHolder } from './contents.ts';
import type { Candidate, DeleteOptions } from './model.ts';
import type { DeletePlan } from './plan.ts';
import { stayingIn } from './staying.ts';

export type DeleteOutcome = 'deleted' | 'absent' | 'planned' | 'unfinished' | 'refused' | 'failed';

export interface DeletedObject extends ObjectRef {
  /** `pending`: it is to be deleted, and is not confirmed gone. */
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
  /** Claims and volumes that the delete destroys. */
  claims: ObjectRef[];
  /** What stays, and leads to a Service that the delete removes. */
  dangling: (ObjectRef & { service: ObjectRef })[];
  records: { storage: RecordFormat; namespace: string; count: number }[];
  keepsHistory: boolean;
  /** Where an absent release has a namesake. */
  elsewhere?: string[];
  errors: string[];
}

export interface DeleteResult {
  /** The worst of the releases'. */
  result: DeleteOutcome | 'unreachable';
  releases: DeletedRelease[];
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
    claims: [],
    dangling: [],
    records: [],
    keepsHistory: false,
    errors,
  };
}

/** Without an `executor`, it is the plan that is described. */
export function deletedRelease(plan: DeletePlan, options: DeleteOptions, executor?: Executor): DeletedRelease {
  const { inventory, problems } = plan;
  const entryOf = ({ object }: Candidate) => executor?.journal.get(identityOf(object));
  const statusOf = (candidate: Candidate) =>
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
      : plan.going.filter((candidate) => isHolder(candidate) && entryOf(candidate)?.state !== 'spared');
  const staying = stayingIn(inventory, options).map(({ object, reason, optIn }): DeletedObject => {
    const holder = holders.find(({ live }) => live && holds(live, object));
    return holder
      ? { ...refOf(object), status: statusOf(holder), reason: `goes with ${nameOf(holder.object)}` }
      : { ...refOf(object), status: 'kept', reason, flag: optIn && `--delete-${optIn}` };
  });
  const hasRun = (event: string) => executor?.done.some((step) => step.action === 'run-hooks' && step.event === event);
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
  return {
    ...emptyResult(inventory.release, problems.length > 0 ? 'refused' : 'planned', problems.map(problemText)),
    objects: [...going, ...staying],
    hooks,
    claims: plan.claims.map(refOf),
    dangling: inventory.dangling.map(({ user, service }) => ({ ...refOf(user), service })),
    records: inventory.stores.map((store) => ({
      storage: store.storage,
      namespace: storageNamespaceOf(store),
      count: store.records.length,
    })),
    keepsHistory: options.keepHistory,
  };
}
