import picocolors from 'picocolors';
import type { DiffResult } from '../compare/result.ts';
import { printable } from '../core/text.ts';
import { driftByContextRows } from './fleet.ts';
import type { ReportOptions } from './lines.ts';
import { type Line, line, nested, type Tone } from './lines.ts';
import { contextsLine, headingOf } from './outline.ts';
import { overviewRows, summaryRows } from './overview.ts';
import { releaseLines } from './parts.ts';
import { ruleNotes } from './rules.ts';
import { summaryOf } from './summary-line.ts';
import { textTable } from './table.ts';

/** Makes each line printable before it is coloured, so that the only escape sequences are ours. */
export function renderLines(lines: Line[], colour = false): string {
  const { bold, green, red, yellow, dim, magenta } = picocolors.createColors(colour);
  const paint: Record<Tone, (text: string) => string> = {
    heading: bold,
    added: green,
    removed: red,
    modified: yellow,
    plain: String,
    quiet: dim,
    hint: dim,
    warning: magenta,
  };
  const rendered = lines.map(({ depth, tone, text, aside }) => {
    const margin = '  '.repeat(depth);
    const body = printable(text).replaceAll('\n', `\n${margin}  `);
    return `${margin}${text && paint[tone](body)}${aside ? `    ${dim(printable(aside))}` : ''}\n`;
  });
  return rendered.join('');
}

export function diffAsText(diff: DiffResult, options: ReportOptions): string {
  const { releases, errors = [], result } = diff;
  const details = (options.summary ? [] : releases).flatMap((release): Line[] => {
    const body = releaseLines(release, options);
    // Among many releases, those with nothing to say are only counted.
    if (body.length === 0 && releases.length > 1) return [];
    const heading = headingOf(release);
    return [line(`${heading.name}  ${heading.details}`, 'heading'), ...nested(body)];
  });
  const context = contextsLine(diff);
  const lines = [
    ...(context ? [line(context, 'quiet')] : []),
    ...details,
    ...tableLines(options.summary ? summaryRows(diff) : []),
  ];
  for (const error of errors) lines.push(line(`not checked: ${error}`, 'warning'));
  for (const note of ruleNotes(diff)) lines.push(line(note, 'hint'));
  const overview = tableLines(options.summary ? [] : overviewRows(releases));
  const byContext = tableLines(driftByContextRows(diff));
  const summary = line(summaryOf(releases, errors), result === 'same' ? 'added' : 'heading');
  const gap = line('');
  return renderLines(
    [
      ...lines,
      ...(overview.length > 0 ? [gap, ...overview, gap] : []),
      summary,
      ...(byContext.length > 0 ? [gap, ...byContext] : []),
    ],
    options.colour,
  );
}

export function tableLines(rows: string[][]): Line[] {
  return rows.length > 0
    ? textTable(rows)
        .trimEnd()
        .split('\n')
        .map((text) => line(text))
    : [];
}
