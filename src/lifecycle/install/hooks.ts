// The hooks that an install or upgrade will run, and what earlier runs left in their way.
import type { Cluster } from '../../cluster/cluster.ts';
import { type Observed, observe } from '../../cluster/live-objects.ts';
import type { LocatedHook } from '../../drift/hooks.ts';
import type { Upgrade } from '../../drift/upgrade/gather.ts';
import { annotationOf, refOf } from '../../manifest/object.ts';
import { verdictOf } from '../../readiness/verdict.ts';
import type { Hook, StoredRecord } from '../../release/model.ts';
import { decodeRecord } from '../../release/revision.ts';
import { lossFrom } from './checks/data-loss.ts';
import type { InstallPlan, Problem, Step } from './model.ts';

export type ObservedHook = LocatedHook & Observed;

export async function hooksThatWillRun(
  cluster: Cluster,
  { hooks }: Upgrade,
  operation: InstallPlan['operation'],
): Promise<ObservedHook[]> {
  const due = hooks.filter(({ hook }) => hook.events.some((event) => event.endsWith(`-${operation}`)));
  const named = due.filter(({ object }) => object.metadata.name);
  return [...(await observe(cluster, named)), ...due.filter((hook) => !named.includes(hook))];
}

/** Helm never deletes a CRD that is a hook. */
export function deletesPredecessor({ kind, deletePolicies }: Hook): boolean {
  return (
    kind !== 'CustomResourceDefinition' &&
    (deletePolicies.length === 0 || deletePolicies.includes('before-hook-creation'))
  );
}

/** A client-side create fails on a leftover. One that an interrupted run meant to delete, we delete for it. */
export async function clearLeftoverHooks(
  hooks: ObservedHook[],
  { method }: Upgrade,
  interrupted: StoredRecord | undefined,
) {
  const leftovers = hooks.filter(({ hook, live }) => live && !deletesPredecessor(hook));
  const started =
    leftovers.length > 0 && interrupted ? (await decodeRecord(interrupted)).hooks.filter(({ phase }) => phase) : [];
  const steps: Step[] = [];
  const problems: Problem[] = [];
  for (const { hook, live, resource } of leftovers) {
    if (!live || !resource) continue;
    const wasStarted = started.some(({ kind, name }) => kind === hook.kind && name === hook.name);
    const holdsNoData = lossFrom(live) === undefined;
    if (
      wasStarted &&
      holdsNoData &&
      annotationOf(live, 'helm.sh/hook') &&
      hook.deletePolicies.includes('hook-succeeded')
    ) {
      steps.push({ action: 'remove-hook', object: live, resource });
    } else if (method.kind !== 'apply' || verdictOf(live).state === 'failed') {
      problems.push({
        id: 'rejected',
        object: refOf(live),
        message: 'this hook is still there from an earlier run, so Helm cannot run it again',
        remedy: 'delete it, or add before-hook-creation to its helm.sh/hook-delete-policy',
      });
    }
  }
  return { steps, problems };
}
