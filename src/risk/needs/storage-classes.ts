// Which StorageClass a new claim gets, and whether anything can give it a volume.
import { STORAGE_CLASSES, VOLUMES } from '../../cluster/resource.ts';
import { parseQuantity } from '../../compare/quantity.ts';
import { groupBy, oncePerObject } from '../../core/collections.ts';
import { dig, listAt, objectAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { annotationOf } from '../../manifest/object.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { getAfterThePlan, listAfterThePlan } from './graph.ts';

/** Only a warning, because the class or a volume may be added later. */
const NO_VOLUME: Cause<{ claim: string; className?: string; stopsFirst: boolean }> = {
  id: 'unexpected',
  message: ({ claim, className, stopsFirst }) =>
    `${stopsFirst ? 'its old pods would stop, and ' : ''}the claim ${claim} would stay Pending: ${className ? `StorageClass/${className} does not exist` : 'it names no StorageClass, none is the default'}, and no free volume fits`,
  remedy: () => 'name a class that exists, or add such a class or volume first',
};

const VOLUME_TAKEN: Cause<{ claim: string; volume: string }> = {
  id: 'unexpected',
  message: ({ claim, volume }) =>
    `the claim ${claim} would stay Pending: the claimRef of PersistentVolume/${volume} is another claim's`,
  remedy: () => 'keep the old claim; or give that volume the policy Retain, delete its claim, and clear its claimRef',
};

/** The volume that a new claim names, if it exists when the plan ends. */
export const volumeNamedBy = (claim: KubeObject | undefined, context: RuleContext) =>
  getAfterThePlan(
    {
      apiVersion: VOLUMES.apiVersion,
      kind: VOLUMES.kind,
      name: stringAt(claim?.spec, 'volumeName') ?? '',
      namespace: '',
    },
    context,
  );

/** A `uid` stays in the claimRef after its claim is gone, and then fits no claim of that name. */
export function isTakenFrom({ metadata }: KubeObject, volume: KubeObject | undefined): boolean {
  const { name, namespace, uid } = objectAt(volume?.spec, 'claimRef');
  return Boolean(name) && (name !== metadata.name || namespace !== metadata.namespace || Boolean(uid));
}

const isDefault = (storageClass: KubeObject) =>
  ['', 'beta.'].some(
    (beta) => annotationOf(storageClass, `storageclass.${beta}kubernetes.io/is-default-class`) === 'true',
  );

const classNamedBy = (object: KubeObject) =>
  annotationOf(object, 'volume.beta.kubernetes.io/storage-class') ?? stringAt(object.spec, 'storageClassName');

export const requestedBytes = ({ spec }: KubeObject) =>
  parseQuantity(dig(spec, 'resources', 'requests', 'storage')) ?? 0n;

const byClaim = oncePerObject((volumes: KubeObject[]) =>
  groupBy(volumes, ({ spec }) =>
    ['namespace', 'name'].flatMap((key) => stringAt(spec, 'claimRef', key) ?? []).join('/'),
  ),
);

/** Those of `volumes` whose `claimRef` names the claim. */
export const volumesReservedFor = ({ metadata }: KubeObject, volumes: KubeObject[]) =>
  byClaim(volumes).get(`${metadata.namespace}/${metadata.name}`) ?? [];

/** Of several defaults, admission takes the newest. */
function defaultAmong(classes: KubeObject[]): KubeObject | undefined {
  // A class that the plan creates has no timestamp, and a word sorts after every date.
  const madeAt = ({ metadata }: KubeObject) => stringAt(metadata, 'creationTimestamp') ?? 'now';
  return classes.filter(isDefault).sort((a, b) => madeAt(b).localeCompare(madeAt(a)))[0];
}

/** The claim with the class that admission gives it. */
export function withItsClass(claim: KubeObject, context: RuleContext): KubeObject {
  const storageClassName =
    classNamedBy(claim) ?? defaultAmong(listAfterThePlan(STORAGE_CLASSES, '', context))?.metadata.name;
  return storageClassName === undefined ? claim : { ...claim, spec: { ...objectAt(claim, 'spec'), storageClassName } };
}

/** `object` is the claim itself, or the workload that it is made for. */
export function unboundRisks(object: KubeObject, claim: KubeObject, stopsFirst: boolean, context: RuleContext): Risk[] {
  const { surroundings } = context;
  const volume = stringAt(claim.spec, 'volumeName');
  if (volume && isTakenFrom(claim, volumeNamedBy(claim, context).found))
    return [riskOf(VOLUME_TAKEN, object, { claim: claim.metadata.name, volume })];
  // An empty class, like a volume's name, asks for a volume that someone makes by hand.
  if (classNamedBy(claim) === '' || volume) return [];
  const className = classNamedBy(withItsClass(claim, context));
  const classes = listAfterThePlan(STORAGE_CLASSES, '', context);
  const isProvided = className ? classes.some(({ metadata }) => metadata.name === className) : classes.length === 0;
  if (isProvided || surroundings.list(STORAGE_CLASSES, '').unread || surroundings.list(VOLUMES, '').unread) return [];
  const fits = (volume: KubeObject) =>
    (classNamedBy(volume) ?? '') === (className ?? '') &&
    (parseQuantity(dig(volume.spec, 'capacity', 'storage')) ?? 0n) >= requestedBytes(claim) &&
    listAt(claim.spec, 'accessModes').every((mode) => listAt(volume.spec, 'accessModes').includes(mode));
  const volumes = listAfterThePlan(VOLUMES, '', context);
  const free = byClaim(volumes).get('') ?? [];
  if (volumesReservedFor(claim, volumes).length > 0 || free.some(fits)) return [];
  return [riskOf(NO_VOLUME, object, { claim: claim.metadata.name, className, stopsFirst })];
}
