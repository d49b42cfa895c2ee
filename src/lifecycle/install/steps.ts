// The writes that come before Helm's. Each can be repeated after a kill.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { CRDS, NAMESPACES, type Resource } from '../../cluster/resource.ts';
import { interrupted } from '../../core/cleanup.ts';
import { UserError } from '../../core/errors.ts';
import { silentLog } from '../../core/log.ts';
import { displayName, type KubeObject, refOf } from '../../manifest/object.ts';
import { waitUntilReady } from '../../readiness/wait.ts';
import { encodeHelm3Record, readHelm3Json } from '../../release/helm3-codec.ts';
import type { StoredRecord } from '../../release/model.ts';
import { resourceOfRecord, writeStatus } from '../../release/records.ts';
import type { InstallContext, InstallPlan, InstallRequest, Step } from './model.ts';

const POLL_MS = 200;

export function describeStep(step: Step): string {
  switch (step.action) {
    case 'create-namespace':
      return `create the namespace ${step.object.metadata.name}`;
    case 'migrate':
      return 'migrate the release from Helm 2';
    case 'recover':
      return `recover revision ${step.record.revision}, which ${step.isOurs ? 'an interrupted run' : 'another tool'} left ${step.record.status}, by marking it failed`;
    case 'map-apis':
      return `map the APIs in the record of revision ${step.record.revision} that are out of date (the chart is not at fault): ${step.mappings.join('; ')}`;
    case 'create-crd':
      return `create ${displayName(refOf(step.object))} ahead of the objects that need it`;
    case 'remove-hook':
      return `delete the hook ${step.object.kind}/${step.object.metadata.name}, which an interrupted run left`;
  }
}

export function markFailed(cluster: Cluster, record: StoredRecord): Promise<StoredRecord> {
  return writeStatus(cluster, record, 'failed', `Interrupted while ${record.status}; marked failed by tillerless`);
}

export async function runSteps(
  context: InstallContext,
  request: InstallRequest,
  plan: InstallPlan,
  steps: Step[],
): Promise<void> {
  const { cluster, log, policy, migrator } = context;
  const { timeoutMs } = request.apply;
  // Two steps may rewrite one record, and the second needs the version that the first made.
  let rewritten: StoredRecord | undefined;
  for (const step of steps) {
    interrupted.throwIfAborted();
    log.info(describeStep(step).replace(/^./, (letter) => letter.toUpperCase()));
    if (step.action === 'migrate') await migrator?.migrate(step.release);
    else if (step.action === 'recover') rewritten = await markFailed(cluster, step.record);
    else if (step.action === 'map-apis')
      await writeManifest(
        cluster,
        rewritten?.revision === step.record.revision ? rewritten : step.record,
        step.manifest,
      );
    else if (step.action === 'remove-hook') await removeAndWait(cluster, step.resource, step.object, timeoutMs);
    else if (step.action === 'create-namespace') await createUnlessThere(cluster, NAMESPACES, step.object);
    else if (plan.upgrade.method.kind === 'apply') await cluster.apply(CRDS, step.object, { fieldManager: 'helm' });
    else await createUnlessThere(cluster, CRDS, step.object);
  }
  const crds = steps.flatMap((step) => (step.action === 'create-crd' ? [step.object] : []));
  if (crds.length === 0) return;
  const { objects } = await waitUntilReady(cluster, crds, {
    namespace: '',
    timeoutMs,
    masker: policy.masker,
    log: silentLog,
  });
  const stuck = objects.find(({ state }) => state !== 'ready');
  if (stuck)
    throw new UserError(
      `${displayName(stuck)} did not come into service: ${stuck.message}; correct the CRD and run again`,
    );
}

// Under Helm's name, since Helm adopts these, and its later applies must not conflict with us.
async function createUnlessThere(cluster: Cluster, resource: Resource, object: KubeObject): Promise<void> {
  await unless(
    (error) => error instanceof ApiError && error.reason === 'AlreadyExists',
    cluster.create(resource, object, { fieldManager: 'helm' }),
  );
}

async function writeManifest(cluster: Cluster, record: StoredRecord, manifest: string): Promise<void> {
  const { object } = record;
  await cluster.replace(
    resourceOfRecord(record),
    encodeHelm3Record({ ...readHelm3Json(object), manifest }, object.kind, object),
  );
}

async function removeAndWait(cluster: Cluster, resource: Resource, live: KubeObject, timeoutMs: number): Promise<void> {
  await cluster.delete(resource, live, { propagation: 'Foreground' });
  for (
    const deadline = Date.now() + timeoutMs;
    await cluster.get(resource, live.metadata.namespace ?? '', live.metadata.name);
  ) {
    if (Date.now() > deadline)
      throw new UserError(`the hook ${displayName(refOf(live))} is still terminating; run again once it is gone`);
    await sleep(POLL_MS, undefined, { signal: interrupted });
  }
}
