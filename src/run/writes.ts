// Creates, patches and applies objects.
import { readLive } from '../cluster/absence.ts';
import { ApiError, hasStatus, isAlreadyExists, isForbidden, mayHaveBeenApplied, unless } from '../cluster/api-error.ts';
import type { Cluster, WriteOptions } from '../cluster/cluster.ts';
import type { Located } from '../cluster/live-objects.ts';
import { locate } from '../cluster/live-objects.ts';
import type { Present } from '../cluster/resource.ts';
import { CRDS } from '../cluster/resource.ts';
import { findChanges } from '../compare/changes.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { objectAt } from '../core/json.ts';
import { every, polls } from '../core/poll.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { hasMarks, marksOf, releaseLabel } from '../manifest/marks.ts';
import { applyMergePatch } from '../manifest/merge-patch.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, nameOf } from '../manifest/object.ts';
import type { ReadinessVerdict } from '../readiness/verdict.ts';
import { verdictOf } from '../readiness/verdict.ts';
import type { StoredRecord } from '../release/model.ts';
import { isPending } from '../release/model.ts';
import { ownershipByMarks } from '../release/ownership.ts';
import { unpackPayload } from '../release/payload.ts';
import { changedRecord, resourceOfRecord, toRecord } from '../release/records.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Execution } from './execution.ts';
import type { Step, Write } from './steps.ts';

const MOST_ATTEMPTS = 4;
const MOST_CONFLICTS = 8;
/** How long to wait for the control plane to catch up with a write, such as serving a new CRD. */
export const CATCH_UP_MS = 10_000;

function send(
  cluster: Cluster,
  write: Write,
  trial: Pick<WriteOptions, 'dryRun' | 'onWarning' | 'attempts'> = {},
): Promise<KubeObject> {
  const { resource, object } = write;
  const options = { ...trial, fieldManager: write.manager };
  if (write.action === 'create') return cluster.create(resource, object, options);
  if (write.action === 'replace') return cluster.replace(resource, object, { ...options, strict: write.strict });
  if (write.action === 'patch') return cluster.patch(resource, object, write.patch, options);
  return cluster.apply(resource, object, { ...options, force: write.force });
}

/** What the server would store. `undefined` where a webhook allows no dry run. */
export function dryRun(
  cluster: Cluster,
  write: Write,
  onWarning?: (warning: string) => void,
  attempts?: number,
): Promise<KubeObject | undefined> {
  return unless(
    (error) => hasStatus(error, 400) && /does not support dry run/.test(error.message),
    send(cluster, write, { dryRun: true, onWarning, attempts }),
  );
}

export async function carryOutWrite(execution: Execution, write: Write): Promise<KubeObject | undefined> {
  const { cluster } = execution.snapshot;
  const isThere = (error: unknown) => write.action === 'create' && write.ifAbsent === true && isAlreadyExists(error);
  const live = await unless(isThere, write.action === 'create' ? create(cluster, write) : send(cluster, write));
  if (live) execution.journal.set(identityOf(live), { state: 'written', resource: write.resource, live });
  if (isCrd(write.object)) await awaitEstablished(execution, write.object.metadata.name);
  return live;
}

async function create(cluster: Cluster, write: Write): Promise<KubeObject> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await send(cluster, write);
    } catch (error) {
      // With `generateName` we cannot check whether the create landed, and a retry could run a hook twice at once.
      if (!mayHaveBeenApplied(error) || !write.object.metadata.name || attempt >= MOST_ATTEMPTS) throw error;
      const landed = await readLive(cluster, write);
      if (landed) return landed;
    }
  }
}

async function awaitEstablished({ snapshot: { cluster }, timeoutMs }: Execution, name: string): Promise<void> {
  let verdict: ReadinessVerdict | undefined;
  for await (const _ of polls(timeoutMs, cluster.signal)) {
    const live = await cluster.get(CRDS, '', name);
    verdict = live && verdictOf(live);
    if (verdict?.state === 'ready') return;
    if (verdict?.state === 'failed') break;
  }
  throw new UserError(
    `the CRD ${name} did not come into service: ${verdict?.message ?? 'not found'}; correct it and run again`,
  );
}

export async function applyWhenServed(execution: Execution, written: KubeObject, manager: string): Promise<void> {
  const { cluster } = execution.snapshot;
  const { namespace } = cluster.connection;
  let cause = `the cluster does not serve ${written.kind} in ${written.apiVersion}`;
  for await (const _ of polls(Math.min(CATCH_UP_MS, execution.timeoutMs), cluster.signal, every(100))) {
    const [{ object, resource, error }] = (await locate(cluster, [written], namespace)) as [Located];
    if (error) throw new UserError(`${nameOf(written, namespace)}: ${error}`);
    if (resource?.apiVersion !== written.apiVersion) {
      cluster.discovery.refresh();
      continue;
    }
    const answer = await orUserError(
      carryOutWrite(execution, { action: 'apply', resource, object, manager, force: true }),
    );
    if (!isUserError(answer)) return;
    if (!(answer instanceof ApiError)) throw answer;
    cause = answer.message;
    if (!isForbidden(answer) || !/error looking up service account/.test(cause)) break;
  }
  throw new UserError(`${nameOf(written, namespace)}: ${cause}`);
}

