// Tries each write of a revert before any is made.
import { ApiError } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Present } from '../cluster/resource.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Obstacle } from '../risk/risk.ts';
import { isPlainlyInvalid, obstacleFrom } from '../run/rejections.ts';
import type { DeleteStep, Step } from '../run/steps.ts';
import { dryRun, tryDeletion } from '../run/writes.ts';
import type { Reversal } from './model.ts';

/**
 * `final`: the server stores no such change, whoever asks, as with an immutable field; those fields stay.
 * `denied`: a permission, quota or policy is in the way, and the whole release waits for that.
 */
export async function tryReversals({ cluster, masker }: Snapshot, reversals: Reversal[]) {
  const coming = reversals.filter(({ action }) => action === 'create').map(({ diff }) => diff.ref);
  const found = { final: [] as Obstacle[], denied: [] as Obstacle[] };
  const answers = await Promise.all(reversals.map(({ steps }) => orUserError(tryStep(cluster, steps[0] as Step))));
  for (const [index, { action, diff, live }] of reversals.entries()) {
    const refusal = answers[index];
    if (!isUserError(refusal)) continue;
    if (!(refusal instanceof ApiError)) throw refusal;
    // The missing namespace, CRD or service account is created in the same run.
    const awaitsSibling =
      refusal.status === 404
        ? coming.some((ref) => isCrd(ref) || isNamespace(ref))
        : coming.some(({ name }) => refusal.message.includes(`"${name}" not found`));
    if (awaitsSibling && action === 'create') continue;
    const { kind, apiVersion, name, namespace } = diff.ref;
    const obstacle = obstacleFrom(
      refusal,
      { object: { apiVersion, kind, metadata: { name, namespace } }, live },
      masker,
    );
    const fields = refusal.causes.map(({ field }) => field);
    const paths = diff.findings?.map(({ path }) => path).filter((path) => isAmong(path, fields));
    if (obstacle.id !== 'immutable' && !isPlainlyInvalid(refusal)) found.denied.push(obstacle);
    else found.final.push({ ...obstacle, facts: { ...obstacle.facts, paths } });
  }
  return found;
}

/** `fields` are as the server writes them: `spec.containers[0].image`. */
function isAmong(path: FieldPath, fields: string[]): boolean {
  const names = `${path.filter((step) => typeof step === 'string').join('.')}.`;
  return fields.some((field) => {
    const refused = `${field.replace(/\[\d+\]/g, '').replace(/\[(.*?)\]/g, '.$1')}.`;
    return names.startsWith(refused) || refused.startsWith(names);
  });
}

function tryStep(cluster: Cluster, step: Step): Promise<unknown> {
  if (step.action === 'create') return dryRun(cluster, step);
  if (step.action === 'patch-as-seen') return dryRun(cluster, { ...step, action: 'patch' });
  if (step.action === 'hand-over')
    return dryRun(cluster, { action: 'patch', resource: step.resource, object: step.recorded, patch: {} });
  return Promise.all((step as DeleteStep).deletions.map((deletion) => tryDeletion(cluster, deletion as Present)));
}
