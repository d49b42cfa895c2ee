// What else uses a part of Tiller. Each question rejects where the answer could not be read.
import { UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { NO_RELEASE } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { backendsOf, needsOfPods, selectorOf, workloadsIn } from '../risk/needs/graph.ts';
import type { Answer, Surroundings } from '../risk/surroundings.ts';
import { survey } from '../survey/survey.ts';

async function certainly(
  snapshot: Snapshot,
  ask: (surroundings: Surroundings) => Answer<KubeObject[]>,
): Promise<KubeObject[]> {
  const { found, unread } = await survey(snapshot, { release: NO_RELEASE, revisions: [] }, ask);
  if (unread) throw new UserError(unread);
  return found;
}

export function workloadsAround(snapshot: Snapshot, namespace: string): Promise<KubeObject[]> {
  return certainly(snapshot, (surroundings) => workloadsIn(surroundings, namespace));
}

export function usesSecret(workload: KubeObject, name: string): boolean {
  return needsOfPods(workload).some(({ needed }) => needed.kind === 'Secret' && needed.name === name);
}

/** What stands behind a Service or can, other than what `isExcepted`. */
export async function backendOf(
  snapshot: Snapshot,
  service: KubeObject,
  isExcepted = (_: KubeObject) => false,
): Promise<string | undefined> {
  // Without a selector, whoever made it supplies its addresses, now or later.
  if (Object.keys(selectorOf(service)).length === 0)
    return stringAt(service, 'spec', 'externalName') ?? 'endpoints that are set by hand';
  const backend = (await certainly(snapshot, (surroundings) => backendsOf(service, surroundings))).find(
    (other) => !isExcepted(other),
  );
  return backend && nameOf(backend);
}
