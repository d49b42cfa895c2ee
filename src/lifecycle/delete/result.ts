// What a delete did, or would do, as plain data. This is the shape of `-o json`.
import type { ReleaseName } from '../../manifest/marks.ts';
import { identityOf, type ObjectRef, refOf } from '../../manifest/object.ts';
import type { Storage } from '../../release/model.ts';
import { holds } from './bystanders.ts';
import { dueHooks } from './history.ts';
import { type DeleteOptions, nameOf, type Plan, type Target } from './model.ts';
import type { HookEvent } from './progress.ts';
import { inOrder } from './stages.ts';

export type Outcome = 'deleted' | 'absent' | 'planned' | 'unfinished' | 'refused' | 'failed';

export interface ObjectResult extends ObjectRef {
  /** `pending`: it is to be deleted, and is not confirmed gone. */
  status: 'deleted' | 'absent' | 'pending' | 'kept';
  reason?: string;
  /** The flag that would delete a kept object. */
  flag?: string;
}

export interface ReleaseResult extends ReleaseName {
  result: Outcome;
  /** In the order of deletion, and then those that stay. */
  objects: ObjectResult[];
  hooks: { event: HookEvent; kind: string; name: string; status: 'ran' | 'pending' }[];
  /** Claims and volumes that the delete destroys. */
  claims: ObjectRef[];
  records: { storage: Storage; namespace: string; count: number }[];
  keepsHistory: boolean;
  /** Where an absent release has a namesake. */
  elsewhere?: string[];
  errors: string[];
}

export interface DeleteResult {
  /** The worst of the releases'. */
  result: Outcome | 'unreachable';
  releases: ReleaseResult[];
}

const WORST_FIRST: Outcome[] = ['failed', 'refused', 'unfinished', 'planned', 'deleted', 'absent'];
const REASONS: Partial<Record<Target['origin'], string>> = {
  hook: 'hook object',
  dependant: 'owned by an object of the release',
  bystander: "not the release's, but in its CRD or Namespace",
};

export function deleteResult(releases: ReleaseResult[]): DeleteResult {
  return {
    result: WORST_FIRST.find((outcome) => releases.some(({ result }) => result === outcome)) ?? 'absent',
    releases,
  };
}

export function emptyResult(release: ReleaseName, result: Outcome, errors: string[] = []): ReleaseResult {
  return { ...release, result, objects: [], hooks: [], claims: [], records: [], keepsHistory: false, errors };
}

export function resultOf(
  plan: Plan,
  options: DeleteOptions,
  done?: { deleted: Set<Target>; hooksRun: Set<HookEvent> },
): ReleaseResult {
  const statusOf = (target: Target) => (done?.deleted.has(target) ? 'deleted' : target.live ? 'pending' : 'absent');
  const going = inOrder(plan.targets).map(
    (target): ObjectResult => ({
      ...refOf(target.object),
      status: statusOf(target),
      reason: target.note ?? REASONS[target.origin],
    }),
  );
  const others = plan.staying.filter(
    ({ object }) =>
      !plan.targets.some((target) => target.origin === 'bystander' && identityOf(target.object) === identityOf(object)),
  );
  const staying = others.map(({ object, reason, optIn }): ObjectResult => {
    const holder = plan.refusals.length === 0 && plan.targets.find(({ live }) => live && holds(live, object));
    return holder
      ? { ...refOf(object), status: statusOf(holder), reason: `goes with ${nameOf(holder.object, plan.release)}` }
      : { ...refOf(object), status: 'kept', reason, flag: optIn && `--delete-${optIn}` };
  });
  const events: HookEvent[] = options.runHooks ? ['pre-delete', 'post-delete'] : [];
  return {
    ...emptyResult(plan.release, plan.refusals.length > 0 ? 'refused' : 'planned', plan.refusals),
    objects: [...going, ...staying],
    hooks: events.flatMap((event) =>
      dueHooks(plan.history, event).map(({ hook: { kind, name } }) => ({
        event,
        kind,
        name,
        status: done?.hooksRun.has(event) ? ('ran' as const) : ('pending' as const),
      })),
    ),
    claims: plan.claims.map(refOf),
    records: plan.history.releases.map(({ storage, records }) => ({
      storage,
      namespace: records[0]?.object.metadata.namespace ?? '',
      count: records.length,
    })),
    keepsHistory: options.keepHistory,
  };
}
