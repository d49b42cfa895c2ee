// After a revert: waits for the workloads, and checks that the drift is gone.
import { setTimeout as sleep } from 'node:timers/promises';
import { isInteractiveClient } from '../compare/managed-fields.ts';
import type { Policy } from '../compare/policy.ts';
import type { ReleaseResult } from '../compare/result.ts';
import { selectDrift } from '../compare/selection.ts';
import { indexBy, unique } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import { inspectRelease } from '../drift/check.ts';
import { toReleaseResult } from '../drift/inspection.ts';
import { PathSet } from '../manifest/field-path.ts';
import { identityOfRef } from '../manifest/object.ts';
import { runsPods, verdictOf } from '../readiness/verdict.ts';
import type { Readiness } from '../readiness/wait.ts';
import { waitUntilReady } from '../readiness/wait.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { withWebhooksAsked } from '../run/ask-webhooks.ts';
import type { RevertedRelease, RevertOptions, RevertPlan } from './model.ts';

export interface Verified {
  readiness?: Readiness;
  /** The drift that is there again. */
  back: RevertedRelease['stays'];
  /** Absent after a restore, which makes drift on purpose. */
  drift?: ReleaseResult;
}

/** How long a controller gets to write its value again, before the check says that it is gone. */
const CONTROLLERS_TURN_MS = 2000;

export async function verify(
  { snapshot: before, policy }: { snapshot: Snapshot; policy: Policy },
  { release, stored, backup, reversals, stays }: RevertPlan,
  { selection, wait, timeoutMs }: RevertOptions,
): Promise<Verified> {
  const snapshot = before.renewed();
  const awaited = reversals.flatMap(({ action, live, steps: [step] }) => {
    if (wait) return step?.action === 'create' ? step.object : (action === 'patch' && live) || [];
    return wait === undefined && action === 'patch' && live && runsPods(live) && verdictOf(live).state === 'ready'
      ? live
      : [];
  });
  const undone = reversals.flatMap(({ diff }) => diff.findings ?? []);
  const [readiness] = await Promise.all([
    awaited.length > 0 ? waitUntilReady(snapshot, awaited, { namespace: release.namespace, timeoutMs }) : undefined,
    undone.some(({ by }) => by && !isInteractiveClient(by.manager)) &&
      sleep(CONTROLLERS_TURN_MS, undefined, { signal: snapshot.cluster.signal }),
  ]);

  if (backup || !stored) return { readiness, back: [] };
  const after = snapshot.renewed();
  const inspection = await withWebhooksAsked(after, await inspectRelease(after, stored, policy));
  const touched = indexBy(reversals, ({ diff }) => identityOfRef(diff.ref));
  const known = new Set(stays.flatMap(({ object }) => (object ? identityOfRef(object) : [])));
  const back = inspection.objects.flatMap((diff): Verified['back'] => {
    // Ignore `--by` here, since another manager may have put the drift back.
    const again = new PathSet(touched.get(identityOfRef(diff.ref))?.diff.findings);
    const drift = selectDrift(diff, release.name, { ...selection, by: [] }, policy);
    const findings = drift?.findings?.filter(({ path }) => again.overlaps(path)) ?? [];
    const authors = unique(findings.flatMap(({ by }) => by?.manager ?? [])).join(' and ') || 'something';
    if (findings.length > 0)
      return [
        {
          object: diff.ref,
          message: `${authors} put it back: ${someOf(findings.map(({ path }) => policy.masker.path(path)))}`,
        },
      ];
    return selectDrift(diff, release.name, selection, policy) && !known.has(identityOfRef(diff.ref))
      ? [{ object: diff.ref, message: 'it has drifted again' }]
      : [];
  });
  return { readiness, back, drift: toReleaseResult(inspection, policy) };
}
