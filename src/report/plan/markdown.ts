import { capitalized } from '../../core/text.ts';
import type { PlanResult } from '../../declared/model.ts';
import { ATTENTION_TITLE } from '../attention.ts';
import type { ReportOptions } from '../lines.ts';
import { type Block, errorBlocks, fittedTo, partBlocks, RANK, tableBlocks } from '../markdown.ts';
import { contextsLine } from '../outline.ts';
import { markdownTable, markdownText } from '../table.ts';
import {
  actionRows,
  type Chapter,
  chaptersOf,
  planSummary,
  rankOfRisk,
  riskRows,
  undeclaredRows,
  undeclaredTitle,
} from './outline.ts';

export function planAsMarkdown(plan: PlanResult, options: ReportOptions): string {
  const risks = riskRows(plan).map(
    ({ id, text, remedy }): Block => ({
      text: `- **${id}** ${markdownText(text)}${remedy ? `<br>${markdownText(capitalized(remedy))}` : ''}\n`,
      rank: RANK.concern + rankOfRisk({ id }),
      what: 'risk',
    }),
  );
  const undeclared = options.summary
    ? `${undeclaredTitle(plan)}\n\n`
    : `<details><summary>${undeclaredTitle(plan)}</summary>\n\n${markdownTable(undeclaredRows(plan))}\n</details>\n\n`;
  const blocks: Block[] = [
    { text: `## ${markdownText(`${planSummary(plan)} — ${contextsLine(plan)}`)}\n\n`, rank: RANK.summary },
    ...errorBlocks(plan),
    ...tableBlocks(actionRows(plan, options)),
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
