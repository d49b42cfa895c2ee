// `--atomic`. We undo, not Helm, so that the pods are still there to be diagnosed first.
import { UserError } from '../../core/errors.ts';
import { survivesPruning } from '../../drift/upgrade/changes.ts';
import { displayName, refOf } from '../../manifest/object.ts';
import { currentRecord, isInstalled, type StoredRecord } from '../../release/model.ts';
import { resourceOfRecord } from '../../release/records.ts';
import type { ReleaseLock } from '../lock.ts';
import { lossFrom } from './checks/data-loss.ts';
import type { InstallContext, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { ROLLBACK_LABEL } from './state.ts';

/** `failed` is the revision that this run wrote. */
export async function undo(
  context: InstallContext,
  request: InstallRequest,
  plan: InstallPlan,
  failed: StoredRecord,
  lock: ReleaseLock,
): Promise<InstallResult['undo']> {
  const { cluster, helm, log } = context;
  const { release, upgrade } = plan;
  const earlier = isInstalled(release) ? currentRecord(release) : undefined;
  if (earlier && earlier.status !== 'deployed')
    return { done: false, message: 'not rolled back: no earlier revision was deployed' };
  const adopted = upgrade.targets.find(
    ({ live, recorded }) => live && !recorded && lossFrom(live) && !survivesPruning(live),
  );
  if (adopted && !request.allowDataLoss) {
    const name = displayName(refOf(adopted.object), request.namespace);
    return { done: false, message: `not undone: that would delete ${name}, which was there before this run` };
  }
  const options = {
    ...request.apply,
    noHooks: request.chart.noHooks,
    onStart: (childPid: number) => lock.record({ childPid }),
  };
  try {
    lock.assertNotLost();
    log.info(earlier ? `Rolling back to revision ${earlier.revision}` : 'Uninstalling');
    if (!earlier) {
      await helm.uninstall(request.name, options);
      return { done: true, message: 'uninstalled again, because of --atomic' };
    }
    const labels = { [ROLLBACK_LABEL]: String(failed.revision + 1) };
    if (lock.state === 'held') await cluster.patch(resourceOfRecord(failed), failed.object, { metadata: { labels } });
    const { kind, forceConflicts } = upgrade.method;
    await helm.rollback(request.name, earlier.revision, { ...options, serverSide: kind === 'apply', forceConflicts });
    return { done: true, message: `rolled back to revision ${earlier.revision}, because of --atomic` };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { done: false, message: error.message };
  }
}
