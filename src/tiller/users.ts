// Finds what else uses a part of Tiller. These functions reject if something could not be read, and never guess.
import { UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { NO_RELEASE } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { backendsAmong, needsOfPods, workloadsIn } from '../risk/needs/graph.ts';
import { selectorOf } from '../risk/needs/selected-pods.ts';
import type { Answer, Surroundings } from '../risk/surroundings.ts';
import { survey } from '../survey/survey.ts';

async function findOrFail(
  snapshot: Snapshot,
  ask: (surroundings: Surroundings) => Answer<KubeObject[]>,
): Promise<KubeObject[]> {
  const { found, unread } = await survey(snapshot, { release: NO_RELEASE, revisions: [] }, ask);
  if (unread) throw new UserError(unread);
  return found;
}

export function listWorkloads(snapshot: Snapshot, namespace: string): Promise<KubeObject[]> {
  return findOrFail(snapshot, (surroundings) => workloadsIn(surroundings, namespace));
}

export function usesSecret(workload: KubeObject, name: string): boolean {
  return needsOfPods(workload).some(({ needed }) => needed.kind === 'Secret' && needed.name === name);
}

/**
 * The name of a workload or address that the Service leads to, or can. Workloads that match `isExcepted` do not count.
 */
export async function backendOf(
  snapshot: Snapshot,
  service: KubeObject,
  isExcepted = (_: KubeObject) => false,
): Promise<string | undefined> {
  // A Service without a selector gets its endpoints from whoever created it, now or later.
  if (Object.keys(selectorOf(service)).length === 0)
    return stringAt(service, 'spec', 'externalName') ?? 'endpoints that are set by hand';
  const backend = (await findOrFail(snapshot, (surroundings) => backendsAmong(surroundings)(service))).find(
    (other) => !isExcepted(other),
  );
  return backend && nameOf(backend);
}
