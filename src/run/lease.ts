// The Lease behind a release's lock: what it says of its holder, and when that holder counts as dead.
import { dig, listAt, stringAt } from '../core/json.ts';
import { type LocalProcess, processSpace, stateOf } from '../core/local-process.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { annotationOf, type KubeObject } from '../manifest/object.ts';

export interface Holder {
  /** Unique to one run. */
  id: string;
  /** The machine and PID namespace in which the ids of `processes` are valid. */
  processSpace?: string;
  /** The run itself, then its children. */
  processes: LocalProcess[];
}

export const RENEW_EVERY_MS = 3000;
const DURATION_SECONDS = 30;
const HOLDER_ANNOTATION = 'tillerless/holder.v1';

export const leaseName = (release: ReleaseName) => `tillerless.${release.name}`;

/** The Lease as `holder` writes it now, in place of `current` if there is one. */
export function leaseFor(release: ReleaseName, { id, ...details }: Holder, current?: KubeObject): KubeObject {
  const now = new Date().toISOString().replace('Z', '000Z');
  const renewing = current && holderOf(current).id === id;
  return {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: {
      name: leaseName(release),
      namespace: release.namespace,
      uid: current?.metadata.uid,
      resourceVersion: current?.metadata.resourceVersion,
      labels: { 'app.kubernetes.io/managed-by': 'tillerless' },
      annotations: { [HOLDER_ANNOTATION]: JSON.stringify(details) },
    },
    spec: {
      holderIdentity: id,
      leaseDurationSeconds: DURATION_SECONDS,
      acquireTime: renewing ? stringAt(current, 'spec', 'acquireTime') : now,
      renewTime: now,
    },
  };
}

export function holderOf(lease: KubeObject): Holder {
  let details: unknown;
  try {
    details = JSON.parse(annotationOf(lease, HOLDER_ANNOTATION) ?? '{}');
  } catch {
    // Without details, the holder is judged by its renewals alone.
  }
  return {
    id: stringAt(lease, 'spec', 'holderIdentity') ?? '',
    processSpace: stringAt(details, 'processSpace'),
    processes: listAt(details, 'processes').map((entry) => ({
      pid: Number(dig(entry, 'pid')),
      started: stringAt(entry, 'started'),
    })),
  };
}

/** `unchangedForMs` is how long we have watched this very version of the Lease. */
export function isAbandoned(lease: KubeObject, unchangedForMs: number): boolean {
  const holder = holderOf(lease);
  if (!holder.id) return true;
  if (holder.processes.length > 0 && holder.processSpace === processSpace()) {
    const states = holder.processes.map(stateOf);
    // A killed run's helm goes on writing, though nobody renews the Lease.
    if (states.includes('running')) return false;
    if (states.every((state) => state === 'ended')) return true;
  }
  const durationMs = Number(dig(lease, 'spec', 'leaseDurationSeconds') ?? DURATION_SECONDS) * 1000;
  const expired = Date.parse(stringAt(lease, 'spec', 'renewTime') ?? '') + durationMs < Date.now();
  // Clocks differ, so the holder's own time counts only once we have seen it miss a renewal.
  return unchangedForMs > durationMs || (expired && unchangedForMs > 2 * RENEW_EVERY_MS);
}
