// Finds the user's values that an answer would shadow: what they print stays, but changing them no longer changes it.
import { ifPossible } from '../core/errors.ts';
import { isObject, isZero, type Json, stringAt } from '../core/json.ts';
import { type Assignment, isAtOrBelow } from './assignments.ts';
import { countOfEffects, sideEffects } from './effects.ts';
import { decoded } from './embedded.ts';
import type { Workbench } from './leads.ts';
import { marker } from './markers.ts';
import type { Render } from './renders.ts';

type Printer = Pick<Workbench, 'print' | 'parse' | 'random'>;

function changed(value: Json | undefined): Json | undefined {
  if (typeof value === 'boolean') return !value;
  if (typeof value === 'number') return value + 1;
  if (isZero(value) || isObject(value)) return undefined;
  if (Array.isArray(value)) return [];
  // A loop may count up to a number that is given as text.
  return /^\d+$/.test(String(value)) ? String(Number(value) + 1) : marker(0);
}

export const rendersDiffer = (a: Render, b: Render, { random }: Pick<Printer, 'random'>) =>
  countOfEffects(sideEffects(a, b, new Map(), random)) > 0;

/**
 * For each of `given` that `answer` shadows in one template, a change of it that now has no effect there. Absent where
 * Helm may not run any more.
 */
export async function shadowedInTemplate(
  printer: Printer,
  answer: Assignment[],
  given: Assignment[],
): Promise<Assignment[] | undefined> {
  const changes = given.flatMap(({ path, value }) => {
    const isAnswered = answer.some((one) => isAtOrBelow(path, one.path) || isAtOrBelow(one.path, path));
    const other = changed(value);
    return isAnswered || other === undefined ? [] : [{ path, value: other }];
  });
  if (changes.length === 0) return [];
  const after = await rendersWith(printer, answer, changes);
  if (!after) return undefined;
  const idle = changes.filter((_, at) => after.each[at] && !rendersDiffer(after.control, after.each[at], printer));
  if (idle.length === 0) return [];
  const before = await rendersWith(printer, [], idle);
  if (!before) return undefined;
  const [was, now] = [piecesOf(before.control), piecesOf(after.control)];
  return idle.filter((_, at) => {
    const render = before.each[at];
    if (!render) return before.printed[at];
    if (!rendersDiffer(before.control, render, printer)) return false;
    const without = piecesOf(render);
    const printed = surplus(was, without);
    // An edit that takes away all that the value printed is an edit of that value.
    if (printed.length > 0) return printed.some((piece) => (now.get(piece) ?? 0) > (without.get(piece) ?? 0));
    // A switch that is off prints nothing. It is shadowed where the answer rewrites the text that it would add to.
    const rewritten = new Set(surplus(now, was).map(fieldOf));
    return surplus(without, was).some((piece) => rewritten.has(fieldOf(piece)));
  });
}

/** The template's output with `base`, and with each change on top. One that fails or is no YAML has no render. */
async function rendersWith({ print, parse }: Printer, base: Assignment[], changes: Assignment[]) {
  const sets = changes.map((one) => [...base, one]);
  const outputs = await print([base, ...sets]);
  const output = outputs.get(base);
  if (output === undefined) return undefined;
  const control = parse(output);
  const texts = sets.map((set) => outputs.get(set));
  const renderOf = (text: string) => (text === output ? control : ifPossible(() => parse(text)));
  return {
    control,
    each: texts.map((text) => (text === undefined ? undefined : renderOf(text))),
    printed: texts.map((text) => text !== undefined),
  };
}

type Pieces = Map<string, number>;

/** How often each field has each line, or each part of its only line. */
function piecesOf(render: Render): Pieces {
  const pieces: Pieces = new Map();
  function add(value: Json | undefined, field: string): void {
    if (Array.isArray(value)) for (const item of value) add(item, `${field}[${stringAt(item, 'name') ?? ''}]`);
    else if (isObject(value)) for (const [key, member] of Object.entries(value)) add(member, `${field}.${key}`);
    else
      for (const part of String(value).split(String(value).includes('\n') ? '\n' : /[\s:@,]/)) {
        const piece = `${field}\0${part.trim()}`;
        if (part.trim()) pieces.set(piece, (pieces.get(piece) ?? 0) + 1);
      }
  }
  for (const [identity, { object }] of render) add(decoded(object), identity);
  return pieces;
}

const fieldOf = (piece: string) => piece.slice(0, piece.lastIndexOf('\0'));

const surplus = (more: Pieces, fewer: Pieces) =>
  [...more].flatMap(([piece, count]) => (count > (fewer.get(piece) ?? 0) ? piece : []));
