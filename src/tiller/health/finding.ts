import type { KubeObject } from '../../manifest/object.ts';
import type { Narrowing } from '../../release/model.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Step } from '../../run/steps.ts';

/** docs/health.md explains each. */
export type HealthFindingId =
  | 'tiller-not-found'
  | 'tiller-service-missing'
  | 'tiller-service-no-endpoints'
  | 'tiller-service-orphaned'
  | 'tiller-localhost-only'
  | 'tiller-secret-missing'
  | `tiller-cert-${'expired' | 'expiring' | 'key-mismatch' | 'wrong-chain' | 'invalid'}`
  | 'tiller-account-missing'
  | 'tiller-storage-forbidden'
  | 'tiller-storage-unknown'
  | 'tiller-storage-memory'
  | 'tiller-image-unavailable'
  | 'tiller-pod-not-ready'
  | 'tiller-unauthenticated'
  | 'tiller-tunnel-failed'
  | 'tiller-tls-mismatch'
  | 'tiller-not-answering'
  | 'tiller-list-failed'
  | 'tiller-version-mismatch'
  | 'helmrelease-failed'
  | 'release-stuck'
  | 'release-record-corrupt'
  | 'release-not-deployed'
  | 'release-record-large'
  | 'release-record-lost'
  | 'release-removed-api'
  | 'release-held-by-both';

export interface HealthFinding {
  id: HealthFindingId;
  severity: 'error' | 'warning' | 'info';
  /** `Kind/name (namespace)` */
  object: string;
  message: string;
  remedy: string;
  /** What `--fix` does about it. It may hold a private key, so it is never shown whole. */
  repair?: Repair;
}

export type Repair = Step & { description: string; object: KubeObject };

/** How the probe connects, as Helm 2's `--tls` flags say. */
export interface ClientTls extends KeyPair {
  verify: boolean;
  hostname: string;
}

export interface HealthOptions {
  /** A Tiller is expected here, and none is looked for elsewhere. */
  tillerNamespace?: string;
  /** Only the records of this namespace's releases are checked. */
  namespace?: string;
  allNamespaces?: boolean;
  probe: boolean;
  clientTls?: ClientTls;
  /** What a missing TLS Secret is made from. */
  serverTls?: KeyPair;
  allowUnauthenticated?: boolean;
}

/** What every check is given. */
export interface HealthScope extends HealthOptions, Narrowing {
  snapshot: Snapshot;
}

export interface Pem {
  /** The file or the Secret's key that it came from. */
  source: string;
  text: string;
}

export interface KeyPair {
  cert?: Pem;
  key?: Pem;
  ca?: Pem;
}
