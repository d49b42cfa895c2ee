// Markdown for a pull request. Comments there have a size limit, so the least important blocks are left out to fit.

import type { DiffResult, ReleaseResult } from '../compare/result.ts';
import { SUMMARY_IDS } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';
import { capitalized, plural, printable, someOf } from '../core/text.ts';
import { isCrd } from '../manifest/kinds.ts';
import { identityOfRef } from '../manifest/object.ts';
import { ATTENTION_TITLE, attentionRows, attentionText } from './attention.ts';
import { driftByContextRows } from './fleet.ts';
import type { Line, ReportOptions } from './lines.ts';
import { escapeMarkup } from './markup.ts';
import { contextsLine, headingOf } from './outline.ts';
import { overviewRows, summaryRows } from './overview.ts';
import { type Part, partsOf } from './parts.ts';
import { ruleNotes } from './rules.ts';
import { summaryOf } from './summary-line.ts';
import { markdownTable, markdownText } from './table.ts';

const PLURALS: Record<string, string> = { 'item of the summary': 'items of the summary' };

const DEFAULT_MAX_BYTES = 60_000;

export interface Block {
  text: string;
  /** Blocks with the highest rank are left out first. */
  rank: number;
  /** The block's name in the "Left out" note. A heading has none, and is left out only with all that is under it. */
  what?: string;
}

export const RANK = { summary: 0, concern: 1, table: 20, note: 21, crd: 25, object: 30, fold: 50, defaults: 60 };

export function diffAsMarkdown(result: DiffResult, options: ReportOptions): string {
  const { releases, errors = [] } = result;
  const context = contextsLine(result);
  const blocks: Block[] = [
    {
      text: `## ${markdownText([summaryOf(releases, errors), ...subjectOf(result)].join(' - '))}\n\n`,
      rank: RANK.summary,
    },
    ...(context ? [{ text: `${markdownText(context)}\n\n`, rank: RANK.summary }] : []),
    ...errorBlocks(result),
    ...tableBlocks(options.summary ? summaryRows(result) : openingRows(result)),
    ...ruleNotes(result).map((note) => ({
      text: `> ${markdownText(capitalized(note))}\n\n`,
      rank: RANK.fold,
      what: 'note',
    })),
    ...(options.summary ? [] : releases).flatMap((release) => releaseBlocks(release, options, releases.length > 1)),
    ...tableBlocks(driftByContextRows(result)),
  ];
  return fittedTo(blocks, options);
}

export function fittedTo(blocks: Block[], options: ReportOptions): string {
  return fitted(blocks, (options.maxBytes ?? (options.full ? 0 : DEFAULT_MAX_BYTES)) || Number.POSITIVE_INFINITY);
}

/** Several comments may stand under one pull request, so each heading says what it is about. */
function subjectOf({ releases, contexts = [] }: DiffResult): string[] {
  const names = unique(releases.map((release) => headingOf({ ...release, context: undefined }).name));
  const clusters = someOf(contexts.map(({ name }) => name));
  return clusters ? [`${someOf(names)} in ${clusters}`.trim()] : [];
}

export function errorBlocks({ errors = [] }: DiffResult): Block[] {
  return errors.map((error) => ({
    text: `> Not checked: ${markdownText(error)}\n\n`,
    rank: RANK.concern,
    what: 'error',
  }));
}

function openingRows({ releases, contexts = [] }: DiffResult): string[][] {
  const overview = overviewRows(releases);
  if (overview.length > 0 || releases.length < 2 || contexts.length > 1) return overview;
  const rows = releases
    .filter(({ result }) => result !== 'same')
    .map((release) => [release.name, release.namespace, release.result, summaryOf([release])]);
  return rows.length > 0 ? [['Release', 'Namespace', 'Result', 'Summary'], ...rows] : [];
}

