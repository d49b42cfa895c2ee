// The whole command: plan every release, ask, and then take them one at a time, each under its lock.
import { isForbidden, UnreachableError, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { LEASES } from '../../cluster/resource.ts';
import type { Masker } from '../../compare/masker.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { identityOf } from '../../manifest/object.ts';
import { namespacesHolding } from '../../release/find.ts';
import { checkReleaseName } from '../../release/records.ts';
import { leaseName } from '../lease.ts';
import { acquireReleaseLock } from '../lock.ts';
import { type Context, type DeleteOptions, nameOf, type Plan, UnfinishedError } from './model.ts';
import { dependsOn, planDeletes, type Subject } from './plan.ts';
import { findRecords } from './records.ts';
import { type DeleteResult, deleteResult, emptyResult, type ReleaseResult, resultOf } from './result.ts';
import { rivalsIn } from './rivals.ts';
import { Teardown } from './teardown.ts';

export interface Surroundings {
  cluster: Cluster;
  masker: Masker;
  log: Log;
  /** Shows plans and asks whether to carry them out. Absent where nobody is asked. */
  confirm?(plans: ReleaseResult[]): Promise<boolean>;
}

export function deleteReleases(
  names: string[],
  options: DeleteOptions,
  surroundings: Surroundings,
): Promise<DeleteResult> {
  for (const name of names) checkReleaseName(name);
  const { namespace } = surroundings.cluster.connection;
  return new DeleteRun(options, surroundings).run(unique(names).map((name) => ({ name, namespace })));
}

class DeleteRun {
  private readonly options: DeleteOptions;
  private readonly surroundings: Surroundings;
  private readonly rivalsExcept: ReturnType<typeof rivalsIn>;
  private readonly warned = new Set<string>();
  private readonly gone: ReleaseName[] = [];

  constructor(options: DeleteOptions, surroundings: Surroundings) {
    this.options = options;
    this.surroundings = surroundings;
    this.rivalsExcept = rivalsIn(surroundings.cluster, surroundings.log);
  }

  async run(names: ReleaseName[]): Promise<DeleteResult> {
    const subjects = await this.find(names);
    if (!subjects) return { result: 'unreachable', releases: [] };
    const plans = await planDeletes(subjects.filter(({ releases }) => releases.length > 0));
    for (const plan of plans) this.warnOf(plan);
    const possible = plans.filter(({ refusals }) => refusals.length === 0);
    if (!this.options.dryRun && possible.length > 0) await this.confirm(possible);
    const results: ReleaseResult[] = [];
    for (const { context } of subjects.filter(({ releases }) => releases.length === 0))
      results.push(await this.settleAbsent(context));
    const standing: Plan[] = [];
    for (const plan of plans) {
      const user = standing.find((other) => dependsOn(other, plan));
      if (user) plan.refusals.push(`release ${user.release.name} is still there, and needs this one in order to go`);
      const result =
        this.options.dryRun || plan.refusals.length > 0
          ? resultOf(plan, this.options)
          : await this.carryOut(plan.release, plan);
      if (result.errors.length > 0) standing.push(plan);
      results.push(result);
    }
    return deleteResult(results);
  }

  /** Only a server that never answered counts as a cluster that is gone. */
  private async find(names: ReleaseName[]): Promise<Subject[] | undefined> {
    const { cluster, log } = this.surroundings;
    cluster.discovery.prefetch();
    try {
      const contexts = names.map((release) => this.contextOf(release, names));
      return await Promise.all(contexts.map(async (context) => ({ context, releases: await findRecords(context) })));
    } catch (error) {
      const isGone = error instanceof UnreachableError && error.mayBeGone && !cluster.requester.hasAnswered;
      if (!isGone || !this.options.ignoreUnreachable) throw error;
      log.warn(`nothing was deleted: ${error.message}`);
      return undefined;
    }
  }

  /** A Lease without a record is that of a first install under way, or of a delete that was killed at its very end. */
  private async settleAbsent(context: Context): Promise<ReleaseResult> {
    const { cluster, release, log } = context;
    const lease =
      !this.options.dryRun && (await unless(isForbidden, cluster.get(LEASES, release.namespace, leaseName(release))));
    const result = lease ? await this.carryOut(release) : emptyResult(release, 'absent');
    if (result.result !== 'absent') return result;
    if (this.options.sweeps.length > 0)
      log.warn(`nothing is swept for "${release.name}", since there is no such release`);
    return { ...result, elsewhere: await namespacesHolding(cluster, release.name, this.options.tillerNamespace) };
  }

  /** Plans again once the lock is held, since the user, the lock and earlier releases may all have taken their time. */
  private async carryOut(release: ReleaseName, agreed?: Plan): Promise<ReleaseResult> {
    const context = this.contextOf(release, [release, ...this.gone]);
    const { cluster, log, options } = context;
    let describe = () => emptyResult(release, 'absent');
    let unlock: (() => Promise<void>) | undefined;
    try {
      const lock = await acquireReleaseLock(cluster, release, { log, timeoutMs: options.timeoutMs });
      unlock = lock.release;
      cluster.discovery.refresh();
      const releases = await findRecords(context);
      const [plan] = await planDeletes(releases.length > 0 ? [{ context, releases }] : []);
      if (!plan) return describe();
      this.warnOf(plan);
      if (plan.refusals.length > 0) return resultOf(plan, options);
      if (goesBeyond(plan, agreed)) await this.confirm([plan]);
      const teardown = new Teardown(context, plan, lock);
      describe = () => resultOf(plan, options, teardown);
      await teardown.run();
      this.gone.push(release);
      return { ...describe(), result: 'deleted' };
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return {
        ...describe(),
        result: error instanceof UnfinishedError ? 'unfinished' : 'failed',
        errors: [error.message],
      };
    } finally {
      await unlock?.();
    }
  }

  private async confirm(plans: Plan[]): Promise<void> {
    const agreed = (await this.surroundings.confirm?.(plans.map((plan) => resultOf(plan, this.options)))) ?? true;
    if (!agreed) throw new UserError('not confirmed, so nothing was deleted');
  }

  private warnOf({ warnings, claims, refusals, release }: Plan): void {
    // A plan that is shown names the claims itself.
    const isShown = this.options.dryRun || this.surroundings.confirm || refusals.length > 0;
    const loss =
      isShown || claims.length === 0
        ? []
        : [`destroying the data of ${claims.map((claim) => nameOf(claim, release)).join(', ')}`];
    for (const warning of [...warnings, ...loss]) {
      if (!this.warned.has(warning)) this.surroundings.log.warn(warning);
      this.warned.add(warning);
    }
  }

  private contextOf(release: ReleaseName, noRivals: ReleaseName[]): Context {
    const { cluster, masker, log } = this.surroundings;
    return { cluster, masker, log, release, options: this.options, rivals: this.rivalsExcept(noRivals) };
  }
}

function goesBeyond(plan: Plan, agreed: Plan | undefined): boolean {
  const lossesOf = ({ targets, claims }: Plan) =>
    [...targets.flatMap(({ live }) => live ?? []), ...claims].map(identityOf);
  const known = new Set(agreed && lossesOf(agreed));
  return !agreed || lossesOf(plan).some((identity) => !known.has(identity));
}
