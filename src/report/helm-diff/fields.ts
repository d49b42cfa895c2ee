// The fields that differ, as readers of helm-diff's `structured` format expect them: lists go by position.
import { compareText, unique } from '../../core/collections.ts';
import { isObject, type Json, jsonEqual, objectAt, own } from '../../core/json.ts';

export interface FieldEdit {
  /** The path of the field's parent, as in `spec.containers[0]`. */
  path?: string;
  field: string;
  change: 'add' | 'remove' | 'replace';
  oldValue?: Json;
  newValue?: Json;
}

export function fieldEdits(before: Json | undefined, after: Json | undefined, steps: string[] = []): FieldEdit[] {
  const [from, to] = [before ?? undefined, after ?? undefined];
  if (jsonEqual(from, to)) return [];
  const inner = editsWithin(from, to, steps);
  return inner.length > 0 ? inner : [editAt(steps, from, to)];
}

/** What is removed is one edit; what is added is one for each field or element. */
function editsWithin(from: Json | undefined, to: Json | undefined, steps: string[]): FieldEdit[] {
  if (isObject(to) && (from === undefined || isObject(from))) {
    return unique([...Object.keys(objectAt(from)), ...Object.keys(to)])
      .sort(compareText)
      .flatMap((key) => fieldEdits(own(from, key), own(to, key), [...steps, key]));
  }
  const earlier = from ?? [];
  if (!Array.isArray(to) || !Array.isArray(earlier)) return [];
  return Array.from({ length: Math.max(earlier.length, to.length) }).flatMap((_, index) => {
    const place = [...steps, String(index)];
    return index < earlier.length ? fieldEdits(earlier[index], to[index], place) : editAt(place, undefined, to[index]);
  });
}

function editAt(steps: string[], oldValue: Json | undefined, newValue: Json | undefined): FieldEdit {
  const change = oldValue === undefined ? 'add' : newValue === undefined ? 'remove' : 'replace';
  return { path: dottedPath(steps.slice(0, -1)) || undefined, field: steps.at(-1) ?? '', change, oldValue, newValue };
}

export function dottedPath(steps: string[]): string {
  return steps.reduce((path, step) => (/^\d+$/.test(step) ? `${path}[${step}]` : path ? `${path}.${step}` : step), '');
}
