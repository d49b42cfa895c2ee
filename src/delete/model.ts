import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { History, Listing, StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Ownership } from '../release/ownership.ts';
import type { RunOptions } from '../run/runner.ts';
import type { Deletion } from '../run/steps.ts';

/** The groups of objects that are kept unless their flag is given, such as `--delete-claims`. */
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
  /** Decides whether the object is planned for deletion. `assess` checks ownership again on its own. */
  ownership: Ownership;
  /**
   * A `dependant` is owned by a deleted object. `content` is not the release's, but is in a deleted CRD or Namespace.
   */
  origin: Listing['origin'] | 'claim' | 'sweep' | 'dependant' | 'content';
  /** Why the object is a candidate, such as "left by revision 3". */
  note?: string;
  /** The error that reading the object gave. Whether it exists is then unknown. */
  error?: string;
  /** For a PersistentVolume: its claim, if that stays, or goes only with its Namespace. */
  heldBy?: { name: string; optIn?: OptIn } | 'namespace';
  /** Its policy keeps it, and the garbage collector would take it, so the delete removes its owner references. */
  isDisowned?: boolean;
  /** The deleted object with which Kubernetes takes it, though the delete itself leaves it. */
  collectedWith?: KubeObject;
}

/** All that was read about one release. */
export interface Inventory {
  release: ReleaseName;
  /** One entry for each storage that holds records, Helm 3's first. Empty if the release does not exist. */
  stores: Release[];
  history: History;
  /** The newest revision, unless it is uninstalled. Its hooks run, and its record stores the progress of the delete. */
  activeRevision?: StoredRevision;
  /** The candidates, by their object's identity. */
  candidates: Map<string, Candidate>;
  /** Claims that Kubernetes deletes with their owners. */
  ownedClaims: KubeObject[];
  /** Namespaces whose claims may not be listed. */
  unlistedClaims: string[];
  warnings: string[];
}
