// The ConfigMaps and Secrets that kustomize generates, whose names end in a hash of their content.
import { managersOf } from '../../compare/managed-fields.ts';
import { objectAt } from '../../core/json.ts';
import { groupKind, identityOf, type KubeObject } from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';

/** kustomize writes ten hex digits, with letters in place of those that could spell words. */
const HASH = /-[24-9bcdfghkmt]{10}$/;

function stemOf(object: KubeObject): string | undefined {
  const { name = '', namespace } = object.metadata;
  if (!['ConfigMap', 'Secret'].includes(groupKind(object)) || !HASH.test(name)) return undefined;
  return identityOf({ ...object, metadata: { name: name.replace(HASH, ''), namespace } });
}

/** Tells whether a pruned object only makes way for a `created` one with another hash, and holds nothing but Git's. */
export function supersededTest(created: KubeObject[]): (live: KubeObject) => boolean {
  const stems = new Set(created.flatMap((object) => stemOf(object) ?? []));
  return (live) =>
    stems.has(stemOf(live) ?? '') &&
    ['data', 'binaryData'].every((field) =>
      Object.keys(objectAt(live, field)).every((key) =>
        managersOf(live, [field, key]).some(({ manager }) => manager === APPLIER),
      ),
    );
}
