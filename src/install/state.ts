// Checks whether the release's status lets Helm start, and recovers a pending revision.
import { formatAge } from '../core/duration.ts';
import { standingIn } from '../drift/inspection.ts';
import { belongsTo } from '../manifest/marks.ts';
import { hasReadiness, verdictOf } from '../readiness/verdict.ts';
import { hasFluxMarks } from '../release/deployers.ts';
import type { StoredRecord } from '../release/model.ts';
import { isInstalled, isPending, newestRecord, type Release, storageNamespaceOf } from '../release/model.ts';
import { driverResource, resourceOfRecord, versionOfRecord } from '../release/records.ts';
import {
  isOurRevision,
  readinessLabels,
  rollbackLabels,
  WRITTEN_LABEL,
  wasNotReady,
} from '../release/revision-labels.ts';
import type { Obstacle } from '../risk/risk.ts';
import { obstacle } from '../risk/risk.ts';
import type { Plan, Step } from '../run/steps.ts';
import { joinPlans } from '../run/steps.ts';
import type { InstallFacts, InstallPlan, InstallRequest } from './model.ts';

/** Changes whenever anyone writes the release. */
export function fingerprintOf(release: Release | undefined): string {
  return release?.records.map(versionOfRecord).join() ?? '';
}

export function historyLine({ records }: Release): string {
  return records.map(({ revision, status }) => `revision ${revision} is ${status}`).join(', ');
}

export function pendingObstacle(release: Release, why: string): Obstacle {
  const { revision, status, object } = newestRecord(release);
  return obstacle(
    'release-state',
    `revision ${revision} is ${status}, started ${formatAge(object.metadata.creationTimestamp ?? '')} ${why}`,
    'once you are sure that nothing is still working on it, pass --recover, which marks it failed and goes on',
  );
}

export function markFailed(record: StoredRecord, description?: string): Step {
  const status = { word: 'failed', description: `Interrupted while ${record.status}; marked failed by tillerless` };
  return { action: 'change-record', record, change: { status }, description };
}

export function planState({ release, upgrade, migration }: InstallFacts, { recover }: InstallRequest): Plan {
  const refuse = (message: string, remedy: string) =>
    joinPlans({ obstacles: [obstacle('release-state', message, remedy)] });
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
  if (!isPending(record.status)) return joinPlans(migrating, { steps: markReadySteps(upgrade) });
  const isOurs = isOurRevision(release);
  if (!isOurs && !recover) return joinPlans(migrating, { obstacles: [pendingObstacle(release, 'by another tool')] });
  const description = `recover revision ${record.revision}, which ${isOurs ? 'an interrupted run' : 'another tool'} left ${record.status}, by marking it failed`;
  return joinPlans(migrating, { steps: [markFailed(record, description)] });
}

/** Clears the not-ready label of a revision that has become ready since, so that a rollback may choose it. */
function markReadySteps({ inspection }: InstallFacts['upgrade']): Step[] {
  if (!inspection || !wasNotReady(inspection.current.record)) return [];
  const { record } = inspection.current;
  const isReady = standingIn(inspection).every(
    ({ object, live }) => !hasReadiness(object) || (live && verdictOf(live).state === 'ready'),
  );
  return isReady ? [{ action: 'change-record', record, change: { labels: readinessLabels(record, true) } }] : [];
}

/**
 * Helm's step, with a label that marks the revision as ours. The label needs the lock: without it, a later run could
 * not tell that this one has died.
 */
export function labelledSteps(
  { helmStep, revision, facts: { release, upgrade } }: InstallPlan,
  holdsLock: boolean,
): Step[] {
  if (helmStep.action === 'helm-rollback' && release) {
    const record = newestRecord(release);
    const chosen = upgrade.request.rollback?.revision ? undefined : helmStep.revision;
    return [
      { action: 'change-record', record, change: { labels: rollbackLabels(record, holdsLock, chosen) } },
      helmStep,
    ];
  }
  const labels = [...(helmStep.options.labels ?? []), ...(holdsLock ? [`${WRITTEN_LABEL}=${revision}`] : [])];
  return [{ ...helmStep, options: { ...helmStep.options, labels } }];
}
