import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { History, Listing, StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Ownership } from '../release/ownership.ts';
import type { RunOptions } from '../run/runner.ts';
import type { Deletion } from '../run/steps.ts';

/** What stays unless `--delete-<word>` is given. */
export type OptIn = 'kept' | 'claims' | 'hooks' | 'crds' | 'unmarked';

export interface Sweep {
  kind: string;
  selector: string;
}

export interface DeleteOptions extends RunOptions {
  runHooks: boolean;
  keepHistory: boolean;
  allowDataLoss: boolean;
  ignoreUnreadable: boolean;
  ignoreUnreachable: boolean;
  optIns: OptIn[];
  sweeps: Sweep[];
  tillerNamespace?: string;
}

/** An object that a delete has to decide on. */
export interface Candidate extends Omit<Deletion, 'follows'> {
  /** Decides whether it is planned. `assess` asks again for itself. */
  ownership: Ownership;
  /** A `dependant` is owned by something that is deleted; `content` is another's, in a CRD or Namespace that is. */
  origin: Listing['origin'] | 'claim' | 'sweep' | 'dependant' | 'content';
  /** How it came into question. */
  note?: string;
  /** Why it is not known whether it exists. */
  error?: string;
}

/** All that was read about one release. */
export interface Inventory {
  release: ReleaseName;
  /** One for each set of records, Helm 3's first. None where the release is gone. */
  stores: Release[];
  history: History;
  /** The revision whose hooks run, and whose record keeps the progress. */
  leading?: StoredRevision;
  /** By identity. */
  candidates: Map<string, Candidate>;
  /** Claims that Kubernetes deletes with their owners. */
  ownedClaims: KubeObject[];
  /** Namespaces whose claims may not be listed. */
  unlistedClaims: string[];
  warnings: string[];
}
