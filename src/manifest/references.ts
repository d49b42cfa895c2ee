import { cached } from '../core/collections.ts';
import { type Json, listAt, objectAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { containersOf, podSpecOf } from './pod-spec.ts';

/** Something that a pod names in its own namespace. */
export interface Reference {
  kind: 'Secret' | 'ConfigMap' | 'ServiceAccount' | 'PersistentVolumeClaim';
  name: string;
  /** The pod can start even if the object is missing. */
  optional: boolean;
  /** The pod uses the Secret only in `imagePullSecrets`. */
  isForPulling: boolean;
  /** The keys without which the pod does not start. */
  keys: string[];
  /** The keys that a `subPath` may name. Without its key, a container gets an empty folder in place of the file. */
  subPaths: string[];
  /** The keys that are read only when a container starts: those in its environment, mounted by `subPath`, or by an init container. */
  readAtStart: string[] | 'all';
}

interface Use {
  nameField?: string;
  isForPulling?: boolean;
  isReadAtStart?: boolean;
  subPaths?: string[];
}

/** What a Pod, or the pods of a workload, refer to; each once. */
export function referencesOf(object: KubeObject): Reference[] {
  const spec = podSpecOf(object);
  const found = new Map<string, Reference>();
  function add(kind: Reference['kind'], source: Json | undefined, use: Use = {}): void {
    const name = stringAt(source, use.nameField ?? 'name');
    if (!name) return;
    const blank: Reference = {
      kind,
      name,
      optional: true,
      isForPulling: true,
      keys: [],
      subPaths: [],
      readAtStart: [],
    };
    const reference = cached(found, `${kind}/${name}`, () => blank);
    const keys = [source, ...listAt(source, 'items')].flatMap((item) => stringAt(item, 'key') ?? []);
    const optional = own(source, 'optional') === true;
    reference.optional &&= optional;
    reference.isForPulling &&= use.isForPulling === true;
    if (!optional) reference.keys.push(...keys);
    // With `items`, a subPath names an item's path.
    if (keys.length === 0) reference.subPaths.push(...(use.subPaths ?? []));
    if (use.isReadAtStart && reference.readAtStart !== 'all')
      reference.readAtStart = keys.length > 0 ? [...reference.readAtStart, ...keys] : 'all';
  }
  add('ServiceAccount', spec, {
    nameField: stringAt(spec, 'serviceAccountName') ? 'serviceAccountName' : 'serviceAccount',
  });
  for (const secret of listAt(spec, 'imagePullSecrets')) add('Secret', secret, { isForPulling: true });
  const containers = containersOf(object);
  const bySubPath = containers
    .flatMap((container) => listAt(container, 'volumeMounts'))
    .filter((mount) => own(mount, 'subPath') || own(mount, 'subPathExpr'));
  const ofInitContainers = listAt(spec, 'initContainers')
    .filter((container) => own(container, 'restartPolicy') !== 'Always')
    .flatMap((container) => listAt(container, 'volumeMounts'));
  for (const volume of listAt(spec, 'volumes')) {
    const mounts = bySubPath.filter((mount) => own(mount, 'name') === own(volume, 'name'));
    const use = {
      isReadAtStart: mounts.length > 0 || ofInitContainers.some((mount) => own(mount, 'name') === own(volume, 'name')),
      subPaths: mounts.flatMap((mount) => stringAt(mount, 'subPath') ?? []),
    };
    add('Secret', own(volume, 'secret'), { nameField: 'secretName', ...use });
    add('PersistentVolumeClaim', own(volume, 'persistentVolumeClaim'), { nameField: 'claimName' });
    // Volume plugins name the Secret with their storage credentials in one of these two fields.
    for (const plugin of Object.values(objectAt(volume))) {
      add('Secret', own(plugin, 'secretRef') ?? own(plugin, 'nodePublishSecretRef'));
    }
    add('Secret', own(volume, 'azureFile'), { nameField: 'secretName' });
    for (const source of [volume, ...listAt(volume, 'projected', 'sources')]) {
      add('Secret', own(source, 'secret'), use);
      add('ConfigMap', own(source, 'configMap'), use);
    }
  }
  for (const container of containers) {
    for (const source of [
      ...listAt(container, 'envFrom'),
      ...listAt(container, 'env').map((entry) => own(entry, 'valueFrom')),
    ]) {
      add('Secret', own(source, 'secretRef') ?? own(source, 'secretKeyRef'), { isReadAtStart: true });
      add('ConfigMap', own(source, 'configMapRef') ?? own(source, 'configMapKeyRef'), { isReadAtStart: true });
    }
  }
  return [...found.values()];
}
