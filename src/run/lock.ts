// Keeps two runs from writing one release at once, through a Lease in the release's namespace.
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, hasStatus, isForbidden, isNotFound, mayHaveBeenApplied } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { LEASES } from '../cluster/resource.ts';
import { onCleanup } from '../core/cleanup.ts';
import { formatDuration } from '../core/duration.ts';
import { messageOf, UserError } from '../core/errors.ts';
import { localProcess, processSpace } from '../core/local-process.ts';
import type { Log } from '../core/log.ts';
import { every, polls } from '../core/poll.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { type Holder, holderOf, isAbandoned, leaseFor, leaseName, RENEW_EVERY_MS } from './lease.ts';

export interface LockOptions {
  log: Log;
  /** How long to wait for a live holder. */
  timeoutMs: number;
}

const POLL_MS = 300;
const MOST_FAILED_WRITES = 5;
const LONGEST_RELEASE_MS = 5000;

/** Waits for a live holder, and takes over from a dead one. Where no Lease can be had, `state` says why. */
export async function acquireReleaseLock(
  cluster: Cluster,
  release: ReleaseName,
  options: LockOptions,
): Promise<ReleaseLock> {
  const lock = new ReleaseLock(cluster, release, options.log);
  try {
    await lock.acquire(options.timeoutMs);
    return lock;
  } catch (error) {
    await lock.release();
    throw error;
  }
}

export class ReleaseLock {
  /**
   * `no-namespace`: the namespace does not exist or is terminating. A caller that creates it must acquire the lock
   * again.
   */
  state: 'free' | 'held' | 'lost' | 'forbidden' | 'no-namespace' = 'free';
  /** Releases the lock. Also runs on Ctrl-C, and never rejects. */
  readonly release: () => Promise<void>;
  private readonly cluster: Cluster;
  private readonly signal: AbortSignal | undefined;
  private readonly target: ReleaseName;
  private readonly log: Log;
  private readonly holder: Holder;
  /** The Lease as we last wrote it. Absent where the outcome of a write is unknown. */
  private lease: KubeObject | undefined;
  private mayHaveWritten = false;
  private writes: Promise<unknown> = Promise.resolve();
  private renewals: NodeJS.Timeout | undefined;

  constructor(cluster: Cluster, target: ReleaseName, log: Log) {
    // A fork ignores Ctrl-C, so that the Lease can still be removed after it.
    this.cluster = cluster.fork();
    this.signal = cluster.signal;
    this.target = target;
    this.log = log;
    const id = `${hostname()}_${process.pid}_${randomBytes(4).toString('hex')}`;
    this.holder = { id, processSpace: processSpace(), processes: [localProcess(process.pid)] };
    this.release = onCleanup(async () => {
      const removal = this.inTurn(() => this.remove()).catch((error) =>
        log.debug(`the Lease stays until it expires: ${messageOf(error)}`),
      );
      await Promise.race([removal, sleep(LONGEST_RELEASE_MS, undefined, { ref: false })]);
    });
  }

  /** Names a child process on the Lease. If this run is killed, the lock holds for as long as that child runs. */
  async addChild(pid: number): Promise<void> {
    this.holder.processes.push(localProcess(pid));
    await this.renew();
  }

  /** Call before each write: another run may have taken the lock while this one stalled. */
  assertNotLost(): void {
    if (this.state === 'lost')
      throw new UserError(
        `another run took over release "${this.target.name}" while this one stalled; run again when it has finished`,
      );
  }

  async acquire(timeoutMs: number): Promise<void> {
    try {
      await this.contend(timeoutMs);
      this.renewals = setInterval(() => this.renew(), RENEW_EVERY_MS).unref();
    } catch (error) {
      const terminating =
        error instanceof ApiError && error.causes.some(({ reason }) => reason === 'NamespaceTerminating');
      if (!isForbidden(error) && !isNotFound(error)) throw error;
      this.state = terminating || isNotFound(error) ? 'no-namespace' : 'forbidden';
      if (this.state === 'forbidden')
        this.log.warn(
          `going on without a lock, so nothing keeps another run off release "${this.target.name}": ${messageOf(error)}`,
        );
    }
  }

  private async contend(timeoutMs: number): Promise<void> {
    let failures = 0;
    let watched: { version?: string; since: number } | undefined;
    for await (const waited of polls(Number.POSITIVE_INFINITY, this.signal, every(POLL_MS))) {
      const current = await this.read();
      const other = current && !this.isOurs(current) ? holderOf(current) : undefined;
      const version = current?.metadata.resourceVersion;
      const unchangedForMs = watched && watched.version === version ? performance.now() - watched.since : 0;
      if (current && other && !isAbandoned(current, unchangedForMs)) {
        if (!watched) this.log.info(`Waiting for ${other.id}, which is working on release "${this.target.name}"`);
        if (!unchangedForMs) watched = { version, since: performance.now() };
        if (waited >= timeoutMs) throw this.stillHeld(other, timeoutMs);
        continue;
      }
      try {
        return await this.inTurn(() => this.write(current));
      } catch (error) {
        // The next read shows who won a race, and whether a write with no answer got through.
        const lostRace = hasStatus(error, 409) || (current && isNotFound(error));
        if (!lostRace && (!mayHaveBeenApplied(error) || ++failures >= MOST_FAILED_WRITES)) throw error;
      }
    }
  }

  private renew(): Promise<void> {
    const renewal = this.inTurn(async () => {
      if (this.state !== 'held') return;
      const current = this.lease ?? (await this.read());
      if (current && !this.isOurs(current)) this.state = 'lost';
      // A Lease that went with its namespace is not made again.
      else if (current) await this.write(current);
    });
    return renewal.catch((error) => this.log.debug(`could not renew the Lease: ${messageOf(error)}`));
  }

  private async write(current: KubeObject | undefined): Promise<void> {
    this.signal?.throwIfAborted();
    const lease = leaseFor(this.target, this.holder, current);
    this.mayHaveWritten = true;
    this.lease = undefined;
    this.lease = await (current ? this.cluster.replace(LEASES, lease) : this.cluster.create(LEASES, lease));
    this.state = 'held';
  }

  private async remove(): Promise<void> {
    clearInterval(this.renewals);
    if (!this.mayHaveWritten || this.state === 'no-namespace') return;
    if (this.state === 'held') this.state = 'free';
    const current = this.lease ?? (await this.read());
    if (current && this.isOurs(current)) await this.cluster.delete(LEASES, current, { ifUnchanged: true });
  }

  /** Queues writes to the Lease, since each needs the resourceVersion from the one before. */
  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.writes.then(work);
    this.writes = done.catch(() => {});
    return done;
  }

  private read(): Promise<KubeObject | undefined> {
    return this.cluster.get(LEASES, this.target.namespace, leaseName(this.target));
  }

  private isOurs(lease: KubeObject): boolean {
    return holderOf(lease).id === this.holder.id;
  }

  private stillHeld({ id }: Holder, timeoutMs: number): UserError {
    const { name, namespace } = this.target;
    return new UserError(
      `release "${name}" is still locked by ${id} after ${formatDuration(timeoutMs)} (Lease ${leaseName(this.target)} in ${namespace}); let that run finish, or raise --timeout`,
    );
  }
}
