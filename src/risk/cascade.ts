// What Kubernetes removes along with the objects that are deleted: their dependants, and all in a CRD or Namespace.
import { isEstablished } from '../cluster/absence.ts';
import type { Resource } from '../cluster/resource.ts';
import { cached, indexBy } from '../core/collections.ts';
import { listAt, own, stringAt } from '../core/json.ts';
import { isCrd, isNamespace, kindDefinedBy } from '../manifest/kinds.ts';
import { belongsTo, claimedBy } from '../manifest/marks.ts';
import type { KubeObject, ObjectMeta } from '../manifest/object.ts';
import { annotationOf, groupKind, identityOf, identityOfRef } from '../manifest/object.ts';
import type { Effect } from './effect.ts';
import { deletedBy } from './effect.ts';
import type { Answer, Surroundings } from './surroundings.ts';
import { joinAnswers } from './surroundings.ts';

type OwnerReference = NonNullable<ObjectMeta['ownerReferences']>[number];

/**
 * What the garbage collector does with an object. `orphaned`: all its owners are gone already. `unknown`: an owner
 * could not be read.
 */
export type Fate =
  { is: 'staying' | 'orphaned' } | { is: 'collected'; with: KubeObject } | { is: 'unknown'; unread: string };

const STAYING: Fate = { is: 'staying' };

// Kubernetes and its common add-ons put these in every namespace.
const IN_EVERY_NAMESPACE = new Set([
  'ServiceAccount/default',
  'ConfigMap/kube-root-ca.crt',
  'ConfigMap/openshift-service-ca.crt',
  'ConfigMap/istio-ca-root-cert',
]);
const KINDS_WITHOUT_DATA = new Set(['Event', 'Event.events.k8s.io', 'Lease.coordination.k8s.io']);

export const isInEveryNamespace = (kind: string, name: string) => IN_EVERY_NAMESPACE.has(`${kind}/${name}`);

/** Whether deleting the object deletes all objects of its kind, or in its namespace. */
export const isCrdOrNamespace = (object: KubeObject) => isCrd(object) || isNamespace(object);

export function holds(holder: KubeObject, object: KubeObject): boolean {
  if (isCrd(holder)) return kindDefinedBy(holder) === groupKind(object);
  return isNamespace(holder) && holder.metadata.name === object.metadata.namespace;
}

export class Cascade {
  /** The objects that the plan deletes directly, and whose dependants go with them. */
  readonly deleted: KubeObject[];
  private readonly surroundings: Surroundings;
  private readonly byIdentity: Map<string, KubeObject>;
  private readonly holders: KubeObject[];
  private readonly fates = new Map<string, Fate>();
  private readonly ownersByKind = new Map<string, Answer<Map<string, KubeObject>>>();

  /** `disowned` lose their owner references before anything is deleted. */
  constructor(deleted: KubeObject[], surroundings: Surroundings, disowned: KubeObject[] = []) {
    for (const object of disowned) this.fates.set(identityOf(object), STAYING);
    this.deleted = deleted;
    this.surroundings = surroundings;
    this.byIdentity = indexBy(deleted, identityOf);
    this.holders = deleted.filter(isCrdOrNamespace);
  }

  isDeleted(object: KubeObject): boolean {
    return this.byIdentity.has(identityOf(object));
  }

  holderOf(object: KubeObject): KubeObject | undefined {
    return this.holders.find((holder) => holds(holder, object));
  }

  /** Whether the object is deleted: directly, with its owners, or with its CRD or Namespace. */
  isRemoved(object: KubeObject): boolean {
    return this.isDeleted(object) || this.holderOf(object) !== undefined || this.fateOf(object).is === 'collected';
  }

  /** The garbage collector takes an object once every one of its owners is gone. */
  fateOf(object: KubeObject): Fate {
    const { ownerReferences = [], namespace = '' } = object.metadata;
    const known = ownerReferences.length === 0 ? STAYING : this.fates.get(identityOf(object));
    if (known) return known;
    // Objects that own each other stay.
    this.fates.set(identityOf(object), STAYING);
    const fates = ownerReferences.map((reference) => this.fateOfOwner(reference, namespace));
    const fate = ['staying', 'unknown', 'collected', 'orphaned'].flatMap((is) =>
      fates.filter((one) => one.is === is),
    )[0];
    this.fates.set(identityOf(object), fate as Fate);
    return fate as Fate;
  }

  /**
   * Whether the object belongs to the release through its owners. `orOrphaned` also counts owners that are gone
   * already.
   */
  isDependant(object: KubeObject, orOrphaned: boolean): boolean {
    if (claimedBy(object) && !belongsTo(object, this.surroundings.release)) return false;
    const fate = this.fateOf(object);
    // Being owned by the very CRD or Namespace that holds it does not make an object the release's.
    return fate.is === 'collected' ? !isCrdOrNamespace(fate.with) : orOrphaned && fate.is === 'orphaned';
  }

