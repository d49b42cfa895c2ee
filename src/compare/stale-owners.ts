// A stale owner still owns a field whose value is the chart's, as after a hotfix that the chart has caught up with.
// Nothing differs, and yet the next server-side apply that changes the field conflicts.
import { once } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { type FieldPath, PathSet } from '../manifest/field-path.ts';
import { withoutMarks } from '../manifest/marks.ts';
import type { KubeObject, ManagedFieldsEntry } from '../manifest/object.ts';
import { shapeOf } from './builtin-shapes.ts';
import { findChanges } from './changes.ts';
import { fieldsOf, followTrail, type Trail, trailsIn } from './field-sets.ts';
import { isHelmManager, isInteractiveClient, ownedTrail } from './managed-fields.ts';
import { hidesMetrics, respelled, respelledTrail } from './other-versions.ts';
import { type Shape, shapeAt } from './shape.ts';

export interface StaleOwner {
  entry: ManagedFieldsEntry;
  /** The fields on which an apply can conflict with this manager. */
  paths: FieldPath[];
  /** The same fields, with the maps, elements and keys around them that the manager owns too, in the live object's version. */
  trails: Trail[];
}

/** With `takesOver`, Helm makes what it wrote client-side its own before it applies. */
export function findStaleOwners(
  recorded: KubeObject,
  live: KubeObject,
  takesOver: boolean,
  shape = shapeOf(recorded),
): StaleOwner[] {
  const written = once(() => withoutMarks(recorded));
  // What the cluster fills in is no drift, but an apply would erase it once its owner is gone.
  const changes = once(() => findChanges(recorded, live, 'neither', shape));
  return (live.metadata.managedFields ?? []).flatMap((entry) => {
    if (!isOneOffWriter(entry, takesOver)) return [];
    if (entry.apiVersion !== live.apiVersion && (isHelmManager(entry.manager ?? '') || hidesMetrics(live))) return [];
    const { fieldsV1 = {} } = respelled(entry, live);
    const charted = trailsIn(fieldsV1).flatMap((trail) => {
      const field = followTrail(written(), trail);
      if (!field || field.value === null) return [];
      return { trail, path: field.path, canConflict: trail.at(-1) !== '.' && isOneValue(field, shape) };
    });
    if (!charted.some(({ canConflict }) => canConflict)) return [];
    const drifted = new PathSet(
      changes()
        .map(({ path }) => ({ path: ownedTrail(fieldsV1, path) }))
        .filter(({ path }) => path.length > 0),
    );
    const same = charted.filter(({ trail }) => !drifted.overlaps(trail));
    const paths = same.flatMap(({ path, canConflict }) => (canConflict ? [path] : []));
    return paths.length > 0 ? { entry, paths, trails: same.map(({ trail }) => trail) } : [];
  });
}

/** The live object as an apply would meet it once the stale owners have given up those fields. */
export function withoutStaleOwners(
  recorded: KubeObject,
  live: KubeObject,
  takesOver: boolean,
  shape: Shape,
): KubeObject {
  const stale = new Map(findStaleOwners(recorded, live, takesOver, shape).map(({ entry, trails }) => [entry, trails]));
  const managedFields = live.metadata.managedFields?.map((entry) => {
    const given = new Set(stale.get(entry)?.map(String));
    return {
      ...entry,
      fieldsV1: fieldsOf(
        trailsIn(entry.fieldsV1 ?? {}).filter((trail) => !given.has(String(respelledTrail(trail, entry, live)))),
      ),
    };
  });
  return { ...live, metadata: { ...live.metadata, managedFields } };
}

/** A controller that applies or scales would only take the field again. */
function isOneOffWriter({ manager = '', operation, subresource }: ManagedFieldsEntry, takesOver: boolean): boolean {
  // Helm takes over only what was written under its own name, and not a program's that embeds it.
  if (isHelmManager(manager)) return operation === 'Update' && !(takesOver && manager === 'helm');
  return subresource !== 'status' && (isInteractiveClient(manager) || (operation === 'Update' && !subresource));
}

/** Whether an apply replaces the field as a whole. The key of an element is never replaced. */
function isOneValue({ path, value }: { path: FieldPath; value: Json }, root: Shape): boolean {
  const [around, last] = [path.at(-2), path.at(-1)];
  if (typeof last !== 'string' || (typeof around === 'object' && last in (around.keys ?? {}))) return false;
  if (typeof value !== 'object') return true;
  const shape = shapeAt(root, path);
  return Array.isArray(value) ? !shape.keys && shape.order !== 'set' : shape.atomic === true;
}
