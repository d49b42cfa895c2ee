// Compares one recorded object with its live counterpart, fetching further evidence only where a difference needs it.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Observed } from '../cluster/live-objects.ts';
import type { Present } from '../cluster/resource.ts';
import { AUTOSCALERS, type Resource } from '../cluster/resource.ts';
import type { InstallHistory } from '../compare/admission.ts';
import { lastInstalledAt, recordedGeneration } from '../compare/admission.ts';
import { needsPodTemplates, withAdmissionProved } from '../compare/admission-proof.ts';
import { builtinShape, shapeOf } from '../compare/builtin-shapes.ts';
import { type Change, findChanges } from '../compare/changes.ts';
import { isReplicaCount } from '../compare/expected.ts';
import { type DriftEvidence, judgeChanges } from '../compare/findings.ts';
import { installersOf } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import type { Shape } from '../compare/shape.ts';
import { unique } from '../core/collections.ts';
import { asUserError, isUserError } from '../core/errors.ts';
import { belongsTo, type ReleaseName, withMarks } from '../manifest/marks.ts';
import type { KindRef } from '../manifest/object.ts';
import { type KubeObject, refOf } from '../manifest/object.ts';
import { convertRemoved, isFullyConvertible, removalOf } from '../manifest/removed-apis.ts';
import { expires, isShared } from '../manifest/resource-policy.ts';
import type { StoredRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { readMutated, readPodTemplateHistory } from './admission-evidence.ts';
import { asPruned, declares } from './pruned-fields.ts';

/** What the objects of one release are judged by. */
export interface ReleaseEvidence {
  current: { record: Pick<StoredRecord, 'storage' | 'revision'>; release: ReleaseName };
  trustedManagers: string[];
  /** Reads the other revisions on first use. */
  historyOf(object: KubeObject, live: KubeObject): Promise<InstallHistory>;
}

export async function driftOfObject(
  snapshot: Snapshot,
  observed: Observed,
  evidence: ReleaseEvidence,
): Promise<ObjectDiff> {
  const { object, resource, live, error } = observed;
  const ref = refOf(object);
  if (error) return { ref, state: 'unchecked', note: error };
  if (!resource)
    return { ref, state: 'missing', note: `the cluster does not serve ${object.kind} in ${object.apiVersion}` };
  if (!live || live.metadata.deletionTimestamp) return absent(object, live);
  if (resource.apiVersion !== object.apiVersion && removalOf(object) && !isFullyConvertible(object)) {
    const note = `it is recorded as ${object.apiVersion}, which the cluster no longer serves; upgrade the release to a chart that uses ${resource.apiVersion}`;
    return { ref, state: 'unchecked', note };
  }
  try {
    return { ref, ...(await compare(snapshot, inVersionOf(resource, object), { resource, live }, evidence)) };
  } catch (error) {
    const note = isUserError(error)
      ? `it differs, but what would explain that could not be read: ${error.message}`
      : asUserError(error, snapshot.cluster.signal).message;
    return { ref, state: 'unchecked', note };
  }
}

async function compare(snapshot: Snapshot, written: KubeObject, { resource, live }: Present, release: ReleaseEvidence) {
  const { current, trustedManagers } = release;
  const { storage, revision } = current.record;
  // Tiller and nelm may set no marks, but a migration or Helm itself adds them.
  const mayLackMarks = storage === 'helm2' || isShared(written);
  const recorded = mayLackMarks && belongsTo(live, current.release) ? withMarks(written, current.release) : written;
  const { changes, shape, pruned } = await changesOf(snapshot, recorded, { resource, live });
  if (changes.length === 0) return pruned.length > 0 ? { findings: pruned } : {};

  const isScaled = changes.some((change) => isReplicaCount(change, shape));
  const autoscalers = isScaled ? await autoscalersIn(snapshot, live.metadata.namespace ?? '') : [];
  const evidence: DriftEvidence = { storage, revision, shape, trustedManagers, autoscalers: autoscalers ?? [] };
  let findings = judgeChanges(changes, recorded, live, evidence);
  const wanted = unique(findings.flatMap(({ wantsWitness = [] }) => wantsWitness));
  if (wanted.length > 0) {
    const { namespace = '' } = live.metadata;
    const lists = wanted.flatMap((witness) =>
      (witness.namesFromAfar ? [namespace, current.release.namespace] : [namespace]).map((where) =>
        witnessesIn(snapshot, witness, where),
      ),
    );
    evidence.witnesses = unique((await Promise.all(lists)).flat());
    findings = judgeChanges(changes, recorded, live, evidence);
  }
  if (findings.some(({ wantsHistory }) => wantsHistory)) {
    evidence.history = await release.historyOf(written, live);
    findings = judgeChanges(changes, recorded, live, evidence);
  }
  const { history } = evidence;
  if (history && findings.some(({ reason }) => reason === 'admission')) {
    const subject = { recorded, live, shape, installers: installersOf(live, storage) };
    const [mutated, templates] = await Promise.all([
      readMutated(snapshot, recorded, { resource, live }),
      needsPodTemplates(findings, subject, revision, history) ? readPodTemplateHistory(snapshot, live) : [],
    ]);
    findings = withAdmissionProved(findings, subject, {
      mutated,
      templates,
      writes: history.writes,
      lastOperation: history.lastOperation,
      sequel: history.sequel,
      isHistoryComplete: history.complete,
      mayBeAdopted: history.mayBeAdopted,
      recordedGeneration: recordedGeneration(written, revision, history, lastInstalledAt(subject)),
    });
  }

  return {
    findings: [...findings, ...pruned],
    note: autoscalers ? undefined : 'not allowed to list autoscalers, which might explain the replicas',
  };
}

export async function changesOf({ schemas }: Snapshot, recorded: KubeObject, { resource, live }: Present) {
  const known = shapeOf(recorded);
  const changes = findChanges(recorded, live, 'second', known);
  const isBuiltin = builtinShape(recorded) !== undefined;
  const needsSchema = (change: Change) =>
    isBuiltin ? change.change === 'removed' && mayBePruned(change, known) : change.path[0] !== 'metadata';
  const served = changes.some(needsSchema) ? await schemas.shapeOf(resource) : undefined;
  if (!served) return { changes, shape: known, pruned: [] };
  const refined = isBuiltin ? changes : findChanges(recorded, live, 'second', served);
  // What the server's schema lacks, the server drops: nobody removed it.
  const isPruned = (change: Change) => change.change === 'removed' && !declares(served, change);
  return {
    changes: refined.filter((change) => !isPruned(change)),
    pruned: asPruned(refined.filter(isPruned)),
    shape: isBuiltin ? known : served,
  };
}

export function autoscalersIn(snapshot: Snapshot, namespace: string): Promise<KubeObject[] | undefined> {
  return unless(isForbidden, snapshot.list(AUTOSCALERS, namespace));
}

async function witnessesIn(snapshot: Snapshot, kind: KindRef, namespace: string): Promise<KubeObject[]> {
  const resource = await snapshot.cluster.discovery.find(kind);
  return (resource && (await unless(isForbidden, snapshot.list(resource, namespace)))) ?? [];
}

function absent(object: KubeObject, live: KubeObject | undefined): ObjectDiff {
  const missing: ObjectDiff = {
    ref: refOf(object),
    state: 'missing',
    reason: expires(object) ? 'finished' : undefined,
  };
  if (!live) return missing;
  const finalizers = live.metadata.finalizers?.join(', ');
  const note = `terminating since ${live.metadata.deletionTimestamp}${finalizers ? `, held by ${finalizers}` : ''}`;
  return { ...missing, terminating: true, note };
}

export function inVersionOf({ apiVersion }: Resource, object: KubeObject): KubeObject {
  return apiVersion !== object.apiVersion && removalOf(object) ? convertRemoved(object, apiVersion) : object;
}

/** A server may be older than our tables, but every one knows metadata and a top-level map such as `data`. */
function mayBePruned({ path, undeclared }: Change, known: Shape): boolean {
  return undeclared === true || (path[0] !== 'metadata' && !known.field?.(String(path[0]))?.element);
}
