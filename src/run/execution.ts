// What the executor's parts share.
import type { Present } from '../cluster/resource.ts';
import { UserError } from '../core/errors.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Consent } from '../risk/consent.ts';

export interface ExecutionOptions {
  /** Absent for steps that concern no release. */
  release?: ReleaseName;
  /** What the user has allowed, for objects that turn up only on the way. */
  consent?: Pick<Consent, 'command' | 'flags'>;
  /** For each wait. */
  timeoutMs: number;
  /** Absent where finalizers are never stripped. */
  stripFinalizersAfterMs?: number;
}

/**
 * What became of an object. `spared`: not deleted, because its owner or keep policy changed after the plan was made.
 */
export type JournalEntry =
  ({ state: 'written' | 'stuck' } & Present) | { state: 'deleted' } | { state: 'spared' | 'refused'; reason: string };

export interface Execution extends ExecutionOptions {
  snapshot: Snapshot;
  /** By the objects' identities. */
  journal: Map<string, JournalEntry>;
}

/** The steps ran but did not reach their goal, as when a hook fails or a deletion hangs. The exit status is 1. */
export class UnfinishedError extends UserError {}
