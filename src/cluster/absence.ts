// Tells whether an object still exists. A release's records are removed once its objects are gone, so "gone" is never a
// guess.
import { builtinScope } from '../compare/builtin-shapes.ts';
import { UserError } from '../core/errors.ts';
import { conditionOf } from '../manifest/conditions.ts';
import { kindDefinedBy } from '../manifest/kinds.ts';
import { groupKind, groupOf, type KindRef, type KubeObject } from '../manifest/object.ts';
import { removalOf } from '../manifest/removed-apis.ts';
import { hasStatus, isForbidden, unless } from './api-error.ts';
import type { Cluster } from './cluster.ts';
import type { Located } from './live-objects.ts';
import { CRDS } from './resource.ts';

// Recognizes built-in kinds that are newer than our tables. A CRD's group always has a dot.
const BUILT_IN_GROUP = /^([a-z]*|(admissionregistration|apiextensions|apiregistration|rbac\.authorization)\.k8s\.io)$/;

export function isCustom(ref: KindRef): boolean {
  return !builtinScope(ref) && !removalOf(ref) && !BUILT_IN_GROUP.test(groupOf(ref));
}

export function isEstablished(crd: KubeObject): boolean {
  return conditionOf(crd, 'Established')?.holds === true;
}

export async function readLive(
  cluster: Cluster,
  { resource, object }: Pick<Located, 'resource' | 'object'>,
): Promise<KubeObject | undefined> {
  if (!resource) return undefined;
  try {
    return await cluster.get(resource, object.metadata.namespace ?? '', object.metadata.name);
  } catch (error) {
    // The server answers with a plain 404 once the CRD is gone. A gateway may do the same, so this needs confirming.
    if (!hasStatus(error, 404) || !isCustom(resource)) throw error;
    if (await isServedNow(cluster, resource)) throw error;
    await confirmUnserved(cluster, resource);
    return undefined;
  }
}

/** Whether the kind is served right now. This asks the server again, and does not use cached discovery. */
export async function isServedNow(cluster: Cluster, { apiVersion, kind }: KindRef): Promise<boolean> {
  const resources = await unless((error) => hasStatus(error, 404), cluster.discovery.fetchResources(apiVersion));
  return resources?.some((resource) => resource.kind === kind) === true;
}

/**
 * Confirms that a kind which discovery does not list can have no objects. Rejects if discovery merely lags, or if the
 * kind's CRD exists and serves no version, since it then still stores objects.
 */
export async function confirmUnserved(cluster: Cluster, ref: KindRef): Promise<void> {
  if (await isServedNow(cluster, ref)) {
    throw new UserError(`the server serves ${groupKind(ref)} but leaves it out of discovery; try again shortly`);
  }
  if (!isCustom(ref)) return;
  const all = (await unless(isForbidden, cluster.list(CRDS, '', { metadataOnly: true }))) ?? [];
  for (const { metadata } of all.filter(({ metadata }) => metadata.name.endsWith(`.${groupOf(ref)}`))) {
    const crd = await cluster.get(CRDS, '', metadata.name);
    if (crd && kindDefinedBy(crd) === groupKind(ref) && isEstablished(crd) && !crd.metadata.deletionTimestamp) {
      throw new UserError(
        `the CRD ${metadata.name} exists but is not served, so it may still store objects; serve a version of it`,
      );
    }
  }
}
