// Runs `delete`: plans every release, then deletes them one at a time. A release that uses another's CRD or Namespace
// goes first.
import { isForbidden, UnreachableError, unless } from '../cluster/api-error.ts';
import { LEASES } from '../cluster/resource.ts';
import { groupBy, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { isCrd, isNamespace, kindDefinedBy } from '../manifest/kinds.ts';
import { type ReleaseName, releaseLabel } from '../manifest/marks.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { findReleases, namespacesHolding } from '../release/find.ts';
import type { Release } from '../release/model.ts';
import { checkReleaseName } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { obstacle } from '../risk/risk.ts';
import { UnfinishedError } from '../run/execution.ts';
import { type Judged, judge } from '../run/judged.ts';
import { leaseName } from '../run/lease.ts';
import { type Job, type RunContext, Runner, type RunOutcome } from '../run/runner.ts';
import { objectsToDelete } from './candidates.ts';
import { inventoryOfAbsent, takeInventories } from './inventory.ts';
import type { DeleteOptions } from './model.ts';
import { consentToDelete, type DeletePlan, planDelete } from './plan.ts';
import { type DeletedRelease, type DeleteResult, deletedRelease, deleteResult, emptyResult } from './result.ts';
import { rereadStores, Teardown } from './teardown.ts';

export interface DeleteContext extends RunContext {
  /** Shows the plans before the user is asked. */
  show(plans: DeletedRelease[]): void;
}

export async function deleteReleases(
  context: DeleteContext,
  names: string[],
  options: DeleteOptions,
): Promise<DeleteResult> {
  const result = await new DeleteRun(context, options).run(names);
  for (const release of result.releases)
    release.errors = release.errors.map((error) => context.snapshot.masker.knownSecrets(error));
  return result;
}

export class DeleteRun {
  private readonly context: DeleteContext;
  private readonly snapshot: Snapshot;
  private readonly options: DeleteOptions;
  /** The releases that this run has deleted, by `releaseLabel`. */
  private readonly gone = new Map<string, ReleaseName>();
  private readonly started = new Set<string>();
  private readonly teardowns = new Map<string, Teardown>();
  /** For each release, those that must go before it. */
  private readonly users = new Map<string, ReleaseName[]>();

  constructor(context: DeleteContext, options: DeleteOptions) {
    this.context = context;
    this.snapshot = context.snapshot;
    this.options = options;
  }

  async run(names: string[]): Promise<DeleteResult> {
    const { snapshot, options } = this;
    names.forEach(checkReleaseName);
    const found = await this.find(names);
    if (!found) return { result: 'unreachable', releases: [] };
    const byName = groupBy(found, ({ name }) => name);
    const groups = unique(names).flatMap((name) => [...groupBy(byName.get(name) ?? [], releaseLabel).values()]);
    if (groups.length > byName.size) throw ambiguity(groups);
    const { namespace, context } = snapshot.cluster.connection;
    const absent = unique(names).filter((name) => !byName.has(name));
    const plans = [
      ...(await Promise.all(absent.map(async (name) => this.judge(await this.planAbsent({ name, namespace }))))),
      ...(await this.planAll(groups)),
    ];

    const job: Job<DeletePlan, void> = {
      asks: {
        when: 'if-possible',
        question: (due) => `Delete ${due.map(({ release }) => release.name).join(', ')} from context "${context}"?`,
      },
      show: (due, isAsking) => void (isAsking && this.context.show(due.map((plan) => deletedRelease(plan, options)))),
      isDue: (plan) => plan.refusals.length === 0 && (plan.steps.length > 0 || this.hasLease(plan.release)),
      consentTo: (plan) => consentToDelete(plan, options),
      replan: (agreed) => this.planUnderLock(agreed),
      carryOut: async (plan, writer) => {
        const teardown = new Teardown(snapshot, writer, plan, options);
        this.teardowns.set(releaseLabel(plan.release), teardown);
        await teardown.run();
        this.gone.set(releaseLabel(plan.release), plan.release);
      },
    };
    const runner = new Runner(this.context, options);
    const outcomes = await runner.run(job, plans);
    return {
      ...deleteResult(await Promise.all(outcomes.map((outcome) => this.describe(outcome)))),
      backup: runner.backups[0],
    };
  }

  private async planAll(groups: Release[][]): Promise<Judged<DeletePlan>[]> {
    const { snapshot, options } = this;
    const releases = groups.flat();
    const inventories = await takeInventories(
      snapshot,
      groups.map((stores) => ({ stores, leaving: releases })),
      options,
    );
    const users = usersOfEach(inventories.map((inventory) => planDelete(inventory, options)));
    const ordered = usersFirst(users);
    const going = new Map(ordered.map((plan) => [plan, objectsToDelete(plan.inventory, options)]));
    const judged = await Promise.all(
      ordered.map((plan) => {
        this.users.set(
          releaseLabel(plan.release),
          (users.get(plan) ?? []).map(({ release }) => release),
        );
        const objects = ordered.flatMap((other) => (other === plan ? [] : (going.get(other) ?? [])));
        return this.judge({ ...plan, leaving: { releases, objects } });
      }),
    );
    const refused = new Set<string>();
    for (const [index, plan] of judged.entries()) {
      const blocked = this.blockedByUsers(plan, (user) => refused.has(releaseLabel(user)));
      if (blocked !== plan) judged[index] = await this.judge(blocked);
      if (judged[index]?.refusals.length) refused.add(releaseLabel(plan.release));
    }
    return judged;
  }

  private blockedByUsers(plan: DeletePlan, stays: (user: ReleaseName) => boolean): DeletePlan {
    const user = this.users.get(releaseLabel(plan.release))?.find(stays);
    if (!user) return plan;
    const message = `release ${user.name} is still there, and needs this one in order to go`;
    return { ...plan, obstacles: [...plan.obstacles, obstacle('release-state', message, 'delete that one first')] };
  }

  private judge(plan: DeletePlan): Promise<Judged<DeletePlan>> {
    return judge(this.snapshot, plan, consentToDelete(plan, this.options));
  }

  private async planAbsent(release: ReleaseName): Promise<DeletePlan> {
    return planDelete(await inventoryOfAbsent(this.snapshot, release), this.options);
  }

  /** Plans again, since the cluster may have changed during the prompt, the wait for the lock or earlier deletes. */
  private async planUnderLock({ release, inventory: agreed }: DeletePlan): Promise<DeletePlan> {
    const snapshot = this.snapshot.renewed();
    this.started.add(releaseLabel(release));
    const stores = await (agreed.stores.length > 0
      ? rereadStores(snapshot.cluster, agreed.stores)
      : this.findStores([release.name]));
    if (stores.length === 0) return this.planAbsent(release);
    const releases = [...this.gone.values()];
    const [inventory = agreed] = await takeInventories(snapshot, [{ stores, leaving: releases }], this.options);
    const plan = { ...planDelete(inventory, this.options), leaving: { releases, objects: [] } };
    // Only a user that was started and is still there blocks this release. One that comes later is part of a cycle.
    return this.blockedByUsers(
      plan,
      (user) => this.started.has(releaseLabel(user)) && !this.gone.has(releaseLabel(user)),
    );
  }

  /** A Lease without a record is that of a first install under way, or of a delete that was killed at its very end. */
  private async hasLease(release: ReleaseName): Promise<boolean> {
    return (
      (await unless(isForbidden, this.snapshot.cluster.get(LEASES, release.namespace, leaseName(release)))) !==
      undefined
    );
  }

  private async describe({ state, plan, writer, error }: RunOutcome<DeletePlan, void>): Promise<DeletedRelease> {
    const { snapshot, options } = this;
    const { release } = plan;
    if (plan.steps.length === 0 && state !== 'failed' && plan.inventory.stores.length === 0) {
      if (options.sweeps.length > 0)
        snapshot.log.warn(`nothing is swept for "${release.name}", since there is no such release`);
      return {
        ...emptyResult(release, 'absent'),
        elsewhere: await namespacesHolding(snapshot.cluster, release.name, options.tillerNamespace),
      };
    }
    if (state === 'planned' || state === 'refused') return deletedRelease(plan, options);
    if (state === 'declined') return { ...deletedRelease(plan, options), result: 'refused' };
    const latest = { ...plan, ...this.teardowns.get(releaseLabel(release))?.plan };
    const described = deletedRelease(latest, options, writer);
    if (!error)
      return {
        ...described,
        result: 'deleted',
        objects: options.keepHistory ? described.objects : described.objects.map(withoutFlag),
      };
    return {
      ...described,
      result: error instanceof UnfinishedError ? 'unfinished' : 'failed',
      errors: [error.message],
    };
  }

  private findStores(name: string[]): Promise<Release[]> {
    const { cluster } = this.snapshot;
    const query = {
      name,
      namespace: cluster.connection.namespace,
      tillerNamespace: this.options.tillerNamespace,
      wholeHistory: true,
    };
    return findReleases(cluster, query).then(({ releases }) => releases);
  }

  /**
   * `undefined` for a cluster that is gone, under --ignore-unreachable. Only a server that never answered counts as
   * gone.
   */
  private async find(names: string[]): Promise<Release[] | undefined> {
    const { cluster, log } = this.snapshot;
    cluster.discovery.prefetch();
    try {
      return await this.findStores(names);
    } catch (error) {
      const isGone = error instanceof UnreachableError && error.mayBeGone && !cluster.requester.hasAnswered;
      if (!isGone || !this.options.ignoreUnreachable) throw error;
      log.warn(`nothing was deleted: ${error.message}`);
      return undefined;
    }
  }
}

/** Drops the hint at a flag such as --delete-claims. A second delete would need the records, which are gone. */
const withoutFlag = ({ flag: _flag, ...object }: DeletedRelease['objects'][number]) => object;

/** The error for a name that means two releases: one in this namespace, and one that only has its records here. */
function ambiguity(groups: Release[][]): UserError {
  const releases =
    [
      ...groupBy(
        groups.flatMap(([first]) => first ?? []),
        ({ name }) => name,
      ).values(),
    ].find(({ length }) => length > 1) ?? [];
  return new UserError(
    `that name means both ${releases.map(releaseLabel).join(' and ')}; delete the one that lives elsewhere first, with its own namespace in -n`,
  );
}

/**
 * For each plan, the releases that use its CRDs or live in a Namespace that it deletes. Those must be deleted first.
 */
export function usersOfEach(plans: DeletePlan[]): Map<DeletePlan, DeletePlan[]> {
  const needs = plans.flatMap((plan) => {
    const objects = plan.going.filter(({ origin }) => origin === 'manifest').map(({ object }) => object);
    const namespaces = [plan.inventory.release.namespace, ...objects.map(({ metadata }) => metadata.namespace)];
    return unique([...objects.map(groupKind), ...namespaces.map((name) => `Namespace/${name}`)]).map((need) => ({
      need,
      plan,
    }));
  });
  const byNeed = groupBy(needs, ({ need }) => need);
  return new Map(
    plans.map((provider) => {
      const kinds = [...provider.inventory.candidates.values()]
        .filter(({ object }) => isCrd(object))
        .map(({ object }) => kindDefinedBy(object));
      const namespaces = provider.going.filter(({ object }) => isNamespace(object)).map(({ object }) => nameOf(object));
      const users = [...kinds, ...namespaces].flatMap((provided) => byNeed.get(provided) ?? []).map(({ plan }) => plan);
      return [provider, unique(users).filter((user) => user !== provider)];
    }),
  );
}

/** Orders the plans so that each comes after its users. In a cycle, the order given decides. */
export function usersFirst(users: Map<DeletePlan, DeletePlan[]>): DeletePlan[] {
  const [seen, ordered] = [new Set<DeletePlan>(), [] as DeletePlan[]];
  function visit(plan: DeletePlan): void {
    if (seen.has(plan)) return;
    seen.add(plan);
    users.get(plan)?.forEach(visit);
    ordered.push(plan);
  }
  for (const plan of users.keys()) visit(plan);
  return ordered;
}
