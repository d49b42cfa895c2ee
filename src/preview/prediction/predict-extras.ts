// Predicts where Helm will fail on a hook, or on a CRD in crds/.
import type { Observed } from '../../cluster/live-objects.ts';
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import { verdictOf } from '../../readiness/verdict.ts';
import { deletesPredecessor, hooksCreatedTwice } from '../../release/hooks.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { HOOK_CREATED_TWICE, HOOK_IN_THE_WAY, isChartsFault } from '../../risk/failures.ts';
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
    ...(method.kind === 'apply' ? [] : hooksCreatedTwice(hooks, upgrade.operation)).map(({ object }) =>
      riskOf(HOOK_CREATED_TWICE, object, {}),
    ),
    ...hooks.filter(isLeftover).flatMap((entry) =>
      blocksHook(entry, method)
        ? riskOf(HOOK_IN_THE_WAY, entry.object, { live: entry.live ?? entry.object })
        : failuresOf(entry, HOOK_APPLY)
            .filter((failure) => !isChartsFault(failure))
            .map((failure) => asHookFailure(failure, entry)),
    ),
  ];
}
