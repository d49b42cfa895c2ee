import type { PlanResult } from '../../declared/model.ts';
import { ATTENTION_TITLE, isGrave } from '../attention.ts';
import { type Line, line, nested, type ReportOptions } from '../lines.ts';
import { contextsLine } from '../outline.ts';
import { linesOfParts } from '../parts.ts';
import { ruleNotes } from '../rules.ts';
import { renderLines, tableLines } from '../text.ts';
import { actionRows, chaptersOf, planSummary, riskRows, undeclaredRows, undeclaredTitle } from './outline.ts';

export function planAsText(plan: PlanResult, options: ReportOptions): string {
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
      : titled(`${undeclaredTitle(plan)}:`, tableLines(undeclaredRows(plan)));
  const paragraphs = [
    [line(contextsLine(plan) ?? '', 'quiet'), ...tableLines(actionRows(plan, options))],
    (plan.errors ?? []).map((error) => line(`not checked: ${error}`, 'warning')),
    titled(`${ATTENTION_TITLE}:`, riskLines),
    ...(options.summary ? [] : chaptersOf(plan, options)).map(({ heading, details, parts }) =>
      titled(`${heading}  ${details}`.trim(), linesOfParts(parts)),
    ),
    plan.undeclared.length > 0 ? undeclared() : [],
    ruleNotes(plan).map((note) => line(note, 'hint')),
    [line(planSummary(plan), plan.result === 'same' ? 'added' : 'heading')],
  ];
  return paragraphs
    .filter(({ length }) => length > 0)
    .map((lines) => renderLines(lines, options.colour))
    .join('\n');
}
