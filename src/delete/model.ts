import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Deletion } from '../plan/steps.ts';
import type { History, Listing, StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { ServiceUse } from './service-uses.ts';

/** What stays unless `--delete-<word>` is given. */
export type OptIn = 'kept' | 'claims' | 'hooks' | 'crds' | 'unmarked';

export interface Sweep {
  kind: string;
  selector: string;
}

export interface DeleteOptions {
  dryRun: boolean;
  runHooks: boolean;
  keepHistory: boolean;
  allowDataLoss: boolean;
  ignoreUnreadable: boolean;
  ignoreUnreachable: boolean;
  optIns: OptIn[];
  sweeps: Sweep[];
  /** For each wait. */
  timeoutMs: number;
  /** Absent where finalizers are never stripped. */
  stripFinalizersAfterMs?: number;
  tillerNamespace?: string;
}

/** An object that a delete has to decide on. */
export interface Candidate extends Omit<Deletion, 'flag' | 'isDependant'> {
  /** A `dependant` is owned by something that is deleted; `content` is another's, in a CRD or Namespace that is. */
  origin: Listing['origin'] | 'claim' | 'sweep' | 'dependant' | 'content';
  /** How it came into question. */
  note?: string;
  /** Why it is not known whether it exists. */
  error?: string;
}

/** What a CRD or Namespace holds besides the objects that are deleted. */
export interface HolderContents {
  holder: KubeObject;
  objects: Candidate[];
  /** Why it could not be looked into. */
  error?: string;
}

/** All that was read about one release. */
export interface Inventory {
  release: ReleaseName;
  /** One for each set of records, Helm 3's first. */
  stores: Release[];
  history: History;
  /** The revision whose hooks run, and whose record keeps the progress. */
  leading?: StoredRevision;
  /** By identity. */
  candidates: Map<string, Candidate>;
  contents: HolderContents[];
  /** Claims that Kubernetes deletes with their owners. */
  ownedClaims: KubeObject[];
  /** Namespaces whose claims may not be listed. */
  unlistedClaims: string[];
  /** What stays, and leads to a Service that goes. */
  dangling: ServiceUse[];
  warnings: string[];
}
