// The opposite of `findChanges`: from a live object and some of its changes to the object without them.
import { cached } from '../core/collections.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { jsonEqual, listAt, own, setOwn } from '../core/json.ts';
import type { FieldPath, ListElement, PathStep } from '../manifest/field-path.ts';
import { keyText, PathSet, positionIn } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Change } from './changes.ts';

type Container = JsonObject | Json[];

/** `changes` lead from an earlier state to `live`. Those in `kept`, and all else, stay as they are. */
export function undoChanges(live: KubeObject, changes: Change[], kept: Change[] = []): KubeObject {
  const undone = structuredClone(live);
  const staying = new PathSet(kept);
  // Lists change their length last, so that positions hold until then.
  const dropped = new Map<Json[], Set<number>>();
  const restored: { list: Json[]; index: number; item: Json }[] = [];
  const reordered: { list: Json[]; names: Json[] }[] = [];
  for (const change of changes) {
    const path = change.change === 'added' ? outermostAddition(change, staying) : change.path;
    const [parent, original] = containerAt(undone, live, path);
    const last = path.at(-1) as PathStep;
    const { from = null } = change;
    // Inside a larger default, such as an autoscaler's metrics, the server would not fill in what is taken out.
    const fallback = path.length === change.path.length ? change.fallback : undefined;
    if (change.reordered) reordered.push({ list: listAt(parent, String(last)), names: listAt(from) });
    else if (typeof last === 'string') setField(parent as JsonObject, last, change.from ?? fallback);
    else if (!Array.isArray(parent)) continue;
    else if (change.change === 'removed')
      restored.push({ list: parent, index: last.index ?? parent.length, item: from });
    else if (change.change === 'added') cached(dropped, parent, () => new Set()).add(placeOf(last, original));
    else parent[placeOf(last, original)] = from;
  }
  for (const [list, places] of dropped) list.splice(0, list.length, ...list.filter((_, index) => !places.has(index)));
  for (const { list, names } of reordered) reorder(list, names);
  for (const { list, index, item } of restored.sort((a, b) => a.index - b.index)) list.splice(index, 0, item);
  return undone;
}

/** A probe that was added goes whole, with the defaults in it, unless something in it is to stay. */
function outermostAddition({ path, wholeAt = path.length }: Change, staying: PathSet): FieldPath {
  let depth = wholeAt;
  while (depth < path.length && staying.overlaps(path.slice(0, depth))) depth++;
  return path.slice(0, depth);
}

/** What holds the end of `path`, in the copy and in the original. The copy gets the parts that it lacks. */
function containerAt(
  copy: Json,
  original: Json | undefined,
  [step, ...rest]: FieldPath,
): [Container, Json | undefined] {
  if (step === undefined || rest.length === 0) return [copy as Container, original];
  if (typeof step !== 'string') {
    const place = placeOf(step, original);
    return containerAt(listAt(copy)[place] ?? {}, listAt(original)[place], rest);
  }
  if (own(copy, step) == null) setOwn(copy as JsonObject, step, typeof rest[0] === 'string' ? {} : []);
  return containerAt(own(copy, step) as Json, own(original, step), rest);
}

/** Two elements can share their keys, as in `env`. */
function placeOf(element: ListElement, list: Json | undefined): number {
  const exact = element.keys ? listAt(list).findLastIndex((item) => jsonEqual(item, element.item)) : -1;
  return exact >= 0 ? exact : positionIn(listAt(list), element);
}

function setField(object: JsonObject, key: string, value: Json | undefined): void {
  if (value === undefined) delete object[key];
  else setOwn(object, key, value);
  // The server would fill the field in again from its deprecated twin.
  if (key === 'serviceAccountName' && 'containers' in object) delete object.serviceAccount;
}

function reorder(list: Json[], names: Json[]): void {
  const rank = (item: Json) => names.indexOf(keyText(own(item, 'name')));
  const sorted = list.filter((item) => rank(item) >= 0).sort((a, b) => rank(a) - rank(b));
  for (const [index, item] of list.entries()) if (rank(item) >= 0) list[index] = sorted.shift() as Json;
}
