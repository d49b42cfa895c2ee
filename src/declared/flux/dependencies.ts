import { indexBy } from '../../core/collections.ts';
import { listAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { fluxName, keyOfObject, referenceIn } from './objects.ts';

/** Why each object that waits, through `dependsOn`, for a cycle is never reconciled. All are of one kind. */
export function dependencyCycles(objects: KubeObject[]): Map<string, string> {
  const byKey = indexBy(objects, keyOfObject);
  const found = new Map<string, string | undefined>();
  function cycleFrom(key: string, trail: string[]): string | undefined {
    if (trail.includes(key))
      return `dependsOn leads in a cycle: ${[...trail.slice(trail.indexOf(key)), key].join(' > ')}`;
    const object = byKey.get(key);
    if (!object || found.has(key)) return found.get(key);
    const needed = listAt(object, 'spec', 'dependsOn').map((entry) =>
      fluxName(referenceIn(object, entry, object.kind)),
    );
    found.set(key, needed.map((other) => cycleFrom(other, [...trail, key])).find(Boolean));
    return found.get(key);
  }
  return new Map([...byKey.keys()].flatMap((key) => (cycleFrom(key, []) ? [[key, found.get(key) ?? '']] : [])));
}
