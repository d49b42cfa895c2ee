// What one check saw of each release, cut down to what a later check is compared with.

import { createHash } from 'node:crypto';
import type { ObjectDiff, Policy } from '../compare/policy.ts';
import type { ObjectResult, ReleaseResult } from '../compare/result.ts';
import { wasSearched } from '../compare/result.ts';
import { asUserError } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { Inspection } from '../drift/inspection.ts';
import { toReleaseResult } from '../drift/inspection.ts';
import { type LostRelease, toLostResult } from '../drift/lost-releases.ts';
import { formatPath } from '../manifest/field-path.ts';
import { displayName, identityOfRef, type ObjectRef } from '../manifest/object.ts';
import { isPending, newestRecord } from '../release/model.ts';
import { driverResource, storeOf } from '../release/records.ts';
import type { Visit } from './contexts.ts';
import type { DriftVisit } from './drift.ts';
import type { ContextCounts, ReleaseCounts } from './metrics.ts';

export interface Drifted {
  object: ObjectResult;
  /** A hash of the unmasked values, so that a second edit of a secret shows. It never leaves the process. */
  fingerprint: string;
}

export interface DeployedRevision {
  revision: number;
  chart: string;
  isRollback?: boolean;
}

export interface ReleaseState {
  name: string;
  namespace: string;
  /** The status of the newest revision. */
  status: string;
  /** Absent where its record could not be read. */
  deployed?: DeployedRevision;
  objects: number;
  storage: ReleaseResult['storage'];
  store: ReturnType<typeof storeOf>;
  /** The objects that were there, by which an uninstall is told from a loss of the records. */
  present: ObjectRef[];
  /** By identity. */
  drifted: Map<string, Drifted>;
  unchecked: Set<string>;
  /** The first unchecked object, with the cause. */
  firstUnchecked?: string;
  /** The objects with drift that an ignore rule covers. */
  accepted: Set<string>;
  /** Why the release could not be checked. */
  error?: string;
  /** Helm is writing the release, so its objects need not match any revision. */
  isBeingWritten?: boolean;
}

function releaseStateOf(inspection: Inspection, policy: Policy): ReleaseState {
  const { name, namespace, revision, chart, objects, hooks = [], error } = resultOrFailure(inspection, policy);
  const counted = policy.strict ? [...objects, ...hooks] : objects;
  const examined = [...inspection.objects, ...inspection.hooks];
  const drifted = new Map<string, Drifted>();
  const unchecked = new Set<string>();
  for (const [index, object] of counted.entries()) {
    if (object.status === 'unchecked') unchecked.add(identityOfRef(object));
    else if (object.status !== 'same')
      drifted.set(identityOfRef(object), { object, fingerprint: fingerprintOf(object, examined[index], policy) });
  }
  const { status } = newestRecord(inspection.release);
  const isBeingWritten = inspection.hasMovedOn || isPending(status) || status === 'uninstalling';
  const accepted = new Set(
    counted.filter(({ expected }) => expected.some(({ reason }) => reason === 'ignored')).map(identityOfRef),
  );
  const unread = counted.find((object) => object.status === 'unchecked');
  const firstUnchecked = unread && `${displayName(unread, namespace)}: ${unread.note}`;
  const deployed = chart === undefined ? undefined : { revision, chart, isRollback: inspection.isRollback };
  return {
    name,
    namespace,
    status,
    deployed,
    objects: counted.length,
    storage: inspection.release.storage,
    store: storeOf(inspection.release),
    present: inspection.objects.filter(({ state }) => !state).map(({ ref }) => ref),
    drifted,
    unchecked,
    firstUnchecked,
    accepted,
    error,
    isBeingWritten,
  };
}

/** None where ignore rules cover all its objects. */
function lostStateOf(release: LostRelease, policy: Policy): ReleaseState[] {
  const { name, namespace, objects, error } = toLostResult(release, policy);
  const store = { storage: 'helm3', resource: driverResource(), namespace } as const;
  const drift = { drifted: new Map(), unchecked: new Set<string>(), accepted: new Set<string>() };
  const found = { objects: objects.length, present: release.objects, storage: store.storage, store };
  return error ? [{ name, namespace, status: 'unknown', ...found, ...drift, error }] : [];
}

function resultOrFailure(inspection: Inspection, policy: Policy): ReleaseResult {
  try {
    return toReleaseResult(inspection, policy);
  } catch (error) {
    return toReleaseResult({ ...inspection, objects: [], hooks: [], error: asUserError(error).message }, policy);
  }
}

function fingerprintOf(object: ObjectResult, examined: ObjectDiff | undefined, { masker, strict }: Policy): string {
  const counting = new Set([...object.differences, ...(strict ? object.expected : [])].map(({ path }) => path));
  const values = (examined?.findings ?? [])
    .filter(({ path }) => counting.has(masker.path(path)))
    .map(({ path, from, to }) => stringifyJson([formatPath(path), from, to]));
  return createHash('sha256')
    .update([object.status, ...values.sort()].join('\n'))
    .digest('base64');
}

/** A release that could not be checked, or that Helm is writing, counts at least one unchecked object, so that alerts see it. */
export function countsOf({ drifted, unchecked, accepted, error, ...release }: ReleaseState): ReleaseCounts {
  return {
    ...release,
    drifted: drifted.size,
    unchecked: error || release.isBeingWritten ? Math.max(release.objects, 1) : unchecked.size,
    accepted: accepted.size,
  };
}

export interface ContextState extends Pick<Visit<unknown>, 'status' | 'gaps' | 'seconds' | 'error'> {
  states: ReleaseState[];
  /** The namespace that a watch names was there, and no longer exists. */
  isNamespaceLost?: boolean;
}

export function contextStateOf({ found, ...visit }: DriftVisit, policy: Policy): ContextState {
  const states = [
    ...(found?.inspections ?? []).map((inspection) => releaseStateOf(inspection, policy)),
    ...(found?.lost ?? []).flatMap((release) => lostStateOf(release, policy)),
  ];
  return { ...visit, states };
}

export function lastCheckOf(check: ContextState): ContextCounts['lastCheck'] {
  const isWhole = ({ error, unchecked, isBeingWritten }: ReleaseState) =>
    isBeingWritten || (!error && unchecked.size === 0);
  return {
    endedAt: Date.now(),
    seconds: check.seconds,
    isComplete: wasSearched(check) && !check.isNamespaceLost && check.states.every(isWhole),
  };
}

export function countsOfVisit(visit: DriftVisit, policy: Policy): ContextCounts {
  const check = contextStateOf(visit, policy);
  return { context: visit.name, lastCheck: lastCheckOf(check), releases: check.states.map(countsOf) };
}
