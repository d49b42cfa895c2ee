// The types of the table of known writes, and how its entries match values.
import type { Json, JsonObject } from '../../core/json.ts';
import type { FieldPath, ListElement } from '../../manifest/field-path.ts';
import type { KindRef, KubeObject } from '../../manifest/object.ts';
import type { Change } from '../changes.ts';

/** A pattern for text or a number; a map or list with exactly these members; a literal; or a test. */
export type ValueShape =
  | RegExp
  | string
  | number
  | boolean
  | ValueShape[]
  | { [field: string]: ValueShape }
  | ((value: Json, change: Change) => boolean);

/** Another object of the namespace, which asks the controller for this write. */
export interface Witness extends KindRef {
  asksFor(witness: KubeObject, live: KubeObject, change: Change): boolean;
  /** Whether it names an object of another namespace. Such a witness is also sought in the release's namespace. */
  namesFromAfar?(witness: KubeObject, live: KubeObject): boolean;
}

/** Stands for a mutating webhook, which leaves no manager. Such an entry only names what passes as `admission` anyway. */
export const ADMISSION = '(admission)';
/**
 * Stands for a field without a manager, or a removal that has none. The `scale` subresource leaves a count of zero so,
 * and every count that it sets after that.
 */
export const UNOWNED = '(unowned)';
/**
 * Stands for any manager. Whoever edits an atomic map or list becomes the manager of all that is in it, the controller's
 * values too. Such an entry needs a witness that states the exact value.
 */
export const ANYONE = '(anyone)';

export interface ControllerWrite {
  /** Names with `*`. */
  managers: string[];
  /** As `groupKind` spells them; `*` for any. */
  kinds: string[];
  /** The object's name, where the controller knows it by a fixed one. */
  name?: string;
  /** In the notation of `pathPattern`. */
  paths: string[];
  /** Only additions, unless this says otherwise. */
  changes?: Change['change'][];
  value?: ValueShape;
  /** For a new element of a list: the whole element. */
  element?: ValueShape;
  /** The object must have one of these labels or annotations. */
  markers?: string[];
  witness?: Witness;
  /**
   * The write stops a workload or weakens a guard, so a manager's name is not enough: it needs a marker, a witness or
   * an exact value.
   */
  isConsequential?: true;
  source: string;
}

export interface KnownWrite extends ControllerWrite {
  controller: string;
}

/** The path to the outermost list element that the change adds whole. */
export function pathToNewElement({ path, change, wholeAt = path.length + 1 }: Change): FieldPath | undefined {
  const last =
    change === 'added' ? path.findIndex((step, index) => typeof step !== 'string' && index + 1 >= wholeAt) : -1;
  return last < 0 ? undefined : path.slice(0, last + 1);
}

export const newElementOf = (change: Change) => (pathToNewElement(change)?.at(-1) as ListElement | undefined)?.item;

export function fitsShape(shape: ValueShape, value: Json | undefined, change: Change): boolean {
  if (value === undefined) return false;
  if (typeof shape === 'function') return shape(value, change);
  if (shape instanceof RegExp) return typeof value !== 'object' && shape.test(String(value));
  if (typeof shape !== 'object') return shape === value;
  if (typeof value !== 'object' || value === null || Object.keys(value).length !== Object.keys(shape).length)
    return false;
  return Object.entries(shape).every(([key, member]) => fitsShape(member, (value as JsonObject)[key], change));
}
