// What a new or deleted object holds, and what a CRD gains and loses.
import type { ObjectResult } from '../compare/result.ts';
import type { JsonObject } from '../core/json.ts';
import { dig, listAt, mapStrings, objectAt, own } from '../core/json.ts';
import * as onDemand from '../core/on-demand.cjs';
import { plural, someOf } from '../core/text.ts';
import type { Line, Tone } from './lines.ts';
import { line } from './lines.ts';
import { cutShort } from './value-diff.ts';

const MOST_LINES_OF_A_TEXT = 12;
const MOST_FIELDS_NAMED = 8;

export function contentLines({ kind, content, status }: ObjectResult, full = false): Line[] {
  if (!content) return [];
  const [tone, sign] = status === 'missing' ? (['removed', '-'] as const) : (['added', '+'] as const);
  const shown = full ? content : abridged(kind, content);
  const text =
    Object.keys(shown).length > 0
      ? onDemand.yaml().stringify(shown, { lineWidth: 0, aliasDuplicateObjects: false, indentSeq: false })
      : '';
  return text
    .split('\n')
    .slice(0, -1)
    .map((written) => line(`${sign} ${written}`, tone));
}

/** The content without routine labels, the ends of long texts, and a CRD's schema. */
function abridged(kind: string, { metadata, ...fields }: JsonObject): JsonObject {
  const isRoutine = (key: string) =>
    /^(app\.kubernetes\.io\/|helm\.sh\/chart$|(app|chart|release|heritage)$)/.test(key);
  const labels = Object.fromEntries(Object.entries(objectAt(metadata, 'labels')).filter(([key]) => !isRoutine(key)));
  const notable = Object.entries({ ...objectAt(metadata), labels }).filter(
    ([, value]) => Object.keys(value ?? {}).length > 0,
  );
  if (kind === 'CustomResourceDefinition') {
    const versions = listAt(fields.spec, 'versions').map((version) => {
      const names = Object.keys(objectAt(version, 'schema', 'openAPIV3Schema', 'properties', 'spec', 'properties'));
      return `${own(version, 'name')}${names.length > 0 ? ` with ${someOf(names, MOST_FIELDS_NAMED)}` : ''}`;
    });
    return { kind: dig(fields.spec, 'names', 'kind'), scope: own(fields.spec, 'scope'), versions };
  }
  return mapStrings({ ...(notable.length > 0 && { metadata: Object.fromEntries(notable) }), ...fields }, (text) => {
    const lines = text.split('\n').map(cutShort);
    const left = lines.length - MOST_LINES_OF_A_TEXT;
    return left > 2
      ? [...lines.slice(0, MOST_LINES_OF_A_TEXT), `... ${left} more lines; --full shows them`].join('\n')
      : lines.join('\n');
  });
}

export function schemaLines({ schema }: ObjectResult): Line[] {
  if (!schema) return [];
  const { versions, fields, descriptions } = schema;
  const said = (sign: string, tone: Tone, what: string, names: string[]) =>
    names.length > 0
      ? [
          line(
            `${sign} ${plural(names.length, what)}: ${someOf(
              names.toSorted((a, b) => a.length - b.length),
              MOST_FIELDS_NAMED,
            )}`,
            tone,
          ),
        ]
      : [];
  return [
    ...said('- loses', 'removed', 'version', versions.removed),
    ...said('+ gains', 'added', 'version', versions.added),
    ...said('- loses', 'removed', 'field', fields.removed),
    ...said('+ gains', 'added', 'field', fields.added),
    ...said('~ changes', 'modified', 'field', fields.changed),
    ...(descriptions > 0 ? [line(`~ changes ${plural(descriptions, 'description')}`, 'modified')] : []),
  ];
}
