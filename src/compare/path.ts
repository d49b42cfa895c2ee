import { type Json, stringifyJson } from '../core/json.ts';

/** One element of a list. */
export interface ItemStep {
  /** `name=app`, `2`, or `=value` in a set. */
  label: string;
  /** The element itself, from the second side if it has one. */
  item: Json;
}
export type Step = string | ItemStep;

export function labelText(value: Json | undefined): string {
  return typeof value === 'string' && /^[^\s,=[\]"]+$/.test(value) ? value : stringifyJson(value ?? null);
}

/** `spec.containers[name=app].image`; a key that is not a plain word is quoted: `data["app.conf"]`. */
export function formatPath(steps: readonly Step[]): string {
  return format(steps, (step) => step.label);
}

/** The path with `[]` for every list element, for rules that hold for all of them. */
export function formatPattern(steps: readonly Step[]): string {
  return format(steps, () => '');
}

function format(steps: readonly Step[], labelOf: (step: ItemStep) => string): string {
  let path = '';
  for (const step of steps) {
    if (typeof step !== 'string') path += `[${labelOf(step)}]`;
    else if (/^[\w$-]+$/.test(step)) path += path ? `.${step}` : step;
    else path += `[${JSON.stringify(step)}]`;
  }
  return path;
}

/** Whether `path` is `ancestor` or lies below it. */
export function isWithin(path: string, ancestor: string): boolean {
  return path.startsWith(ancestor) && (ancestor === '' || '.['.includes(path.charAt(ancestor.length)));
}

export function overlaps(a: string, b: string): boolean {
  return isWithin(a, b) || isWithin(b, a);
}
