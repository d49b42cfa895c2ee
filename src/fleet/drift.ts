import type { Cluster } from '../cluster/cluster.ts';
import type { Policy } from '../compare/policy.ts';
import type { DiffResult } from '../compare/result.ts';
import { diffResult } from '../compare/result.ts';
import { interruptibly } from '../core/interruptible.ts';
import type { Log } from '../core/log.ts';
import type { Inspection } from '../drift/inspection.ts';
import { toReleaseResult } from '../drift/inspection.ts';
import { type LostRelease, toLostResult } from '../drift/lost-releases.ts';
import { inspectSelected } from '../drift/releases.ts';
import type { ReleaseQuery } from '../release/model.ts';
import { Snapshot } from '../release/snapshot.ts';
import type { Fleet, Visit } from './contexts.ts';
import { contextGaps, contextResults, gapsOf, requireSomewhere, visitContexts } from './contexts.ts';

// The drift check of several contexts.

export interface FleetCheck {
  fleet: Fleet;
  /** Each context has a namespace of its own. */
  queryFor(cluster: Cluster): ReleaseQuery;
  policy: Policy;
  log: Log;
}

export type DriftVisit = Visit<{ inspections: Inspection[]; lost?: LostRelease[] }>;

export async function checkFleet({ fleet, queryFor, policy, log }: FleetCheck): Promise<DriftVisit[]> {
  const visits = await visitContexts(fleet, (cluster) =>
    inspectSelected(new Snapshot(cluster, policy.masker, log), queryFor(cluster), policy),
  );
  requireSomewhere(visits);
  return visits;
}

/** Masking comes last, when the secrets of every cluster are known. */
export function fleetResult(visits: DriftVisit[], policy: Policy): DiffResult {
  const releases = visits.flatMap(({ name, found }) =>
    [
      ...(found?.inspections ?? []).map((inspection) => toReleaseResult(inspection, policy)),
      ...(found?.lost ?? []).map((release) => toLostResult(release, policy)),
    ].map((release) => ({ context: name, ...release })),
  );
  const { result, errors } = diffResult(releases, gapsOf(visits, policy.masker));
  return { result, contexts: contextResults(visits, policy.masker), releases, errors };
}

export async function driftOfFleet(check: FleetCheck): Promise<DiffResult> {
  const visits = await checkFleet(check);
  return interruptibly(() => ({
    ...fleetResult(visits, check.policy),
    gaps: contextGaps(visits, check.policy.masker),
  }));
}
