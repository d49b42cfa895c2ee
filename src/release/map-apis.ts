// Rewrites a stored manifest for a cluster that no longer serves some of its API versions.
import type { Cluster } from '../cluster/cluster.ts';
import { stringifyJson } from '../core/json.ts';
import { groupKind, identityOf, type KubeObject, type ObjectRef, placeObject, refOf } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { convertRemoved, isFullyConvertible, removalOf } from '../manifest/removed-apis.ts';
import { rewriteManifest } from '../manifest/rewrite.ts';

export interface ApiMapping {
  object: ObjectRef;
  /** Absent where the kind went away altogether, and the object was dropped. */
  to?: string;
}

export interface MappingOptions {
  /** Also maps custom resources whose version is no longer served. */
  customKinds?: boolean;
  /** Custom kinds, as `Widget.example.com`, whose CRD is created before Helm reads the manifest. */
  comingKinds?: string[];
  /**
   * The new chart's objects that are in another API group than in the record. Unless the record is mapped, Helm would
   * prune each of them as the old object.
   */
  regrouped?: KubeObject[];
}

/** Documents that need no mapping keep their text. `source` names the manifest in errors. */
export async function mapRemovedApis(
  cluster: Cluster,
  manifest: string,
  namespace: string,
  source: string,
  { customKinds = false, comingKinds = [], regrouped = [] }: MappingOptions = {},
) {
  const objects = parseManifest(manifest, source, { storedByHelm: true });
  const served = await Promise.all(
    objects.map(
      (object) =>
        inNewGroup(object, regrouped, namespace) ??
        (removalOf(object) || customKinds ? inServedVersion(cluster, object, namespace, comingKinds) : object),
    ),
  );
  const mappings = objects.flatMap((object, index): ApiMapping[] =>
    served[index] === object ? [] : [{ object: refOf(object), to: served[index]?.apiVersion }],
  );
  if (mappings.length === 0) return { manifest, mappings };
  const map = (object: KubeObject, index: number) => (served[index] === objects[index] ? object : served[index]);
  // A record that is rewritten in place is the only copy, so a kind that Kubernetes removed stays in it as a comment.
  const removed = objects.filter((object, index) => customKinds && !served[index] && removalOf(object));
  const comments = removed.map((object) => `\n---\n# No longer served: ${stringifyJson(object)}\n`);
  return { manifest: rewriteManifest(manifest, source, map) + comments.join(''), mappings };
}

function inNewGroup(object: KubeObject, regrouped: KubeObject[], namespace: string): KubeObject | undefined {
  const identity = identityOf(placeObject(object, true, namespace));
  const { apiVersion } = regrouped.find((next) => identityOf(placeObject(next, true, namespace)) === identity) ?? {};
  if (!apiVersion) return undefined;
  // The beta versions of a kind that moved have the same fields in both groups.
  return apiVersion === removalOf(object)?.successor ? convertRemoved(object, apiVersion) : { ...object, apiVersion };
}

async function inServedVersion(
  cluster: Cluster,
  object: KubeObject,
  namespace: string,
  comingKinds: string[],
): Promise<KubeObject | undefined> {
  const resource = await cluster.discovery.find(object);
  if (!resource) return comingKinds.includes(groupKind(object)) ? object : undefined;
  if (resource.apiVersion === object.apiVersion) return object;
  if (!removalOf(object)) return { ...object, apiVersion: resource.apiVersion };
  const converted = convertRemoved(object, resource.apiVersion);
  if (isFullyConvertible(object) || !object.metadata.name) return converted;
  // We cannot convert this kind's spec, so it is taken from the live object, which the server has converted.
  const live = await cluster.get(resource, object.metadata.namespace || namespace, object.metadata.name);
  return live ? { ...converted, spec: live.spec } : converted;
}
