// The values inside a text that a chart may take apart: YAML, JSON, or lines of KEY=VALUE.
import { ifPossible } from '../core/errors.ts';
import { isObject, type Json } from '../core/json.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';

const ASSIGNMENT = /^[ \t]*(?:export +)?[A-Za-z_][\w.-]*[ \t]*=(?!=*$)(.*)$/gm;
const TEMPLATE_ACTION = /\{\{[^{}]*\}\}/g;

export function valuesInside(text: string): string[] {
  const assigned = [...text.matchAll(ASSIGNMENT)].map(([, value = '']) =>
    value.trim().replace(/^(["'])(.*)\1(\s+#.*)?$/, '$2'),
  );
  if (!/[:[]|- /.test(text)) return assigned;
  // A text for `tpl` may be YAML only without its actions.
  const documents =
    ifPossible(() => parseDocuments(text)) ?? ifPossible(() => parseDocuments(text.replace(TEMPLATE_ACTION, ''))) ?? [];
  return [...assigned, ...documents.flatMap(({ value }) => (typeof value === 'object' ? scalarsIn(value) : []))];
}

function scalarsIn(value: Json | undefined): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => scalarsIn(isVariable(item) ? withoutName(item) : item));
  if (isObject(value)) return Object.values(value).flatMap(scalarsIn);
  return value === null || value === undefined ? [] : [String(value)];
}

/** An entry of `env`, whose name is a key in all but form. */
const isVariable = (item: Json) =>
  isObject(item) && Object.keys(item).every((key) => ['name', 'value', 'valueFrom'].includes(key));

const withoutName = (item: Json) => (isObject(item) ? { ...item, name: null } : item);
