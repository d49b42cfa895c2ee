// What the drift check found about one release, and its masked result.
import type { Observed } from '../cluster/live-objects.ts';
import type { HookDiff, ObjectDiff, Policy } from '../compare/policy.ts';
import { forDrift, toHookResult, toObjectResult } from '../compare/policy.ts';
import { outcomeOf, type ReleaseResult } from '../compare/result.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import { currentRecord, newestRecord } from '../release/model.ts';
import type { SentHook } from './hook-drift.ts';

/** Everything that was found about one release, not yet masked. */ import {
  isStandingHook,
  type LastingHook,
} from './lasting-hooks.ts';

export interface Inspection {
  release: Release;
  /** The revision that the cluster should match. Absent where it cannot be read. */
  current?: StoredRevision;
  chart?: string;
  /** Whether a rollback made that revision. */
  isRollback?: boolean;
  /** The objects as Helm sent them, and what became of them. */
  observed: Observed[];
  /** The hook objects that last, and that differ. Their diffs are among `objects`, and not among `hooks`. */
  driftedHooks?: SentHook[];
  /** The hooks that ran or that last, with their live objects. */
  observedHooks?: (Observed & { lasting?: LastingHook })[];
  objects: ObjectDiff[];
  hooks: HookDiff[];
  notes: string[];
  error?: string;
  /** The error is that Helm wrote the release during the check. */
  hasMovedOn?: boolean;
}

/** The recorded and the live side of the objects that may have drifted fields. */
export const comparedIn = ({ observed, driftedHooks = [] }: Inspection): SentHook[] => [...observed, ...driftedHooks];

/** The manifest's objects, and the hook objects that have stayed beside them. */
export const standingIn = ({ observed, observedHooks = [] }: Inspection): Observed[] => [
  ...observed,
  ...observedHooks.filter(({ lasting, live }) => lasting && isStandingHook(live)),
];

export function toReleaseResult({ release, chart, notes, error, ...found }: Inspection, policy: Policy): ReleaseResult {
  const { name, namespace, storage } = release;
  const { revision, status } = newestRecord(release);
  const objects = found.objects.map((object) => toObjectResult(object, name, forDrift(policy)));
  const hooks = found.hooks.map((hook) => toHookResult(hook, name, policy));
  return {
    name,
    namespace,
    revision: currentRecord(release).revision,
    chart,
    storage,
    newest: status === 'deployed' ? undefined : { revision, status },
    result: error ? 'incomplete' : outcomeOf(policy.strict ? [...objects, ...hooks] : objects),
    objects,
    hooks,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
    error: error && policy.masker.knownSecrets(error),
  };
}
