import type { DiffResult } from '../compare/result.ts';
import { printable } from '../core/text.ts';
import type { Line } from './lines.ts';
import { headingOf, type ReportOptions, releaseLines, summaryOf } from './outline.ts';
import { overviewRows } from './overview.ts';
import { markdownTable, markdownText } from './table.ts';

export function diffAsMarkdown({ releases, errors = [] }: DiffResult, options: ReportOptions): string {
  const blocks = [`## ${markdownText(summaryOf(releases, errors))}\n`];
  for (const error of errors) blocks.push(`> Not checked: ${markdownText(error)}\n`);
  const notable = releases.filter(({ result }) => result !== 'same');
  const overview = overviewRows(releases);
  if (overview.length > 0) blocks.push(markdownTable(overview.with(0, (overview[0] ?? []).map(markdownText))));
  else if (releases.length > 1 && notable.length > 0) {
    const rows = notable.map((release) => [release.name, release.namespace, release.result, summaryOf([release])]);
    blocks.push(markdownTable([['Release', 'Namespace', 'Result', 'Summary'], ...rows]));
  }
  for (const release of releases) {
    const lines = releaseLines(release, options);
    if (lines.length === 0 && releases.length > 1) continue;
    const { name, details } = headingOf(release);
    blocks.push(`### ${markdownText(name)}\n`, `${markdownText(details)}\n`);
    if (lines.length > 0) blocks.push(diffBlock(lines));
  }
  return blocks.join('\n');
}

/** A `diff` block colours a line by its first character, so the sign moves there. */
export function diffBlock(lines: Line[]): string {
  const rendered = lines.map(({ depth, tone, text, aside }) => {
    const signed = tone === 'added' || tone === 'removed' || tone === 'modified';
    const sign = signed ? text.charAt(0).replace('~', '!') : ' ';
    const body = signed || tone === 'quiet' ? text.slice(2) : text;
    return `${sign} ${'  '.repeat(depth)}${body}${aside ? `    # ${aside}` : ''}`;
  });
  const content = printable(rendered.join('\n'));
  const longestRun = (content.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const fence = '`'.repeat(longestRun + 1);
  return `${fence}diff\n${content}\n${fence}\n`;
}
