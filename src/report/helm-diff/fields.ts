// The fields that differ, as readers of helm-diff's `structured` format expect them: lists go by position.

import type { Scalar } from 'yaml';
import { compareText, unique } from '../../core/collections.ts';
import type { Pattern } from '../../core/go-pattern.ts';
import { exactInteger, isObject, type Json, jsonEqual, objectAt, own } from '../../core/json.ts';
import * as onDemand from '../../core/on-demand.cjs';
import { yamlText } from '../../helm-diff/unified.ts';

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
  const ofExisting = newValue === undefined ? 'remove' : 'replace';
  const change = oldValue === undefined ? 'add' : ofExisting;
  return { path: dottedPath(steps.slice(0, -1)) || undefined, field: steps.at(-1) ?? '', change, oldValue, newValue };
}

export function dottedPath(steps: string[]): string {
  return steps.reduce((path, step) => {
    if (/^\d+$/.test(step)) return `${path}[${step}]`;
    return path ? `${path}.${step}` : step;
  }, '');
}

/**
 * --suppress-output-line-regex, for the formats that show fields and not lines: drops each scalar whose line of YAML
 * matches. What is nested below such a line stays.
 */
export function withoutLines(value: Json | undefined, patterns: Pattern[]): Json | undefined {
  if (value === undefined || patterns.length === 0) return value;
  const { LineCounter, isScalar, parseDocument, visit } = onDemand.yaml();
  const [text, lineCounter] = [yamlText(value), new LineCounter()];
  const document = parseDocument(text, { lineCounter, intAsBigInt: true });
  const isHidden = text.split('\n').map((line) => patterns.some((pattern) => pattern.test(line)));
  const lineOf = ({ range }: Scalar) => lineCounter.linePos(range?.[0] ?? 0).line - 1;
  const isBlock = ({ type }: Scalar) => type === 'BLOCK_LITERAL' || type === 'BLOCK_FOLDED';
  const goes = (node: unknown) => isScalar(node) && !isBlock(node) && isHidden[lineOf(node)];
  visit(document, {
    Pair: (_, pair) => (goes(pair.value) ? visit.REMOVE : undefined),
    Scalar(place, node) {
      if (typeof place === 'number' && goes(node)) return visit.REMOVE;
      if (!isBlock(node)) return undefined;
      const lines = String(node.value).split('\n');
      node.value = lines.filter((line, index) => !line || !isHidden[lineOf(node) + 1 + index]).join('\n');
      return undefined;
    },
  });
  return document.toJS({ reviver: (_, item) => (typeof item === 'bigint' ? exactInteger(item) : item) });
}
