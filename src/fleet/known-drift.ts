import type { ObjectResult } from '../compare/result.ts';
import { wasSearched } from '../compare/result.ts';
import { indexBy, unique } from '../core/collections.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { ContextState, DeployedRevision, ReleaseState } from './release-state.ts';

// The drift that a watch knows of in one context, and how a new check changes it. What could not be read keeps its last
// state.

interface OfARelease {
  namespace: string;
  release: string;
}

export interface DriftChange extends OfARelease {
  event: 'appeared' | 'changed' | 'went';
  /** The drifted object or, for `went`, the object as it was last seen. */
  object: ObjectResult;
  /** Why the drift went away. */
  cause?: 'reverted' | 'accepted' | 'upgraded' | 'rolled-back' | 'uninstalled';
}

export interface RevisionChange extends OfARelease {
  event: 'upgraded' | 'rolled-back';
  from: Pick<DeployedRevision, 'revision' | 'chart'>;
  to: Pick<DeployedRevision, 'revision' | 'chart'>;
}

/** The release was uninstalled, went with its namespace, or is no longer selected. */
export interface ReleaseGone extends OfARelease {
  event: 'gone';
}

export type WatchedChange = DriftChange | RevisionChange | ReleaseGone;

/** Keyed by `releaseLabel`. */
export type KnownDrift = ReadonlyMap<string, ReleaseState>;

export interface DriftUpdate {
  known: KnownDrift;
  changes: WatchedChange[];
}

/** Merges a check into the known drift. With `confirmed`, changes to any other release wait for the next check. */
export function updateKnownDrift(
  before: KnownDrift,
  check: ContextState,
  confirmed?: ReadonlySet<string>,
): DriftUpdate {
  const seen = indexBy(check.states, releaseLabel);
  const known = new Map<string, ReleaseState>();
  const changes: WatchedChange[][] = [];
  for (const label of unique([...seen.keys(), ...before.keys()])) {
    const earlier = before.get(label);
    const next = merged(earlier, seen.get(label), wasSearched(check));
    const changed = changesBetween(earlier, next);
    const isBelieved = changed.length === 0 || confirmed?.has(label) !== false;
    const kept = isBelieved ? next : earlier;
    if (kept) known.set(label, kept);
    if (isBelieved) changes.push(changed);
  }
  return { known, changes: changes.flat() };
}

function merged(
  earlier: ReleaseState | undefined,
  now: ReleaseState | undefined,
  isSearched: boolean,
): ReleaseState | undefined {
  if (!now) return isSearched ? undefined : earlier && { ...earlier, error: 'its record could not be read' };
  if (now.error || now.isBeingWritten) {
    const { objects, present, drifted, accepted, deployed } = earlier ?? { ...now, drifted: new Map() };
    return { ...now, objects, present, drifted, accepted, deployed, error: now.error ?? 'Helm is at work on it' };
  }
  const unseen = [...(earlier?.drifted ?? [])].filter(([identity]) => now.unchecked.has(identity));
  return { ...now, drifted: new Map([...now.drifted, ...unseen]) };
}

function changesBetween(earlier: ReleaseState | undefined, next: ReleaseState | undefined): WatchedChange[] {
  const { name: release = '', namespace = '' } = next ?? earlier ?? {};
  const newRevision = revisionChange(earlier, next);
  const changes: WatchedChange[] = newRevision ? [newRevision] : [];
  const causeOf = (identity: string): DriftChange['cause'] => {
    // A lower revision is a new install under the old name, unless the newer records were deleted.
    const isLower = Number(next?.deployed?.revision) < Number(earlier?.deployed?.revision);
    if (!next || (isLower && next.status !== 'superseded')) return 'uninstalled';
    return next.accepted.has(identity) ? 'accepted' : (newRevision?.event ?? 'reverted');
  };
  for (const [identity, { object, fingerprint }] of next?.drifted ?? []) {
    const last = earlier?.drifted.get(identity);
    if (last?.fingerprint !== fingerprint)
      changes.push({ event: last ? 'changed' : 'appeared', namespace, release, object });
  }
  for (const [identity, { object }] of earlier?.drifted ?? [])
    if (!next?.drifted.has(identity))
      changes.push({ event: 'went', namespace, release, object, cause: causeOf(identity) });
  if (earlier && !next) changes.push({ event: 'gone', namespace, release });
  return changes;
}

function revisionChange(earlier: ReleaseState | undefined, next: ReleaseState | undefined): RevisionChange | undefined {
  if (!earlier?.deployed || !next?.deployed || next.deployed.revision <= earlier.deployed.revision) return undefined;
  const { isRollback, ...to } = next.deployed;
  const from = { revision: earlier.deployed.revision, chart: earlier.deployed.chart };
  return { event: isRollback ? 'rolled-back' : 'upgraded', namespace: next.namespace, release: next.name, from, to };
}