  /** The objects in a CRD or Namespace, except those deleted directly and those that Kubernetes made itself. */
  contentsOf(holder: KubeObject): Answer<{ resource: Resource; live: KubeObject }[]> {
    const kinds = isCrd(holder) ? storedKindOf(holder) : this.namespacedKinds();
    const lists = kinds.found.map((resource) => {
      const namespace = isCrd(holder) ? '' : holder.metadata.name;
      const { found, unread } = this.surroundings.list(resource, namespace, { metadataOnly: true });
      const others = found.filter((live) => !this.isDeleted(live) && !this.isMadeByKubernetes(live));
      return { found: others.map((live) => ({ resource, live })), unread };
    });
    return joinAnswers([{ found: [], unread: kinds.unread }, ...lists]);
  }

  private fateOfOwner(reference: OwnerReference, namespace: string): Fate {
    const { apiVersion, kind, name, uid } = reference;
    const [deleted] = [namespace, ''].flatMap(
      (place) => this.byIdentity.get(identityOfRef({ apiVersion, kind, name, namespace: place })) ?? [],
    );
    if (deleted) return { is: 'collected', with: deleted };
    const listed = cached(this.ownersByKind, `${groupKind(reference)} ${namespace}`, () => {
      const { found, unread } = this.surroundings.list({ apiVersion, kind }, namespace, { metadataOnly: true });
      return { found: indexBy(found, ({ metadata }) => metadata.name), unread };
    });
    const { found: owner, unread } = listed.unread
      ? this.surroundings.get({ apiVersion, kind, name, namespace })
      : { found: listed.found.get(name), unread: undefined };
    if (unread) return { is: 'unknown', unread };
    if (!owner || owner.metadata.uid !== uid) return { is: 'orphaned' };
    const holder = this.holderOf(owner);
    const fate = this.fateOf(owner);
    return holder && fate.is === 'staying' ? { is: 'collected', with: holder } : fate;
  }

  private namespacedKinds(): Answer<Resource[]> {
    const { found, unread } = this.surroundings.kinds();
    const stores = ({ verbs = [] }: Resource) => verbs.includes('list') && verbs.includes('delete');
    return {
      found: found.filter((kind) => kind.namespaced && stores(kind) && !KINDS_WITHOUT_DATA.has(groupKind(kind))),
      unread,
    };
  }

  private isMadeByKubernetes(live: KubeObject): boolean {
    const { name, namespace } = live.metadata;
    const kind = groupKind(live);
    const goes = (kind: string, name: string) =>
      isInEveryNamespace(kind, name) || this.isDeleted({ apiVersion: 'v1', kind, metadata: { name, namespace } });
    // Endpoints and token Secrets follow another object without an owner reference.
    if (kind === 'Endpoints') return goes('Service', name);
    const account = kind === 'Secret' && annotationOf(live, 'kubernetes.io/service-account.name');
    return account ? goes('ServiceAccount', account) : isInEveryNamespace(kind, name);
  }
}

export function cascadeOf(effects: Effect[], surroundings: Surroundings): Cascade {
  return new Cascade(
    effects.flatMap((effect) => (effect.orphans ? [] : (deletedBy(effect) ?? []))),
    surroundings,
    effects.flatMap(({ action, before, after }) =>
      action === 'update' && before && hasOwners(before) && after && !hasOwners(after) ? before : [],
    ),
  );
}

export const hasOwners = ({ metadata }: KubeObject) => Boolean(metadata.ownerReferences?.length);

/** Those of `kept` that must lose their owners in order to stay. One that another of them owns stays with that. */
export function needingDisowning(kept: KubeObject[], deleted: KubeObject[], surroundings: Surroundings): KubeObject[] {
  const cascade = new Cascade(deleted, surroundings);
  const collected = kept.filter((live) => !cascade.holderOf(live) && cascade.fateOf(live).is === 'collected');
  const uids = new Set(collected.map(({ metadata }) => metadata.uid));
  return collected.filter(({ metadata }) => !metadata.ownerReferences?.some(({ uid }) => uids.has(uid)));
}

/**
 * The API version in which to read a CRD's resources. The storage version needs no conversion webhook, which may be
 * gone.
 */
export function storedKindOf(crd: KubeObject): Answer<Resource[]> {
  if (!isEstablished(crd)) return { found: [] };
  const served = listAt(crd, 'spec', 'versions').filter((version) => own(version, 'served') === true);
  const version = stringAt(served.find((entry) => own(entry, 'storage') === true) ?? served[0], 'name');
  if (!version) return { found: [], unread: 'it serves no version' };
  const name = (key: string) => stringAt(crd, 'spec', 'names', key) ?? '';
  const apiVersion = `${stringAt(crd, 'spec', 'group')}/${version}`;
  const namespaced = stringAt(crd, 'spec', 'scope') === 'Namespaced';
  return { found: [{ apiVersion, kind: name('kind'), plural: name('plural'), namespaced }] };
}