export async function patchAsSeen(
  { snapshot: { cluster }, release }: Execution,
  step: Step & { action: 'patch-as-seen' },
): Promise<void> {
  const { object: seen, patch } = step;
  let live: KubeObject | undefined = seen;
  for (let conflicts = 0; live && conflicts < MOST_CONFLICTS; conflicts++) {
    const metadata = { ...objectAt(patch, 'metadata'), resourceVersion: live.metadata.resourceVersion };
    if (
      await unless(
        (error) => hasStatus(error, 404, 409),
        send(cluster, { ...step, action: 'patch', patch: { ...patch, metadata } }),
      )
    )
      return;
    live = await readLive(cluster, step);
    if (live?.metadata.uid !== seen.metadata.uid) break;
    // Our own write may have landed though its answer was lost. A new status is no edit.
    if (findChanges(applyMergePatch(seen, patch) as KubeObject, live as KubeObject, 'second').length === 0) return;
    if (findChanges(seen, live as KubeObject, 'both').length > 0) break;
  }
  throw new UserError(
    `${nameOf(seen, release?.namespace)} was changed after the plan was made, and is left as it is; run again to see how`,
  );
}

export function tryDeletion(cluster: Cluster, { resource, live }: Present): Promise<void> {
  return cluster.delete(resource, live, { dryRun: true });
}

export function marksPatch(release: ReleaseName, { resource, live }: Present): Write {
  const metadata = { ...marksOf(release), resourceVersion: live.metadata.resourceVersion };
  return { action: 'patch', resource, object: live, patch: { metadata } };
}

/** Only the object's own metadata changes, so no pod restarts. */
export async function putMarks(
  { cluster, log }: Snapshot,
  release: ReleaseName,
  { resource, live }: Present,
): Promise<void> {
  const name = nameOf(live, release.namespace);
  let current: KubeObject | undefined = live;
  for (let conflicts = 0; current && !hasMarks(current, release); conflicts++) {
    const { verdict, reason } = ownershipByMarks(current, release);
    if (verdict === 'other-release')
      return log.warn(`${releaseLabel(release)}: ${name} is left as it is: it ${reason}`);
    const isStale = (error: unknown) => hasStatus(error, 404, 409) && conflicts < MOST_CONFLICTS;
    const patched: KubeObject | undefined = await unless(
      isStale,
      send(cluster, marksPatch(release, { resource, live: current })),
    );
    if (patched && !hasMarks(patched, release))
      throw new UserError(`the cluster dropped the ownership marks of ${name}; check its admission webhooks`);
    current = patched ?? (await readLive(cluster, { resource, object: live }));
  }
}

export async function createRecord(cluster: Cluster, record: StoredRecord): Promise<void> {
  const write: Write = { action: 'create', resource: resourceOfRecord(record), object: record.object };
  await unless(isAlreadyExists, create(cluster, write));
  // Reading back shows whose record is in the way.
  const stored = await readLive(cluster, write);
  if (stored && unpackPayload(stored).equals(unpackPayload(record.object))) return;
  throw new UserError(
    `${nameOf(record.object)} does not read back as it was written; something else is writing this release. The Helm 2 records are untouched`,
  );
}

/** Reads before each try, since a write that got no answer may have got through. */
export async function changeRecord(
  { cluster, log, masker }: Snapshot,
  step: Step & { action: 'change-record' },
): Promise<void> {
  const { record: known, change, optional } = step;
  const resource = resourceOfRecord(known);
  for (let attempt = 1; ; attempt++) {
    const object = await readLive(cluster, { resource, object: known.object });
    if (!object) return;
    const record = toRecord(known.storage, object);
    const { status } = change;
    if (status && record.status === status.word && (await decodeRecord(record)).description === status.description)
      return;
    // If the pending revision has become deployed meanwhile, its Helm was still running. Do not mark it failed.
    const hasEnded = status?.word === 'failed' && isPending(known.status) && record.status === 'deployed';
    if (object.metadata.uid !== known.object.metadata.uid || hasEnded) {
      throw new UserError(`another program wrote the record ${object.metadata.name} meanwhile; run again`);
    }
    try {
      await cluster.replace(resource, await changedRecord(record, change));
      return;
    } catch (error) {
      if (optional && hasStatus(error, 403, 413, 422))
        return log.warn(`cannot mark the release as ${status?.word}: ${masker.text(error.message)}`);
      if (attempt >= MOST_ATTEMPTS || !(hasStatus(error, 409) || mayHaveBeenApplied(error))) throw error;
    }
  }
}
