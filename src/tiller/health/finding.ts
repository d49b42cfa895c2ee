import type { KubeObject } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Step } from '../../run/steps.ts';

/** docs/tiller-health.md explains each finding. */
export type TillerFindingId =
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
  | 'tiller-version-mismatch';

export interface TillerFinding {
  id: TillerFindingId;
  severity: 'error' | 'warning' | 'info';
  /** `Kind/name (namespace)` */
  object: string;
  message: string;
  remedy: string;
  /** What `--fix` does about the finding. The step may hold a private key, so it is never shown whole. */
  repair?: TillerRepair;
}

export type TillerRepair = Step & { description: string; object: KubeObject };

/** How the probe connects, as Helm 2's `--tls` flags say. */
export interface ClientTls extends KeyPair {
  verify: boolean;
  hostname: string;
}

/** What every check of Tiller is given. */
export interface TillerScope {
  snapshot: Snapshot;
  /** The namespace in which a Tiller is expected. No other namespace is checked. */
  tillerNamespace?: string;
  probe: boolean;
  clientTls?: ClientTls;
  /** The files from which `--fix` creates a missing TLS Secret. */
  serverTls?: KeyPair;
  allowUnauthenticated?: boolean;
}

export interface Pem {
  /** The file, or the key of the Secret, that the text came from. */
  source: string;
  text: string;
}

export interface KeyPair {
  cert?: Pem;
  key?: Pem;
  ca?: Pem;
}
