// Which StorageClass a new claim gets, and whether anything can give it a volume.
import { STORAGE_CLASSES, VOLUMES } from '../../cluster/resource.ts';
import { parseQuantity } from '../../compare/quantity.ts';
import { cached, once } from '../../core/collections.ts';
import { dig, listAt, objectAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { annotationOf } from '../../manifest/object.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { listAfterThePlan } from './graph.ts';

/** Only a warning, because the class or a volume may be added later. */
const NO_VOLUME: Cause<{ claim: string; className?: string; stopsFirst: boolean }> = {
  id: 'unexpected',
  message: ({ claim, className, stopsFirst }) =>
    `${stopsFirst ? 'its old pods would stop, and ' : ''}the claim ${claim} would stay Pending: ${className ? `StorageClass/${className} does not exist` : 'it names no StorageClass, none is the default'}, and no free volume fits`,
  remedy: () => 'name a class that exists, or add such a class or volume first',
};

const isDefault = (storageClass: KubeObject) =>
  ['', 'beta.'].some(
    (beta) => annotationOf(storageClass, `storageclass.${beta}kubernetes.io/is-default-class`) === 'true',
  );

const classNamedBy = (object: KubeObject) =>
  annotationOf(object, 'volume.beta.kubernetes.io/storage-class') ?? stringAt(object.spec, 'storageClassName');

export const requestedBytes = ({ spec }: KubeObject) =>
  parseQuantity(dig(spec, 'resources', 'requests', 'storage')) ?? 0n;

// Listing after the plan walks all of its writes, so that is done once, and not for each claim.
const storages = new WeakMap<RuleContext, Record<'classes' | 'volumes', () => KubeObject[]>>();
const storageAfter = (context: RuleContext) =>
  cached(storages, context, () => ({
    classes: once(() => listAfterThePlan(STORAGE_CLASSES, '', context)),
    volumes: once(() => listAfterThePlan(VOLUMES, '', context)),
  }));

/** Of several defaults, admission takes the newest. */
function defaultAmong(classes: KubeObject[]): KubeObject | undefined {
  // A class that the plan creates has no timestamp, and a word sorts after every date.
  const madeAt = ({ metadata }: KubeObject) => stringAt(metadata, 'creationTimestamp') ?? 'now';
  return classes.filter(isDefault).sort((a, b) => madeAt(b).localeCompare(madeAt(a)))[0];
}

/** The claim with the class that admission gives it. */
export function withItsClass(claim: KubeObject, context: RuleContext): KubeObject {
  const storageClassName = classNamedBy(claim) ?? defaultAmong(storageAfter(context).classes())?.metadata.name;
  return storageClassName === undefined ? claim : { ...claim, spec: { ...objectAt(claim, 'spec'), storageClassName } };
}

/** `object` is the claim itself, or the workload that it is made for. */
export function unboundRisks(object: KubeObject, claim: KubeObject, stopsFirst: boolean, context: RuleContext): Risk[] {
  const { surroundings } = context;
  // An empty class, like a volume's name, asks for a volume that someone makes by hand.
  if (classNamedBy(claim) === '' || stringAt(claim.spec, 'volumeName')) return [];
  const className = classNamedBy(withItsClass(claim, context));
  const storage = storageAfter(context);
  const classes = storage.classes();
  const isProvided = className ? classes.some(({ metadata }) => metadata.name === className) : classes.length === 0;
  if (isProvided || surroundings.list(STORAGE_CLASSES, '').unread || surroundings.list(VOLUMES, '').unread) return [];
  const { name, namespace } = claim.metadata;
  const fits = (volume: KubeObject) => {
    const holder = dig(volume.spec, 'claimRef');
    if (holder) return dig(holder, 'name') === name && dig(holder, 'namespace') === namespace;
    return (
      (classNamedBy(volume) ?? '') === (className ?? '') &&
      (parseQuantity(dig(volume.spec, 'capacity', 'storage')) ?? 0n) >= requestedBytes(claim) &&
      listAt(claim.spec, 'accessModes').every((mode) => listAt(volume.spec, 'accessModes').includes(mode))
    );
  };
  return storage.volumes().some(fits) ? [] : [riskOf(NO_VOLUME, object, { claim: name, className, stopsFirst })];
}
