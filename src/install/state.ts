// What the release's records say about going on: whose a pending revision is, and whether Helm can start from here.
import { formatAge } from '../core/duration.ts';
import { belongsTo } from '../manifest/marks.ts';
import { labelOf } from '../manifest/object.ts';
import type { Plan, Problem, Step } from '../plan/steps.ts';
import { joinPlans } from '../plan/steps.ts';
import { hasFluxMarks } from '../release/deployers.ts';
import type { StoredRecord } from '../release/model.ts';
import { isInstalled, isPending, newestRecord, type Release, storageNamespaceOf } from '../release/model.ts';
import { driverResource, ROLLBACK_TARGET_LABEL, resourceOfRecord, versionOfRecord } from '../release/records.ts';
import type { InstallFacts, InstallPlan, InstallRequest } from './model.ts';

// Helm copies a record's labels to the next revision, so these name the one revision that they speak of.
/** On a revision that we wrote while holding the lock. */
export const WRITTEN_LABEL = 'tillerless/revision';
/** On the revision before our rollback, since `helm rollback` takes no labels. */
export const ROLLBACK_LABEL = 'tillerless/rollback';

export function isOurRevision(release: Release): boolean {
  const { object, revision, status } = newestRecord(release);
  if (status !== 'pending-rollback') return labelOf(object, WRITTEN_LABEL) === String(revision);
  return release.records.some((record) => labelOf(record.object, ROLLBACK_LABEL) === String(revision));
}

/** Changes whenever anyone writes the release. */
export function fingerprintOf(release: Release | undefined): string {
  return release?.records.map(versionOfRecord).join() ?? '';
}

export function historyLine({ records }: Release): string {
  return records.map(({ revision, status }) => `revision ${revision} is ${status}`).join(', ');
}

export function pendingProblem(release: Release, why: string): Problem {
  const { revision, status, object } = newestRecord(release);
  return {
    id: 'release-state',
    message: `revision ${revision} is ${status}, started ${formatAge(object.metadata.creationTimestamp ?? '')} ${why}`,
    remedy: 'once you are sure that nothing is still working on it, pass --recover, which marks it failed and goes on',
  };
}

export function markFailed(record: StoredRecord, description?: string): Step {
  const status = { word: 'failed', description: `Interrupted while ${record.status}; marked failed by tillerless` };
  return { action: 'change-record', record, change: { status }, description };
}

export function planState({ release, upgrade, migration }: InstallFacts, { recover }: InstallRequest): Plan {
  const refuse = (message: string, remedy: string) =>
    joinPlans({ problems: [{ id: 'release-state', message, remedy }] });
  const inItsSource = 'change the release where it is declared, such as its HelmRelease';
  if (!isInstalled(release)) {
    const isFluxs = upgrade.targets.some(({ live }) => live && hasFluxMarks(live) && belongsTo(live, upgrade.request));
    return isFluxs
      ? refuse('Flux has installed it, and keeps its records where this user cannot see them', inItsSource)
      : joinPlans();
  }
  const record = newestRecord(release);
  if (record.status === 'uninstalling')
    return refuse(
      `revision ${record.revision} is uninstalling`,
      'finish that with the delete command, then install again',
    );
  if (release.storage === 'helm3' && storageNamespaceOf(release) !== release.namespace) {
    return refuse(
      `it lives in ${release.namespace}, and its records in ${storageNamespaceOf(release)}; the helm program cannot keep the two apart`,
      inItsSource,
    );
  }
  if (release.storage === 'helm3' && resourceOfRecord(record) !== driverResource()) {
    return refuse(
      `its records are ${record.object.kind}s, where Helm would not look`,
      `set HELM_DRIVER=${record.object.kind.toLowerCase()}`,
    );
  }
  const steps = migration?.steps.map((step, index) => ({
    ...step,
    phase: 'migration',
    description: index === 0 ? 'migrate the release from Helm 2' : undefined,
  }));
  const migrating = { ...migration, steps };
  if (!isPending(record.status)) return joinPlans(migrating);
  const isOurs = isOurRevision(release);
  if (!isOurs && !recover) return joinPlans(migrating, { problems: [pendingProblem(release, 'by another tool')] });
  const description = `recover revision ${record.revision}, which ${isOurs ? 'an interrupted run' : 'another tool'} left ${record.status}, by marking it failed`;
  return joinPlans(migrating, { steps: [markFailed(record, description)] });
}

/** Helm's step, labelled as ours. Without the lock, a later run could not tell that this one is dead. */
export function labelledSteps({ helmStep, revision, facts: { release } }: InstallPlan, holdsLock: boolean): Step[] {
  if (helmStep.action === 'helm-rollback' && release) {
    const labels = {
      [ROLLBACK_TARGET_LABEL]: String(helmStep.revision),
      ...(holdsLock && { [ROLLBACK_LABEL]: String(revision) }),
    };
    return [{ action: 'change-record', record: newestRecord(release), change: { labels } }, helmStep];
  }
  const labels = [...(helmStep.options.labels ?? []), ...(holdsLock ? [`${WRITTEN_LABEL}=${revision}`] : [])];
  return [{ ...helmStep, options: { ...helmStep.options, labels } }];
}

/** Once a rollback's run has ended, the next one chooses its revision afresh. */
export function rollbackEnded(records: StoredRecord[]): Step[] {
  const labelled = records.filter(({ object }) => labelOf(object, ROLLBACK_TARGET_LABEL));
  return labelled.map((record) => ({
    action: 'change-record',
    record,
    change: { labels: { [ROLLBACK_TARGET_LABEL]: '' } },
  }));
}
