// Applies plain manifests as a GitOps tool would: server-side, with namespaces and CRDs first.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, isForbidden } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { locate } from '../cluster/live-objects.ts';
import { CRDS, NAMESPACES } from '../cluster/resource.ts';
import { interrupted } from '../core/cleanup.ts';
import { groupBy, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import { displayName, type KubeObject, refOf } from '../manifest/object.ts';
import { verdictOf } from '../readiness/verdict.ts';
import type { Footprint } from './footprint.ts';

const POLL_MS = 100;
/** For what a control plane does by itself a moment after a write. */
const CATCH_UP_MS = 10_000;
const FIELD_MANAGER = 'tillerless-prove';

/** Lets all finish before the first failure is thrown, so that nothing is still being made while it is removed. */
export async function allFinished<T>(work: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

export class Applier {
  private readonly cluster: Cluster;
  private readonly timeoutMs: number;
  /** Only in a borrowed cluster. */
  private readonly footprint?: Footprint;

  constructor(cluster: Cluster, timeoutMs: number, footprint?: Footprint) {
    this.cluster = cluster;
    this.timeoutMs = timeoutMs;
    this.footprint = footprint;
  }

  /** `objects` have their namespaces settled. */
  async apply(objects: KubeObject[]): Promise<void> {
    const byKind = groupBy(objects.toSorted(byInstallOrder), ({ kind }) => kind);
    const take = (kind: string) => byKind.get(kind)?.splice(0) ?? [];
    const written = new Map(take('Namespace').map((object) => [object.metadata.name, object]));
    const names = unique([...written.keys(), ...objects.flatMap(({ metadata }) => metadata.namespace ?? [])]);
    await allFinished(names.map((name) => this.ensureNamespace(name, written.get(name))));
    const crds = take('CustomResourceDefinition');
    await allFinished(crds.map((crd) => this.write(crd).then(() => this.established(crd))));
    for (const group of byKind.values()) await allFinished(group.map((object) => this.write(object)));
  }

  /** One that the user had before stays exactly as it is. */
  async ensureNamespace(name: string, written?: KubeObject): Promise<void> {
    let live: KubeObject | undefined;
    await this.until(this.timeoutMs, `the namespace ${name} is still terminating`, async () => {
      live = await this.cluster.get(NAMESPACES, '', name);
      return !live?.metadata.deletionTimestamp;
    });
    if (!live) {
      const created = await this.cluster.create(NAMESPACES, {
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name },
      });
      this.footprint?.wrote(created);
    } else if (this.footprint && !this.footprint.hasWritten(live)) return;
    if (written) await this.write(written);
  }

  private async write(written: KubeObject): Promise<void> {
    const name = displayName(refOf(written), this.cluster.connection.namespace);
    let cause = `the cluster does not serve ${written.kind} in ${written.apiVersion}`;
    const attempt = async () => {
      const [located] = await locate(this.cluster, [withoutServerFields(written)], this.cluster.connection.namespace);
      if (located?.error) throw new UserError(`${name}: ${located.error}`);
      if (located?.resource?.apiVersion !== written.apiVersion) {
        this.cluster.discovery.refresh();
        return false;
      }
      try {
        const live = await this.cluster.apply(located.resource, located.object, {
          force: true,
          fieldManager: FIELD_MANAGER,
        });
        this.footprint?.wrote(live);
        return true;
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        cause = error.message;
        if (isForbidden(error) && /error looking up service account/.test(cause)) return false;
        throw new UserError(`${name}: ${cause}`, { cause: error });
      }
    };
    await this.until(Math.min(CATCH_UP_MS, this.timeoutMs), () => `${name}: ${cause}`, attempt);
  }

  private established({ metadata: { name } }: KubeObject): Promise<void> {
    return this.until(this.timeoutMs, `the CRD ${name} was not established`, async () => {
      const live = await this.cluster.get(CRDS, '', name);
      const verdict = live && verdictOf(live);
      if (verdict?.state === 'failed') throw new UserError(`the CRD ${name}: ${verdict.message}`);
      return verdict?.state === 'ready';
    });
  }

  private async until(limitMs: number, failure: string | (() => string), holds: () => Promise<boolean>): Promise<void> {
    interrupted.throwIfAborted();
    for (
      const deadline = Date.now() + limitMs;
      !(await holds());
      await sleep(POLL_MS, undefined, { signal: interrupted })
    ) {
      if (Date.now() >= deadline) throw new UserError(typeof failure === 'string' ? failure : failure());
    }
  }
}

/** An export from another cluster carries fields that this one would refuse. */
function withoutServerFields({ status: _status, ...object }: KubeObject): KubeObject {
  const { uid: _uid, resourceVersion: _version, managedFields: _managers, ...metadata } = object.metadata;
  return { ...object, metadata };
}
