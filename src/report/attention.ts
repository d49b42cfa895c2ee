// The risks of an upgrade as rows. Objects with the same message share one row.
import type { ReleaseResult, RiskResult, SummaryId } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';
import { displayName } from '../manifest/object.ts';
import type { Line } from './lines.ts';
import { line } from './lines.ts';

export interface AttentionRow {
  id: SummaryId;
  objects: string[];
  message: string;
  remedy?: string;
}

export const ATTENTION_TITLE = 'Deserves a look';

export function attentionRows({ upgrade, namespace }: ReleaseResult): AttentionRow[] {
  const groups = groupBy(upgrade?.attention ?? [], ({ id, message, remedy }) => [id, message, remedy].join('\n'));
  return [...groups.values()].map((group) => ({
    ...(group[0] as RiskResult<SummaryId>),
    objects: unique(group.flatMap(({ object }) => (object ? displayName(object, namespace) : []))),
  }));
}

export function attentionText({ objects, message }: AttentionRow): string {
  return objects.length > 1 ? `${message} (${objects.join(', ')})` : [...objects, message].join(': ');
}

export function attentionLines(release: ReleaseResult): Line[] {
  const rows = attentionRows(release);
  const width = Math.max(...rows.map(({ id }) => id.length));
  return rows.flatMap((row) => [
    line(`${row.id.padEnd(width)}  ${attentionText(row)}`, isGrave(row.id) ? 'warning' : 'plain'),
    ...(row.remedy ? [line(`${' '.repeat(width)}  ${row.remedy}`, 'hint')] : []),
  ]);
}

export const isGrave = (id: SummaryId) => id === 'failure' || id === 'data-loss';
