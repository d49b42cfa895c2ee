import type { Cluster } from '../../cluster/cluster.ts';
import type { Resource } from '../../cluster/resource.ts';
import type { Masker } from '../../compare/masker.ts';
import { displayName, type KubeObject, refOf } from '../../manifest/object.ts';
import type { KeyPair } from './certificates.ts';

/** docs/health.md explains each. */
export type FindingId =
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
  | 'release-stuck'
  | 'release-record-corrupt'
  | 'release-record-large'
  | 'release-removed-api'
  | 'release-held-by-both';

export interface Finding {
  id: FindingId;
  severity: 'error' | 'warning' | 'info';
  /** `Kind/name (namespace)` */
  object: string;
  message: string;
  remedy: string;
  /** What `--fix` does about it. It may hold a private key, so it is never shown whole. */
  repair?: Repair;
}

export interface Repair {
  action: 'create' | 'replace' | 'delete';
  resource: Resource;
  object: KubeObject;
  description: string;
}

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
  masker: Masker;
}

/** What every check is given. */
export interface Checkup extends HealthOptions {
  cluster: Cluster;
}

export function nameOf(object: KubeObject): string {
  return displayName(refOf(object));
}
