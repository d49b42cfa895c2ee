// Tells a claim that a workload has only tried to use from one that it has run on.
import { PODS } from '../../cluster/resource.ts';
import { dig, listAt, objectAt, stringAt } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { matchesSelector } from '../../manifest/pod-spec.ts';
import type { Volume } from '../../manifest/volumes.ts';
import { volumesOf } from '../../manifest/volumes.ts';
import { wasDeployed } from '../../release/history.ts';
import { wasNotReady } from '../../release/revision-labels.ts';
import type { Consent } from '../consent.ts';
import type { Surroundings } from '../surroundings.ts';

// The kubelet sets a new pod's conditions within moments of its start.
const FIRST_STATUS_MS = 5000;

/** `marked`: we waited for the newest revision in vain, and labelled it so. */
export type NeverReady = 'marked' | 'unmarked';

export function neverReadyOn(volume: Volume, surroundings: Surroundings): NeverReady | undefined {
  const newest = surroundings.history().at(-1);
  if (!newest || !wasNeverReadyOn(volume, surroundings)) return undefined;
  return wasNotReady(newest.record) ? 'marked' : 'unmarked';
}

/** An unready pod may well have written, so only going back from a failure that we saw may leave its claims. */
export function mayLeaveClaims(neverReady: NeverReady | undefined, { command, isMadeByThisRun }: Consent): boolean {
  const isUndo = isMadeByThisRun !== undefined;
  return isUndo ? neverReady !== undefined : command === 'rollback' && neverReady === 'marked';
}

/** Whether the volume's claims are new since the last good revision, and no pod has become ready on them. */
function wasNeverReadyOn({ workload, claims }: Volume, surroundings: Surroundings): boolean {
  const mountsIt = (object: KubeObject) =>
    volumesOf(object).some((volume) => volume.claims.some((claim) => claims.includes(claim)));
  const history = surroundings.history();
  const newest = history.at(-1);
  if (!newest?.objects.some(mountsIt) || hasRolledOut(workload)) return false;
  const { found, unread } = surroundings.list(PODS, workload.metadata.namespace ?? '');
  const selector = objectAt(workload, 'spec', 'selector');
  const pods = found.filter((pod) => matchesSelector(selector, objectAt(pod.metadata, 'labels')));
  if (unread || found.some((pod) => mountsIt(pod) && hasBeenReady(pod))) return false;
  // Without --wait, Helm records any revision as deployed. Pods from before it show that it has not taken over.
  const isStuck = pods.some((pod) => !mountsIt(pod) && hasBeenReady(pod));
  const good = history.filter(
    (stored) =>
      wasDeployed({ ...stored.revision, status: stored.record.status }) &&
      !wasNotReady(stored.record) &&
      !(stored === newest && isStuck),
  );
  return good.length > 0 && !good.some(({ objects }) => objects.some(mountsIt));
}

function hasRolledOut(workload: KubeObject): boolean {
  const { status } = workload;
  if (dig(status, 'observedGeneration') !== dig(workload.metadata, 'generation')) return false;
  const current = stringAt(status, 'currentRevision');
  return current
    ? current === stringAt(status, 'updateRevision')
    : conditionOf(workload, 'Progressing')?.reason === 'NewReplicaSetAvailable';
}

function hasBeenReady({ status }: KubeObject): boolean {
  const ready = listAt(status, 'conditions').find((condition) => stringAt(condition, 'type') === 'Ready');
  const changedAfterMs =
    Date.parse(stringAt(ready, 'lastTransitionTime') ?? '') - Date.parse(stringAt(status, 'startTime') ?? '');
  return stringAt(ready, 'status') === 'True' || changedAfterMs > FIRST_STATUS_MS;
}
