// The whole command: plan every release, ask, and then take them one at a time, each under its lock.
import { isForbidden, UnreachableError, unless } from '../cluster/api-error.ts';
import { LEASES } from '../cluster/resource.ts';
import { groupBy, unique } from '../core/collections.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { warnOnce } from '../core/log.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { identityOf, nameOf } from '../manifest/object.ts';
import { UnfinishedError } from '../plan/execution.ts';
import { Executor } from '../plan/executor.ts';
import { leaseName } from '../plan/lease.ts';
import type { Problem } from '../plan/steps.ts';
import { findReleases, namespacesHolding } from '../release/find.ts';
import type { Release } from '../release/model.ts';
import { checkReleaseName } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { addDangling } from './dangling.ts';
import { takeInventories } from './inventory.ts';
import type { DeleteOptions } from './model.ts';
import type { DeletePlan } from './plan.ts';
import { planDelete } from './plan.ts';
import { usersFirst, usersOfEach } from './release-order.ts';
import type { DeletedRelease, DeleteResult } from './result.ts';
import { deletedRelease, deleteResult, emptyResult } from './result.ts';
import { permittedBy } from './staying.ts';
import { rereadStores, Teardown } from './teardown.ts';

/** Shows plans and asks whether to carry them out. */
export type ConfirmDelete = (plans: DeletedRelease[]) => Promise<boolean>;

export class DeleteRun {
  private readonly snapshot: Snapshot;
  private readonly options: DeleteOptions;
  private readonly confirm: ConfirmDelete | undefined;
  private readonly warned = new Set<string>();
  private readonly gone: ReleaseName[] = [];

  /** Without `confirm`, nobody is asked. */
  constructor(snapshot: Snapshot, options: DeleteOptions, confirm?: ConfirmDelete) {
    this.snapshot = snapshot;
    this.options = options;
    this.confirm = confirm;
  }

  async run(names: string[]): Promise<DeleteResult> {
    const { snapshot, options } = this;
    names.forEach(checkReleaseName);
    const found = await this.find(names);
    if (!found) return { result: 'unreachable', releases: [] };
    const byName = groupBy(found, ({ name }) => name);
    const groups = unique(names).flatMap((name) => [...groupBy(byName.get(name) ?? [], releaseLabel).values()]);
    if (groups.length > byName.size) throw ambiguity(groups);
    const inventories = await takeInventories(
      snapshot,
      groups.map((stores) => ({ stores, leaving: found })),
      options,
    );
    await addDangling(snapshot, inventories, options);
    const users = usersOfEach(inventories.map((inventory) => planDelete(inventory, options)));
    const plans = usersFirst(users);
    for (const plan of plans) this.warnOf(plan);
    const possible = plans.filter(({ problems }) => problems.length === 0);
    if (!options.dryRun && possible.length > 0) await this.ask(possible);

    const results: DeletedRelease[] = [];
    for (const name of unique(names).filter((wanted) => !byName.has(wanted)))
      results.push(await this.settleAbsent(name));
    const standing = new Set<DeletePlan>();
    for (const plan of plans) {
      const user = users.get(plan)?.find((other) => standing.has(other))?.inventory.release.name;
      const message = `release ${user} is still there, and needs this one in order to go`;
      const problems: Problem[] = user
        ? [...plan.problems, { id: 'release-state', message, remedy: 'delete that one first' }]
        : plan.problems;
      const { release, stores } = plan.inventory;
      const result =
        options.dryRun || problems.length > 0
          ? deletedRelease({ ...plan, problems }, options)
          : await this.carryOut(release, () => rereadStores(snapshot.cluster, stores), plan);
      if (result.errors.length > 0) standing.add(plan);
      results.push(result);
    }
    return deleteResult(results);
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

  /** Only a server that never answered counts as a cluster that is gone. */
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

  /** A Lease without a record is that of a first install under way, or of a delete that was killed at its very end. */
  private async settleAbsent(name: string): Promise<DeletedRelease> {
    const { cluster, log } = this.snapshot;
    const release = { name, namespace: cluster.connection.namespace };
    const lease =
      !this.options.dryRun && (await unless(isForbidden, cluster.get(LEASES, release.namespace, leaseName(release))));
    const result = lease ? await this.carryOut(release, () => this.findStores([name])) : emptyResult(release, 'absent');
    if (result.result !== 'absent') return result;
    if (this.options.sweeps.length > 0) log.warn(`nothing is swept for "${name}", since there is no such release`);
    return { ...result, elsewhere: await namespacesHolding(cluster, name, this.options.tillerNamespace) };
  }

  /** Plans again once the lock is held, since the user, the lock and earlier releases may all have taken their time. */
  private async carryOut(
    release: ReleaseName,
    readStores: () => Promise<Release[]>,
    agreed?: DeletePlan,
  ): Promise<DeletedRelease> {
    const { options } = this;
    const snapshot = this.snapshot.renewed();
    const executor = new Executor(snapshot, { ...options, release, permitted: permittedBy(options) });
    let teardown: Teardown | undefined;
    const describe = () =>
      teardown ? deletedRelease(teardown.plan, options, executor) : emptyResult(release, 'absent');
    const outcome = await orUserError(
      executor.locked(async (): Promise<DeletedRelease> => {
        const stores = await readStores();
        const [inventory] = await takeInventories(
          snapshot,
          stores.length > 0 ? [{ stores, leaving: this.gone }] : [],
          options,
        );
        if (!inventory) return describe();
        const plan = planDelete({ ...inventory, dangling: agreed?.inventory.dangling ?? [] }, options);
        this.warnOf(plan);
        if (plan.problems.length > 0) return deletedRelease(plan, options);
        if (goesBeyond(plan, agreed)) await this.ask([plan]);
        teardown = new Teardown(snapshot, executor, plan, options);
        await teardown.run();
        this.gone.push(release);
        return { ...describe(), result: 'deleted' };
      }),
    );
    if (!isUserError(outcome)) return outcome;
    return {
      ...describe(),
      result: outcome instanceof UnfinishedError ? 'unfinished' : 'failed',
      errors: [outcome.message],
    };
  }

  private async ask(plans: DeletePlan[]): Promise<void> {
    const isAgreed = (await this.confirm?.(plans.map((plan) => deletedRelease(plan, this.options)))) ?? true;
    if (!isAgreed) throw new UserError('not confirmed, so nothing was deleted');
  }

  private warnOf({ warnings, claims, problems, inventory }: DeletePlan): void {
    // A plan that is shown names the claims itself.
    const isShown = this.options.dryRun || this.confirm || problems.length > 0;
    const names = isShown ? '' : claims.map((claim) => nameOf(claim, inventory.release.namespace)).join(', ');
    warnOnce(this.snapshot.log, this.warned, names ? [...warnings, `destroying the data of ${names}`] : warnings);
  }
}

/** One release can live in a namespace that also holds the records of a namesake. */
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

function goesBeyond(plan: DeletePlan, agreed: DeletePlan | undefined): boolean {
  const lossesOf = ({ going, claims }: DeletePlan) =>
    [...going.flatMap(({ live }) => live ?? []), ...claims].map(identityOf);
  const known = new Set(agreed && lossesOf(agreed));
  return !agreed || lossesOf(plan).some((identity) => !known.has(identity));
}
