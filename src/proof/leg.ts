// One of the two ways to install, on its own cluster.
import type { Cluster } from '../cluster/cluster.ts';
import { writeKubeconfig } from '../cluster/connection.ts';
import { interrupted } from '../core/cleanup.ts';
import { messageOf, UserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { Chart } from '../helm/chart.ts';
import { Helm, helmEnvironment, type Rendered } from '../helm/helm.ts';
import type { KubeObject } from '../manifest/object.ts';
import { objectsOf } from '../release/revision.ts';
import { Applier } from './apply.ts';
import { Footprint } from './footprint.ts';
import type { CleanupItem, Leg as LegEvidence, LegName } from './receipt/schema.ts';
import { removeTraces } from './removal.ts';
import type { Rendering } from './rendering.ts';
import type { ProofRequest } from './request.ts';
import { runShell } from './shell.ts';

const LONGEST_REMOVAL_WAIT_MS = 45_000;

export class Leg {
  readonly name: LegName;
  readonly cluster: Cluster;
  readonly helm: Helm;
  readonly applier: Applier;
  /** Only in a borrowed cluster. */
  readonly footprint?: Footprint;
  readonly evidence: LegEvidence;
  /** What Helm recorded, if it installed this leg. */
  record?: Rendered;
  /** What this leg was given to install, with `crds/` and without hooks. Absent until that is known. */
  written?: KubeObject[];
  /** The same of the chart that was upgraded from. */
  earlier: KubeObject[] = [];
  private readonly request: ProofRequest;

  constructor(
    name: LegName,
    cluster: Cluster,
    request: ProofRequest,
    options: { program: string; borrowed?: boolean; log: Log },
  ) {
    this.name = name;
    this.cluster = cluster;
    this.request = request;
    this.helm = new Helm(options.program, cluster.connection, request.policy.masker, options.log);
    this.footprint = options.borrowed ? new Footprint(cluster, request.release) : undefined;
    this.applier = new Applier(cluster, request.timeoutMs, this.footprint);
    this.evidence = { method: '', cluster: { name: cluster.connection.context, version: 'unknown' } };
  }

  get isInstalled(): boolean {
    return this.evidence.install?.result === 'done';
  }

  /** Helm does not wait: runtime is judged afterwards, alike on both legs. */
  installWithHelm(chart: Chart, { manifest, crds, hooks, settle }: Rendering): Promise<void> {
    const { release, timeoutMs, policy } = this.request;
    return this.install(async () => {
      await this.applier.ensureNamespace(release.namespace);
      interrupted.throwIfAborted();
      this.footprint?.expectFromHelm(manifest, [...crds, ...hooks]);
      this.record = await this.helm.upgrade(release.name, chart, { timeoutMs, cancel: interrupted });
      this.written = settle([...crds, ...objectsOf(this.record)]);
      policy.masker.learnObjects(this.written);
    });
  }

  installManifests(objects: KubeObject[]): Promise<void> {
    return this.install(async () => {
      this.written = objects;
      await this.applier.ensureNamespace(this.request.release.namespace);
      await this.applier.apply(objects);
    });
  }

  async afterInstall(command: string): Promise<void> {
    const { release, timeoutMs, policy } = this.request;
    const env = {
      ...helmEnvironment(writeKubeconfig(this.cluster.connection)),
      TILLERLESS_LEG: this.name,
      TILLERLESS_RELEASE: release.name,
      TILLERLESS_NAMESPACE: release.namespace,
    };
    this.evidence.afterInstall = await this.attempt(() => runShell(command, env, timeoutMs, policy.masker));
  }

  /** A cluster that was made for the proof is removed whole, by its provider. */
  async cleanUp(keep: boolean): Promise<CleanupItem[]> {
    const { name: leg, cluster } = this;
    const { context, namespace } = cluster.connection;
    const place = { leg, what: `what was installed in context "${context}"` };
    try {
      const traces = (await this.footprint?.all()) ?? [];
      if (traces.length === 0) return [];
      if (keep)
        return [{ ...place, result: 'kept', detail: `reach it with kubectl --context ${context} -n ${namespace}` }];
      const outcomes = await removeTraces(cluster, traces, Math.min(this.request.timeoutMs, LONGEST_REMOVAL_WAIT_MS));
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

  /** That a step fails on one leg is a finding, not the end of the proof. A cluster that is gone is the end. */
  private async attempt(work: () => Promise<unknown>): Promise<LegEvidence['install']> {
    try {
      await work();
      return { result: 'done' };
    } catch (error) {
      interrupted.throwIfAborted();
      if (!(error instanceof UserError)) throw error;
      await this.cluster.version();
      return { result: 'failed', message: this.request.policy.masker.text(error.message) };
    }
  }
}
