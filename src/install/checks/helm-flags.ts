// Checks that Helm will accept its flags, which matters most where we delete something before Helm starts.
import { ApiError, isAlreadyExists, isForbidden } from '../../cluster/api-error.ts';
import { orUserError } from '../../core/errors.ts';
import { driverResource } from '../../release/records.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { obstacle } from '../../risk/risk.ts';
import { isDeniedByRole } from '../../run/rejections.ts';
import { dryRun } from '../../run/writes.ts';
import type { InstallContext, InstallPlan } from '../model.ts';

// Helm refuses these in --labels: `systemLabels` in its pkg/storage/driver/util.go.
const HELMS_OWN_LABELS = ['name', 'owner', 'status', 'version', 'createdAt', 'modifiedAt'];

/** Rejects for a flag that this Helm lacks. */
export async function checkHelmFlags(
  { snapshot: { cluster, masker }, helm }: InstallContext,
  plan: InstallPlan,
): Promise<Obstacle[]> {
  const { release, revision, helmStep, facts } = plan;
  const { options } = helmStep;
  const recreates = facts.upgrade.targets.some(({ isRecreated }) => isRecreated);
  if (recreates || options.takeOwnership)
    await helm.checkFlags(release, helmStep.action === 'helm-rollback' ? 'rollback' : 'upgrade', options);

  const given = (options.labels ?? []).flatMap((list) => list.split(',')).map((label) => label.split(/=(.*)/s));
  const unusable = given.find(([key = '', value]) => value === undefined || HELMS_OWN_LABELS.includes(key));
  if (unusable)
    return [
      obstacle(
        'release-state',
        `Helm does not take the label "${unusable[0]}"`,
        `write KEY=VALUE, with a key other than ${HELMS_OWN_LABELS.join(', ')}`,
      ),
    ];
  if ((given.length === 0 && !recreates) || facts.absentNamespaces.includes(release.namespace)) return [];

  const resource = driverResource();
  const labels = { ...Object.fromEntries(given), owner: 'helm', name: release.name };
  const metadata = { name: `sh.helm.release.v1.${release.name}.v${revision}`, namespace: release.namespace, labels };
  const type = resource.kind === 'Secret' ? 'helm.sh/release.v1' : undefined;
  const object = { apiVersion: 'v1', kind: resource.kind, metadata, type };
  const refusal = await orUserError(dryRun(cluster, { action: 'create', resource, object, manager: 'helm' }));
  // A missing permission is reported by `findMissingPermissions`.
  if (!(refusal instanceof ApiError) || isAlreadyExists(refusal) || isDeniedByRole(refusal)) return [];
  const remedy = isForbidden(refusal) ? 'mend that first' : 'correct --labels';
  return [obstacle('rejected', `the API server rejects the new record: ${masker.failure(refusal.message)}`, remedy)];
}
