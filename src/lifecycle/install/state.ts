// What the release's records say about going on: whose a pending revision is, and whether Helm can start from here.
import type { Cluster } from '../../cluster/cluster.ts';
import { formatAge } from '../../core/duration.ts';
import { labelOf } from '../../manifest/object.ts';
import { isPending, newestRecord, type Release, type Revision } from '../../release/model.ts';
import { driverResource, readRecords, resourceOfRecord } from '../../release/records.ts';
import { decodeRecord } from '../../release/revision.ts';
import type { InstallContext, InstallRequest, Problem, Step } from './model.ts';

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
  return release?.records.map(({ object: { metadata } }) => `${metadata.uid}@${metadata.resourceVersion}`).join() ?? '';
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

export function judgeState(
  { migrator }: InstallContext,
  request: InstallRequest,
  release: Release | undefined,
): { steps: Step[]; problems: Problem[] } {
  const refuse = (message: string, remedy: string) => ({
    steps: [],
    problems: [{ id: 'release-state' as const, message, remedy }],
  });
  if (!release) return { steps: [], problems: [] };
  const record = newestRecord(release);
  const steps: Step[] = [];
  if (record.status === 'uninstalling')
    return refuse(
      `revision ${record.revision} is uninstalling`,
      'finish that with the delete command, then install again',
    );
  if (release.storage === 'helm2') {
    if (record.status === 'uninstalled') return { steps, problems: [] };
    if (!migrator) return refuse('only Helm 2 holds this release', 'run the migrate command first');
    steps.push({ action: 'migrate', release });
  } else if (resourceOfRecord(record) !== driverResource()) {
    const driver = record.object.kind.toLowerCase();
    return refuse(`its records are ${record.object.kind}s, where Helm would not look`, `set HELM_DRIVER=${driver}`);
  }
  if (!isPending(record.status)) return { steps, problems: [] };
  const isOurs = isOurRevision(release);
  if (!isOurs && !request.recover) return { steps, problems: [pendingProblem(release, 'by another tool')] };
  return { steps: [...steps, { action: 'recover', record, isOurs }], problems: [] };
}

/** A first install that stopped short of its hooks. Helm would go on with an upgrade, and so never run them. */
export async function unfinishedInstall(cluster: Cluster, release: Release | undefined): Promise<Revision | undefined> {
  const isUnfinished = ({ status }: { status: string }) => status === 'failed' || status === 'pending-install';
  if (release?.storage !== 'helm3' || !release.records.every(isUnfinished)) return undefined;
  const records = await readRecords(cluster, release);
  if (records[0]?.revision !== 1 || !records.every(isUnfinished)) return undefined;
  const revision = await decodeRecord(newestRecord(release));
  const isOwed = revision.hooks.some(
    ({ events, phase }) => phase !== 'Succeeded' && events.some((event) => event.endsWith('-install')),
  );
  return isOwed ? revision : undefined;
}
