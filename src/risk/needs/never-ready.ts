// Tells a claim that a workload has only tried to use from one that it has run on.
import { PODS } from '../../cluster/resource.ts';
import { groupByEach, oncePerObject } from '../../core/collections.ts';
import { dig, listAt, objectAt, stringAt } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Volume } from '../../manifest/volumes.ts';
import { volumesOf } from '../../manifest/volumes.ts';
import { wasDeployed } from '../../release/history.ts';
import { wasNotReady } from '../../release/revision-labels.ts';
import type { Consent } from '../consent.ts';
import type { Surroundings } from '../surroundings.ts';
import { podsSelectedBy } from './selected-pods.ts';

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

const byClaim = oncePerObject((objects: KubeObject[]) =>
  groupByEach(objects, (object) => volumesOf(object).flatMap(({ claims }) => claims)),
);

/** Whether the volume's claims are new since the last good revision, and no pod has become ready on them. */
function wasNeverReadyOn({ workload, claims }: Volume, surroundings: Surroundings): boolean {
  const mounting = (objects: KubeObject[]) => claims.flatMap((claim) => byClaim(objects).get(claim) ?? []);
  const history = surroundings.history();
  const newest = history.at(-1);
  if (!newest || mounting(newest.objects).length === 0 || hasRolledOut(workload)) return false;
  const { found, unread } = surroundings.list(PODS, workload.metadata.namespace ?? '');
  if (unread || mounting(found).some(hasBeenReady)) return false;
  // Without --wait, Helm records any revision as deployed. Pods from before it show that it has not taken over.
  const isStuck = podsSelectedBy(objectAt(workload, 'spec', 'selector'), found).some(hasBeenReady);
  const good = history.filter(
    (stored) =>
      wasDeployed({ ...stored.revision, status: stored.record.status }) &&
      !wasNotReady(stored.record) &&
      !(stored === newest && isStuck),
  );
  return good.length > 0 && good.every(({ objects }) => mounting(objects).length === 0);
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
