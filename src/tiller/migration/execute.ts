import { hasStatus, UnreachableError, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { interrupted } from '../../core/cleanup.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { releaseLabel, type StoredRecord } from '../../release/model.ts';
import { unpackPayload } from '../../release/payload.ts';
import { resourceOfRecord, writeStatus } from '../../release/records.ts';
import type { MigrationPlan } from './plan.ts';
import { stamp } from './stamps.ts';

const CREATE_ATTEMPTS = 3;

/**
 * Every state in between is safe to stop in. The marks come first, since Tiller does not mind them, and then the
 * deployed revision, so that Helm 3 never upgrades from another. The caller holds the release's lock.
 */
export async function executeMigration(cluster: Cluster, plan: MigrationPlan, log: Log): Promise<void> {
  log.progress(`migrating ${releaseLabel(plan)}`);
  const objections = await Promise.all(plan.stamps.map((entry) => stamp(cluster, plan, entry)));
  for (const objection of objections) if (objection) log.warn(`${releaseLabel(plan)}: ${objection}`);
  for (const record of plan.records) await createAndReadBack(cluster, record);
  for (const { record, status, description } of plan.restated) await writeStatus(cluster, record, status, description);
}

async function createAndReadBack(cluster: Cluster, record: StoredRecord): Promise<void> {
  const { object } = record;
  const { namespace = '', name } = object.metadata;
  const resource = resourceOfRecord(record);
  for (let attempt = 1; attempt <= CREATE_ATTEMPTS; attempt++) {
    interrupted.throwIfAborted();
    // Reading back shows whether a write without an answer got through, and whose record is in the way.
    const mayHaveFailed = (error: unknown) => error instanceof UnreachableError || hasStatus(error, 500, 502, 503, 504);
    await unless(
      (error) => hasStatus(error, 409) || (attempt < CREATE_ATTEMPTS && mayHaveFailed(error)),
      cluster.create(resource, object),
    );
    const stored = await cluster.get(resource, namespace, name);
    if (stored && unpackPayload(stored).equals(unpackPayload(object))) return;
    if (stored) break;
  }
  throw new UserError(
    `${object.kind}/${name} in ${namespace} does not read back as it was written; something else is writing this release. The Helm 2 records are untouched`,
  );
}
