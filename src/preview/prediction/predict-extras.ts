// Predicts where Helm will fail on a hook, on a CRD in crds/, or for want of a name or namespace.
import type { Observed } from '../../cluster/live-objects.ts';
import { namespaceExists } from '../../cluster/live-objects.ts';
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { unique } from '../../core/collections.ts';
import { isJobOrPod, isNamespace } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { verdictOf } from '../../readiness/verdict.ts';
import { deletesPredecessor, hooksCreatedTwice } from '../../release/hooks.ts';
import type { HookObject } from '../../release/revision.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import {
  HOOK_CREATED_TWICE,
  HOOK_IN_THE_WAY,
  isChartsFault,
  NAMELESS,
  NAMESPACE_MISSING,
} from '../../risk/failures.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { riskOf } from '../../risk/risk.ts';
import type { DueHook, HelmExtras } from '../extras.ts';
import type { Method, Upgrade } from '../model.ts';
import { predictWrite } from './predict.ts';
import { failuresOfCreation } from './predict-upgrade.ts';

/** Helm never forces a hook, whatever its flags say (pkg/action/hooks.go). */
export const HOOK_APPLY: Method = { kind: 'apply', forceConflicts: false, takesOver: false };

export const isLeftover = ({ hook, live }: DueHook) => live !== undefined && !deletesPredecessor(hook);

/**
 * A client-side create fails on any leftover. An apply is accepted, but does not run a failed Job or Pod again. Helm
 * waits for no other kind of hook.
 */
export function blocksHook({ live }: Pick<DueHook, 'live'>, { kind }: Method): boolean {
  return live !== undefined && (kind !== 'apply' || (isJobOrPod(live) && verdictOf(live).state === 'failed'));
}

/** The remedies for a manifest's object, such as --recreate, do nothing for a hook. */
export function asHookFailure(failure: Obstacle, { live, object }: DueHook): Obstacle {
  const isCausedByLeftover = failure.id === 'immutable' || failure.id === 'conflict';
  return isCausedByLeftover ? riskOf(HOOK_IN_THE_WAY, object, { live: live ?? object, failure }) : failure;
}

export const namelessAmong = (entries: { object: KubeObject }[]): Obstacle[] =>
  entries.flatMap(({ object }) => (object.metadata.name ? [] : riskOf(NAMELESS, object, {})));

/** Helm reads every object of the manifest first. Only the client-side install of Helm 4 does without. */
export const namelessTargets = ({ targets, method }: Upgrade) =>
  method.installsNameless ? [] : namelessAmong(targets);

/** The hooks on which Helm fails whatever the cluster holds. Only a client-side create does without a name. */
export function unrunnableHooks(hooks: HookObject[], { kind }: Method, operation: string): Obstacle[] {
  if (kind === 'apply') return namelessAmong(hooks);
  return [
    ...namelessAmong(
      hooks.filter(({ hook }) => deletesPredecessor(hook) || hook.deletePolicies.includes('hook-succeeded')),
    ),
    ...hooksCreatedTwice(hooks, operation).map(({ object }) => riskOf(HOOK_CREATED_TWICE, object, {})),
  ];
}

/** The other namespaces than the release's that Helm writes into, and that neither exist nor come with the chart. */
export async function missingNamespaces(
  { cluster }: Snapshot,
  { targets, request }: Upgrade,
  { hooks }: HelmExtras,
): Promise<Obstacle[]> {
  const written = [...targets, ...hooks];
  const known = new Set([
    request.namespace,
    ...written.flatMap(({ object: { metadata }, live }) => (live && metadata.namespace) || []),
    ...written.flatMap(({ object }) => (isNamespace(object) ? object.metadata.name : [])),
  ]);
  const names = unique(written.flatMap(({ object, resource }) => (resource && object.metadata.namespace) || []));
  const found = names.map(async (name) =>
    known.has(name) || (await namespaceExists(cluster, name)) !== false
      ? []
      : riskOf(NAMESPACE_MISSING, { apiVersion: 'v1', kind: 'Namespace', namespace: '', name }, {}),
  );
  return (await Promise.all(found)).flat();
}

export async function foreseenFailuresOfExtras(
  snapshot: Snapshot,
  upgrade: Upgrade,
  { hooks, crds }: HelmExtras,
): Promise<Obstacle[]> {
  const { method } = upgrade;
  const failuresOf = ({ object, live }: Observed, how: Method) =>
    live && method.kind === 'apply' ? predictWrite({ next: object, live }, how, shapeOf(object)).failures : [];
  const unsound = await Promise.all(
    hooks.filter(({ error }) => !error).map((hook) => failuresOfCreation(snapshot, upgrade, hook)),
  );
  return [
    ...crds.flatMap((crd) => failuresOf(crd, { ...method, takesOver: false })),
    ...unsound.flat(),
    ...unrunnableHooks(hooks, method, upgrade.operation),
    ...namelessTargets(upgrade),
    ...hooks.filter(isLeftover).flatMap((entry) =>
      blocksHook(entry, method)
        ? riskOf(HOOK_IN_THE_WAY, entry.object, { live: entry.live ?? entry.object })
        : failuresOf(entry, HOOK_APPLY)
            .filter((failure) => !isChartsFault(failure))
            .map((failure) => asHookFailure(failure, entry)),
    ),
  ];
}
