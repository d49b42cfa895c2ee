// A receipt for people to read.
import { groupBy } from '../core/collections.ts';
import { plural } from '../core/text.ts';
import type { ReportOptions } from './lines.ts';
import { type Line, line, nested, type Tone } from './lines.ts';
import { diffBlock } from './markdown.ts';
import { releaseLines } from './parts.ts';
import type { ComparisonView, LegView, ReceiptView } from './receipt-view.ts';
import { markdownTable, markdownText, textTable } from './table.ts';
import { renderLines } from './text.ts';

const TONES: Record<string, Tone> = { pass: 'added', watch: 'modified', blocked: 'removed', skipped: 'quiet' };
const tableLines = (rows: string[][]) => textTable(rows).trimEnd().split('\n');

export async function renderReceipt(view: ReceiptView, format: 'text' | 'markdown' | 'html', options: ReportOptions) {
  if (format === 'html') return (await import('./html/receipt.ts')).receiptAsHtml(view);
  return (format === 'text' ? asText : asMarkdown)(view, options);
}

function asText(view: ReceiptView, options: ReportOptions): string {
  const checks = tableLines(view.checks.map(({ name, result, detail }) => [result, name, detail]));
  const lines = [
    line(view.title, 'heading'),
    ...nested([
      ...tableLines(view.facts).map((text) => line(text)),
      ...detailLines(view, options),
      line('Checks:', 'heading'),
      ...nested(view.checks.map(({ result }, index) => line(checks[index] ?? '', TONES[result]))),
      ...view.notes.map((note) => line(`note: ${note}`, 'warning')),
    ]),
    ...view.faults.map((fault) => line(`not intact: ${fault}`, 'removed')),
    line(`${view.result}: ${view.reason}`, TONES[view.result]),
  ];
  return renderLines(lines, options.colour);
}

function asMarkdown(view: ReceiptView, options: ReportOptions): string {
  const details = detailLines(view, options);
  return [
    `## ${view.result}: ${markdownText(view.title)}\n`,
    ...view.faults.map((fault) => `> **Not intact:** ${markdownText(fault)}\n`),
    `${markdownText(view.reason)}\n`,
    markdownTable([
      ['Check', 'Result', 'Detail'],
      ...view.checks.map(({ name, result, detail }) => [name, result, detail]),
    ]),
    ...(details.length > 0 ? [diffBlock(details)] : []),
    ...view.notes.map((note) => `> ${markdownText(note)}\n`),
    markdownTable([['Run', ''], ...view.facts]),
  ].join('\n');
}

function detailLines({ comparisons, legs }: ReceiptView, options: ReportOptions): Line[] {
  return [...legs.flatMap(legLines), ...comparisons.flatMap((comparison) => comparisonLines(comparison, options))];
}

function legLines({ name, summary, objects }: LegView): Line[] {
  const unready = objects.filter(({ state }) => state !== 'ready');
  const body = unready.flatMap((object) => [
    line(`${object.name}: ${object.message}`, 'warning'),
    ...nested([...object.events, ...object.logs].map((text) => line(text))),
  ]);
  return [line(`Leg ${name}`, 'heading', summary), ...nested(body)];
}

function comparisonLines(comparison: ComparisonView, options: ReportOptions): Line[] {
  const { name, sides, normalizations } = comparison;
  const counts = [...groupBy(normalizations, ({ rule }) => rule)].map(
    ([rule, entries]) => `${rule} (${plural(entries.flatMap(({ paths }) => paths).length, 'field')})`,
  );
  const normalized = options.showExpected
    ? normalizations.map(({ rule, object, paths }) => `${rule} in ${object}: ${paths.join(', ')}`)
    : counts.length > 0
      ? [counts.join(', ')]
      : [];
  const body = [...releaseLines(comparison, options), ...normalized.map((text) => line(`normalized: ${text}`))];
  return body.length > 0
    ? [line(`Comparison ${name}`, 'heading', `${sides?.from} -> ${sides?.to}`), ...nested(body)]
    : [];
}
