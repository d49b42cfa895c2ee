// Where a field is in an object. A path is data, and becomes text only for people.
import { cached } from '../core/collections.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { jsonEqual, own, stringifyJson } from '../core/json.ts';
import type { KubeObject } from './object.ts';

/** An element of a list: known by its keys, else by its position, else (in a set) by its value. */
export interface ListElement {
  keys?: JsonObject;
  index?: number;
  /** Of an element without keys: its position on the first side, where that is another. */
  movedFrom?: number;
  /** The element itself. In a comparison it comes from the second side, if that side has it. */
  item: Json;
}

export type PathStep = string | ListElement;
export type FieldPath = readonly PathStep[];

export function keyText(value: Json | undefined): string {
  return typeof value === 'string' && /^[^\s,=[\]"]+$/.test(value) ? value : stringifyJson(value ?? null);
}

/** `name=app`, `2`, or `=value`. */
export function elementLabel({ keys, index, item }: ListElement): string {
  if (!keys) return index === undefined ? `=${keyText(item)}` : String(index);
  return Object.entries(keys)
    .map(([key, value]) => `${key}=${keyText(value)}`)
    .join(',');
}

/** `spec.containers[name=app].image`; a key that is not a plain word is quoted: `data["app.conf"]`. */
export function formatPath(path: FieldPath): string {
  let text = '';
  for (const step of path) {
    if (typeof step !== 'string') text += `[${elementLabel(step)}]`;
    else if (/^[\w$-]+$/.test(step)) text += text ? `.${step}` : step;
    else text += `[${JSON.stringify(step)}]`;
  }
  return text;
}

/**
 * The element's position in `list`, or -1. A manifest may omit a key that has a default, such as a port's `protocol`.
 */
export function positionIn(list: Json[], { keys, index, item }: ListElement): number {
  if (!keys)
    return index === undefined ? list.findIndex((other) => jsonEqual(other, item)) : index < list.length ? index : -1;
  const find = (mayOmit: boolean) =>
    list.findIndex((other) =>
      Object.entries(keys).every(
        ([key, value]) => (mayOmit && own(other, key) == null) || jsonEqual(own(other, key), value),
      ),
    );
  const exact = find(false);
  return exact < 0 ? find(true) : exact;
}

export function valueAt(root: Json | KubeObject | undefined, path: FieldPath): Json | undefined {
  return path.reduce<Json | undefined>((value, step) => {
    if (typeof step === 'string') return own(value, step) ?? undefined;
    return Array.isArray(value) ? value[positionIn(value, step)] : undefined;
  }, root);
}

/** The paths of some changes as a prefix tree, so that a look-up costs the same however many changes there are. */
export class PathSet {
  private readonly below = new Map<string, PathSet>();
  private isEnd = false;

  constructor(changes: { path: FieldPath }[] = []) {
    for (const { path } of changes) {
      const end = path.reduce<PathSet>((node, step) => cached(node.below, stepKey(step), () => new PathSet()), this);
      end.isEnd = true;
    }
  }

  /** Whether `path` is in the set, or is a parent or a child of a path that is. */
  overlaps(path: FieldPath): boolean {
    let node: PathSet | undefined = this;
    for (const step of path) {
      if (!node || node.isEnd) break;
      node = node.below.get(stepKey(step));
    }
    return node !== undefined && (node.isEnd || node.below.size > 0);
  }
}

const stepKey = (step: PathStep) => (typeof step === 'string' ? `.${step}` : `[${elementLabel(step)}`);

export function pathsOverlap(a: FieldPath, b: FieldPath): boolean {
  return a.every((step, index) => index >= b.length || stepKey(step) === stepKey(b[index] as PathStep));
}

export function fieldAt(object: Json | undefined, path: FieldPath): Json | undefined {
  return path.reduce<Json | undefined>((value, step) => {
    if (typeof step === 'string') return own(value, step);
    return Array.isArray(value) ? value[positionIn(value, step)] : undefined;
  }, object);
}
