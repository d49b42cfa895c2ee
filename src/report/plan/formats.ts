import { capitalized } from '../../core/text.ts';
import type { PlanResult } from '../../declared/model.ts';
import { ATTENTION_TITLE, isGrave } from '../attention.ts';
import { asData, type DataFormat } from '../data.ts';
import { type Line, line, nested, type ReportOptions } from '../lines.ts';
import { type Block, errorBlocks, fittedTo, partBlocks, RANK, tableBlocks } from '../markdown.ts';
import { contextsLine } from '../outline.ts';
import { linesOfParts } from '../parts.ts';
import { ruleNotes } from '../rules.ts';
import { markdownTable, markdownText } from '../table.ts';
import { renderLines, tableLines } from '../text.ts';
import {
  actionRows,
  type Chapter,
  chaptersOf,
  plainObjectLines,
  planSummary,
  rankOfRisk,
  riskRows,
  undeclaredRows,
  undeclaredTitle,
} from './outline.ts';

export async function renderPlan(
  plan: PlanResult,
  format: DataFormat | 'markdown',
  options: ReportOptions,
): Promise<string> {
  if (format === 'json' || format === 'yaml') return asData<'plan'>(plan, format);
  return (format === 'markdown' ? planAsMarkdown : planAsText)(plan, options);
}

const notesOf = ({ waiting = [], encrypted = [] }: PlanResult) => [...waiting, ...encrypted];

function planAsText(plan: PlanResult, options: ReportOptions): string {
  const risks = riskRows(plan);
  const width = risks.reduce((widest, { id }) => Math.max(widest, id.length), 0);
  const riskLines = risks.flatMap(({ id, text, remedy }) => [
    line(`${id.padEnd(width)}  ${text}`, isGrave(id) ? 'warning' : 'plain'),
    ...(remedy ? [line(`${' '.repeat(width)}  ${remedy}`, 'hint')] : []),
  ]);
  const titled = (title: string, lines: Line[]) => (lines.length > 0 ? [line(title, 'heading'), ...nested(lines)] : []);
  const undeclared = () =>
    options.summary
      ? [line(undeclaredTitle(plan), 'quiet')]
      : titled(`${undeclaredTitle(plan)}:`, tableLines(undeclaredRows(plan, options)));
  const paragraphs = [
    (plan.behind ?? []).map((text) => line(capitalized(text), 'warning')),
    [line(contextsLine(plan) ?? '', 'quiet'), ...tableLines(actionRows(plan, options))],
    (plan.errors ?? []).map((error) => line(`not checked: ${error}`, 'warning')),
    notesOf(plan).map((text) => line(`note: ${text}`, 'warning')),
    titled(`${ATTENTION_TITLE}:`, riskLines),
    ...(options.summary ? [] : chaptersOf(plan, options)).map(({ heading, details, parts }) =>
      titled(`${heading}  ${details}`.trim(), linesOfParts(parts)),
    ),
    plan.undeclared.length > 0 ? undeclared() : [],
    ruleNotes(plan).map((note) => line(note, 'hint')),
    plainObjectLines(plan, options).map((text) => line(text, 'plain')),
    [line(planSummary(plan), plan.result === 'same' ? 'added' : 'heading')],
  ];
  return paragraphs
    .filter(({ length }) => length > 0)
    .map((lines) => renderLines(lines, options.colour))
    .join('\n');
}

function planAsMarkdown(plan: PlanResult, options: ReportOptions): string {
  const risks = riskRows(plan).map(
    ({ id, text, remedy }): Block => ({
      text: `- **${id}** ${markdownText(text)}${remedy ? `<br>${markdownText(capitalized(remedy))}` : ''}\n`,
      rank: RANK.concern + rankOfRisk({ id }),
      what: 'risk',
    }),
  );
  const undeclared = options.summary
    ? `${undeclaredTitle(plan)}\n\n`
    : `<details><summary>${undeclaredTitle(plan)}</summary>\n\n${markdownTable(undeclaredRows(plan, options))}\n</details>\n\n`;
  const blocks: Block[] = [
    { text: `## ${markdownText(`${planSummary(plan)} — ${contextsLine(plan)}`)}\n\n`, rank: RANK.summary },
    ...(plan.behind ?? []).map((text) => ({ text: `**${markdownText(capitalized(text))}**\n\n`, rank: RANK.summary })),
    ...errorBlocks(plan),
    ...tableBlocks(actionRows(plan, options)),
    ...[...notesOf(plan), ...plainObjectLines(plan, options)].map((text) => ({
      text: `${markdownText(capitalized(text))}\n\n`,
      rank: RANK.note,
      what: 'note',
    })),
    ...(risks.length > 0
      ? [{ text: `**${ATTENTION_TITLE}**\n\n`, rank: RANK.concern }, ...risks, { text: '\n', rank: RANK.summary }]
      : []),
    ...(options.summary ? [] : chaptersOf(plan, options)).flatMap(chapterBlocks),
    ...(plan.undeclared.length > 0 ? [{ text: undeclared, rank: RANK.defaults, what: 'other section' }] : []),
  ];
  return fittedTo(blocks, options);
}

function chapterBlocks({ heading, details, parts, release }: Chapter): Block[] {
  // What many releases share says the most for its size.
  const blocks = partBlocks(parts, release).map((block) => (release ? block : { ...block, rank: RANK.note }));
  const rank = blocks.reduce((lowest, block) => Math.min(lowest, block.rank), RANK.defaults);
  return [{ text: `### ${markdownText(heading)}\n\n${markdownText(details)}\n\n`, rank }, ...blocks];
}