export function tableBlocks([header, ...rows]: string[][]): Block[] {
  if (!header) return [];
  const [names = '', rule = '', ...body] = markdownTable([header, ...rows]).split(/(?<=\n)/);
  return [
    { text: names + rule, rank: RANK.table },
    ...body.map((text) => ({ text, rank: RANK.table, what: 'row' })),
    { text: '\n', rank: RANK.summary },
  ];
}

function releaseBlocks(release: ReleaseResult, options: ReportOptions, isOneOfMany: boolean): Block[] {
  const concerns = attentionRows(release).map((row): Block => {
    const remedy = row.remedy ? `<br>${markdownText(capitalized(row.remedy))}` : '';
    return {
      text: `- **${row.id}** ${markdownText(attentionText(row))}${remedy}\n`,
      rank: RANK.concern + SUMMARY_IDS.indexOf(row.id),
      what: 'item of the summary',
    };
  });
  const parts = partBlocks(partsOf(release, options), release);
  if (isOneOfMany && concerns.length + parts.length === 0) return [];
  const { name, details } = headingOf(release);
  const ranks = [...concerns, ...parts].map(({ rank }) => rank);
  const rank = isOneOfMany ? Math.min(...ranks) : RANK.summary;
  const summary =
    concerns.length > 0
      ? [{ text: `**${ATTENTION_TITLE}**\n\n`, rank: RANK.concern }, ...concerns, { text: '\n', rank: RANK.summary }]
      : [];
  return [{ text: `### ${markdownText(name)}\n\n${markdownText(details)}\n\n`, rank }, ...summary, ...parts];
}

/** An object with a risk of `release` stays longer than the others. */
export function partBlocks(parts: Part[], release?: ReleaseResult): Block[] {
  const worst = new Map(
    (release?.upgrade?.attention ?? [])
      .toReversed()
      .map(({ id, object }) => [object && identityOfRef(object), SUMMARY_IDS.indexOf(id)]),
  );
  return parts.map(({ title, name, object, lists, lines }): Block => {
    if (!name) return { text: `${diffBlock(lines)}\n`, rank: RANK.note, what: 'note' };
    const summary = escapeMarkup(title ? `${title}: ${name}` : name)
      .replaceAll('@', '&#64;')
      .replaceAll('\n', ' ');
    const rank = object
      ? isCrd(object)
        ? RANK.crd
        : RANK.object + (worst.get(identityOfRef(object)) ?? SUMMARY_IDS.length)
      : lists === 'defaults'
        ? RANK.defaults
        : lists === 'values'
          ? RANK.note
          : RANK.fold;
    return {
      text: `<details><summary>${summary}</summary>\n\n${diffBlock(lines)}\n</details>\n\n`,
      rank,
      what: object ? 'object' : 'other section',
    };
  });
}

const ROOM_FOR_THE_NOTE = 240;

function fitted(blocks: Block[], maxBytes: number): string {
  const whole = blocks.map(({ text }) => text).join('');
  if (Buffer.byteLength(whole) <= maxBytes) return `${whole.trimEnd()}\n`;
  const kept = new Set<Block>();
  let room = maxBytes - ROOM_FOR_THE_NOTE;
  for (const block of blocks.toSorted((a, b) => a.rank - b.rank)) {
    const size = Buffer.byteLength(block.text);
    // Skip a large block and try smaller ones. Stop at a heading or summary that does not fit, so that nothing shows
    // without it.
    if (size > room && (!block.what || block.rank < RANK.note)) break;
    if (size > room) continue;
    kept.add(block);
    room -= size;
  }
  const left = groupBy(
    blocks.filter((block) => !kept.has(block) && block.what),
    ({ what = '' }) => what,
  );
  const counts = [...left].map(([what, { length }]) => plural(length, what, PLURALS[what]));
  const note = `\n_Left out to fit ${maxBytes} bytes: ${counts.join(', ')}. \`--max-bytes 0\` shows all._\n`;
  return blocks.flatMap((block) => (kept.has(block) ? block.text : [])).join('') + note;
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
