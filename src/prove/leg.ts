// A leg is one of the two ways of installing that a proof compares, `helm` or `installer`, on a cluster of its own.
import { writeKubeconfig } from '../cluster/child-kubeconfig.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { NAMESPACES } from '../cluster/resource.ts';
import { unique } from '../core/collections.ts';
import { allFinished, messageOf, UserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { polls } from '../core/poll.ts';
import type { Chart } from '../helm/chart.ts';
import { Helm, type Rendered } from '../helm/helm.ts';
import { helmEnvironment } from '../helm/process.ts';
import { isNamespace } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
import { Snapshot } from '../release/snapshot.ts';
import { Executor } from '../run/executor.ts';
import { BorrowedCluster } from './borrowed-cluster.ts';
import type { CleanupItem, LegEvidence, LegName } from './receipt/schema.ts';
import type { Rendering } from './rendering.ts';
import type { ProofRequest } from './request.ts';
import { runShell } from './shell.ts';
import { applySteps } from './steps.ts';

export class Leg {
  readonly name: LegName;
  readonly snapshot: Snapshot;
  readonly cluster: Cluster;
  readonly helm: Helm;
  readonly borrowed?: BorrowedCluster;
  readonly evidence: LegEvidence;
  /** What Helm recorded, if it installed this leg. */
  record?: Rendered;
  /** What this leg was given to install, with `crds/` and without hooks. Absent until that is known. */
  written?: KubeObject[];
  /** Like `written`, for the chart that was upgraded from. */
  earlier: KubeObject[] = [];
  private readonly request: ProofRequest;
  private readonly executor: Executor;

  constructor(
    name: LegName,
    cluster: Cluster,
    request: ProofRequest,
    options: { program: string; borrowed?: boolean; log: Log },
  ) {
    this.name = name;
    const { release, timeoutMs, policy } = request;
    this.cluster = cluster;
    this.snapshot = new Snapshot(cluster, policy.masker, options.log);
    this.request = request;
    this.helm = new Helm(options.program, cluster, policy.masker, options.log);
    this.executor = new Executor(this.snapshot, { release, timeoutMs }, this.helm);
    this.borrowed = options.borrowed ? new BorrowedCluster(this.snapshot, release, this.executor.journal) : undefined;

    this.evidence = { method: '', cluster: { name: cluster.connection.context, version: 'unknown' } };
  }

  get isInstalled(): boolean {
    return this.evidence.install?.result === 'done';
  }

  /** Runs Helm without --wait. Readiness is checked afterwards, in the same way on both legs. */
  installWithHelm(chart: Chart, rendering: Rendering): Promise<void> {
    const { release, timeoutMs } = this.request;
    return this.install(async () => {
      await this.ensureNamespace(release.namespace);
      this.borrowed?.expectFromHelm(rendering);
      await this.executor.run([{ action: 'helm-upgrade', chart, options: { timeoutMs }, effects: [] }]);
      this.record = this.executor.deployed as Rendered;
      this.written = rendering.settle([...rendering.crds, ...this.snapshot.contentsOf(this.record).objects]);
    });
  }

  installManifests(objects: KubeObject[]): Promise<void> {
    return this.install(async () => {
      this.written = objects;
      await this.ensureNamespace(this.request.release.namespace);
      await this.apply(objects);
    });
  }

  /** A namespace that the user had before stays exactly as it is. */
  async apply(objects: KubeObject[]): Promise<void> {
    const names = unique(
      objects.flatMap((object) => (isNamespace(object) ? object.metadata.name : (object.metadata.namespace ?? []))),
    );
    const namespaces = await allFinished(names.map((name) => this.ensureNamespace(name)));
    const preexisting = namespaces.flatMap((live) =>
      live && this.borrowed?.hasWritten(live) === false ? identityOf(live) : [],
    );
    await this.executor.run(applySteps(objects.filter((object) => !preexisting.includes(identityOf(object)))));
  }

  /** Gives the namespace if it was there already. */
  private async ensureNamespace(name: string): Promise<KubeObject | undefined> {
    for await (const _ of polls(this.request.timeoutMs, this.cluster.signal)) {
      const live = await this.cluster.get(NAMESPACES, '', name);
      if (live?.metadata.deletionTimestamp) continue;
      if (!live)
        await this.executor.run([
          {
            action: 'create',
            resource: NAMESPACES,
            object: { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
          },
        ]);
      return live;
    }
    throw new UserError(`the namespace ${name} is still terminating`);
  }

  async afterInstall(command: string): Promise<void> {
    const { release, timeoutMs, policy } = this.request;
    const env = {
      ...helmEnvironment(await writeKubeconfig(this.cluster)),
      TILLERLESS_LEG: this.name,
      TILLERLESS_RELEASE: release.name,
      TILLERLESS_NAMESPACE: release.namespace,
    };
    this.evidence.afterInstall = await this.attempt(() =>
      runShell(command, env, timeoutMs, policy.masker, this.cluster.signal),
    );
  }

  /** Cleans up in a cluster of the user's. A cluster that was created for the proof is removed by its provider. */
  async cleanUp(keep: boolean): Promise<CleanupItem[]> {
    const { name: leg, cluster } = this;
    const { context, namespace } = cluster.connection;
    const place = { leg, what: `what was installed in context "${context}"` };
    try {
      if (!this.borrowed || this.borrowed.isUntouched) return [];
      if (keep)
        return [{ ...place, result: 'kept', detail: `reach it with kubectl --context ${context} -n ${namespace}` }];
      const outcomes = await this.borrowed.removeWhatWasMade(this.request.timeoutMs);
      return outcomes.map((outcome) => ({ leg, ...outcome }));
    } catch (error) {
      return [{ ...place, result: 'failed', detail: messageOf(error) }];
    }
  }

  private async install(work: () => Promise<void>): Promise<void> {
    this.earlier = this.written ?? [];
    this.written = this.record = undefined;
    this.evidence.install = await this.attempt(work);
    this.cluster.discovery.refresh();
  }

  /** A failed step is recorded as evidence, and the proof goes on. It ends only if the cluster no longer answers. */
  private async attempt(work: () => Promise<unknown>): Promise<LegEvidence['install']> {
    try {
      await work();
      return { result: 'done' };
    } catch (error) {
      this.cluster.signal?.throwIfAborted();
      if (!(error instanceof UserError)) throw error;
      await this.cluster.version();
      return { result: 'failed', message: this.request.policy.masker.text(error.message) };
    }
  }
}
