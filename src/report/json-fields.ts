// JSON inside a value, such as a dashboard in a ConfigMap, compared by field.
import { findValueChanges } from '../compare/changes.ts';
import type { Difference } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { isNestedDeeperThan, parseJson, stringifyJson } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import { formatPath } from '../manifest/field-path.ts';
import { LONG_LINE } from './value-diff.ts';

/** `undefined` unless both sides are JSON, one is long, and they differ in more than their spelling. */
export function changedFieldsOf({ from, to }: Pick<Difference, 'from' | 'to'>): Difference[] | undefined {
  if (typeof from !== 'string' || typeof to !== 'string' || Math.max(from.length, to.length) <= LONG_LINE)
    return undefined;
  const [before, after] = [from, to].map(documentIn);
  const changes = before && after ? findValueChanges({ root: before }, { root: after }) : [];
  const fields = changes.map(
    ({ path, change, from, to }): Difference => ({ path: formatPath(path.slice(1)) || '.', change, from, to }),
  );
  const anywhere = (field: Difference) => ({ ...field, path: field.path.replace(/\[\d+\]/g, '[*]') });
  const distinct = [...groupBy(fields, (field) => stringifyJson(anywhere(field))).values()].map(([first, ...more]) =>
    more.length > 0 ? { ...anywhere(first as Difference), note: `${more.length + 1} times` } : (first as Difference),
  );
  return distinct.length > 0 ? distinct : undefined;
}

function documentIn(text: string): Json | undefined {
  const document = /^\s*[[{]/.test(text) ? ifPossible(() => parseJson(text)) : undefined;
  return isNestedDeeperThan(LIMITS.nesting, document) ? undefined : document;
}
