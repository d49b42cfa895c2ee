// Finds the live counterparts of written objects in as few requests as it can.
import { builtinScope } from '../compare/builtin-shapes.ts';
import { cached, groupBy, unique } from '../core/collections.ts';
import { isUserError, messageOf, UserError } from '../core/errors.ts';
import { isNestedDeeperThan, objectAt } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import { type KubeObject, labelOf, placeObject } from '../manifest/object.ts';
import { isForbidden, unless } from './api-error.ts';
import type { Cluster } from './cluster.ts';
import type { Resource } from './resource.ts';
import { NAMESPACES } from './resource.ts';

export interface Located {
  /** The object as its manifest has it, with the namespace filled in. */
  object: KubeObject;
  /** Absent where the kind is not served, or where discovery failed. `error` then says why. */
  resource?: Resource;
  error?: string;
  /** A read of the live object that was started early. `observe` awaits it in place of a new request. */
  reading?: Promise<KubeObject | undefined>;
}

/** With neither `live` nor `error`, the object is known not to exist. */
export interface Observed extends Located {
  live?: KubeObject;
}

const MIN_OBJECTS_FOR_A_LIST = 4;
const MAX_NAMESPACES_LISTED_SEPARATELY = 3;
const MAX_SELECTOR_VALUES = 50;
const LABEL_KEY = /^([a-z\d.-]+\/)?[\w.-]{1,63}$/;
const LABEL_VALUE = /^[\w.-]{1,63}$/;

/** Resolves each object's kind, and with it whether the object lives in `namespace`. */
export async function locate(cluster: Cluster, objects: KubeObject[], namespace: string): Promise<Located[]> {
  const lookups = new Map<string, Promise<Omit<Located, 'object'>>>();
  return Promise.all(
    objects.map(async (object) => {
      const found = await cached(lookups, `${object.apiVersion} ${object.kind}`, () =>
        cluster.discovery.find(object).then((resource) => ({ resource }), asFailure),
      );
      const namespaced = found.resource?.namespaced ?? builtinScope(object) !== 'Cluster';
      return { ...found, object: placeObject(object, namespaced, namespace) };
    }),
  );
}

/** Is given the objects of one kind as soon as they are read, while those of other kinds may be under way. */
export type OnKindRead = (objects: Observed[]) => void;

/** Reads the live objects, in the order given. Absence is always confirmed by a read of that very name. */
export async function observe<T extends Located>(
  cluster: Cluster,
  wanted: T[],
  onKindRead?: OnKindRead,
): Promise<(T & Observed)[]> {
  const observed: (T & Observed)[] = wanted.map((located) => ({ ...located }));
  const served = observed.filter(({ resource }) => resource);
  const byKind = groupBy(served, ({ resource }) => `${resource?.apiVersion} ${resource?.kind}`);
  await Promise.all(
    [...byKind.values()].map(async (group) => {
      await readKind(cluster, group[0]?.resource as Resource, group);
      onKindRead?.(group);
    }),
  );
  return observed;
}

/** Turns live objects that are nested too deeply to compare into errors. The server does store such values. */
export function withinNestingLimit<T extends Observed>(observed: T[]): T[] {
  const error = `the live object is nested deeper than the limit of ${LIMITS.nesting} levels`;
  return observed.map((entry) =>
    isNestedDeeperThan(LIMITS.nesting, entry.live) ? { ...entry, live: undefined, error } : entry,
  );
}

async function readKind(cluster: Cluster, resource: Resource, group: Observed[]): Promise<void> {
  const byNamespace = groupBy(group, ({ object }) => object.metadata.namespace ?? '');
  const listedAll =
    byNamespace.size > MAX_NAMESPACES_LISTED_SEPARATELY && (await listInto(cluster, resource, '', group));
  await Promise.all(
    [...byNamespace].map(async ([namespace, members]) => {
      if (!listedAll) await listInto(cluster, resource, namespace, members);
      await Promise.all(members.filter(({ live }) => !live).map((member) => getInto(cluster, resource, member)));
    }),
  );
}

async function getInto(cluster: Cluster, resource: Resource, member: Observed): Promise<void> {
  const { namespace = '', name } = member.object.metadata;
  const { reading } = member;
  member.reading = undefined;
  try {
    if (!name) throw new UserError('it has only a generateName, so the record does not say which object it became');
    member.live = await (reading ?? cluster.get(resource, namespace, name));
  } catch (error) {
    Object.assign(member, asFailure(error));
  }
}

/** A list is only a shortcut: where it is refused or misses an object, single reads follow. */
async function listInto(
  cluster: Cluster,
  resource: Resource,
  namespace: string,
  members: Observed[],
): Promise<boolean> {
  // CRDs are large, and the server encodes separate reads in parallel, so they are not listed.
  if (members.length < MIN_OBJECTS_FOR_A_LIST || resource.kind === 'CustomResourceDefinition') return false;
  const labelSelector = sharedLabels(members.map(({ object }) => object));
  if (!labelSelector) return false;
  const items = await unless(isUserError, cluster.list(resource, namespace, { labelSelector }));
  const placeOf = ({ metadata }: KubeObject) => `${metadata.namespace ?? ''}/${metadata.name}`;
  const found = new Map(items?.map((item) => [placeOf(item), item]));
  for (const member of members) member.live = found.get(placeOf(member.object));
  return items !== undefined;
}

/** A selector that all of `objects` match, and as few others as their labels allow. */
function sharedLabels(objects: KubeObject[]): string {
  const terms = Object.keys(objectAt(objects[0]?.metadata, 'labels')).flatMap((key) => {
    const values = unique(objects.map((object) => labelOf(object, key) ?? ''));
    const usable =
      LABEL_KEY.test(key) && values.length <= MAX_SELECTOR_VALUES && values.every((value) => LABEL_VALUE.test(value));
    return usable ? [`${key} in (${values.join(',')})`] : [];
  });
  return terms.slice(0, 6).join(',');
}

function asFailure(error: unknown): { error: string } {
  if (error instanceof UserError) return { error: messageOf(error) };
  throw error;
}

export function isServed({ object, resource }: Located): boolean {
  return resource?.apiVersion === object.apiVersion;
}

/**
 * Lists across all namespaces. If that is forbidden, it lists each visible namespace in turn, or the `likely` ones
 * where namespaces cannot be listed. `denied` names the namespaces that were forbidden.
 */
export async function listWherePermitted<T>(
  cluster: Cluster,
  list: (namespace: string) => Promise<T[]>,
  likely?: string[],
) {
  try {
    return { items: await list(''), denied: [] };
  } catch (error) {
    if (!isForbidden(error)) throw error;
    const visible = (await unless(isForbidden, cluster.list(NAMESPACES, '', { metadataOnly: true })))?.map(
      ({ metadata }) => metadata.name,
    );
    if (!visible && !likely) throw error;
    const places = visible ?? unique(likely ?? []);
    const lists = await Promise.all(places.map((namespace) => unless(isForbidden, list(namespace))));
    const denied = [...places.filter((_, index) => !lists[index]), ...(visible ? [] : ['other namespaces'])];
    return { items: lists.flatMap((items) => items ?? []), denied };
  }
}

/** `undefined` where this user may not look. */
export function namespaceExists(cluster: Cluster, name: string): Promise<boolean | undefined> {
  return unless(isForbidden, cluster.get(NAMESPACES, '', name).then(Boolean));
}
