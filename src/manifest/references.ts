import { type Json, listAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { containersOf, podSpecOf } from './pod-spec.ts';

/** Something that a pod names in its own namespace. */
export interface Reference {
  kind: 'Secret' | 'ConfigMap' | 'ServiceAccount' | 'PersistentVolumeClaim';
  name: string;
  /** The pod starts without it. */
  optional: boolean;
}

/** What a Pod, or the pods of a workload, refer to; each once. */
export function referencesOf(object: KubeObject): Reference[] {
  const spec = podSpecOf(object);
  const found = new Map<string, Reference>();
  function add(kind: Reference['kind'], source: Json | undefined, key = 'name'): void {
    const name = stringAt(source, key);
    const optional = own(source, 'optional') === true && found.get(`${kind}/${name}`)?.optional !== false;
    if (name) found.set(`${kind}/${name}`, { kind, name, optional });
  }
  add('ServiceAccount', spec, stringAt(spec, 'serviceAccountName') ? 'serviceAccountName' : 'serviceAccount');
  for (const secret of listAt(spec, 'imagePullSecrets')) add('Secret', secret);
  for (const volume of listAt(spec, 'volumes')) {
    add('Secret', own(volume, 'secret'), 'secretName');
    add('PersistentVolumeClaim', own(volume, 'persistentVolumeClaim'), 'claimName');
    for (const source of [volume, ...listAt(volume, 'projected', 'sources')]) {
      add('Secret', own(source, 'secret'));
      add('ConfigMap', own(source, 'configMap'));
    }
  }
  for (const container of containersOf(object)) {
    for (const source of [
      ...listAt(container, 'envFrom'),
      ...listAt(container, 'env').map((entry) => own(entry, 'valueFrom')),
    ]) {
      add('Secret', own(source, 'secretRef') ?? own(source, 'secretKeyRef'));
      add('ConfigMap', own(source, 'configMapRef') ?? own(source, 'configMapKeyRef'));
    }
  }
  return [...found.values()];
}
