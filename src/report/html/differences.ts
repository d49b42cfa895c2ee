// Differences with the two sides next to each other.
import type { Difference, Expected } from '../../compare/result.ts';
import { type Json, stringifyJson } from '../../core/json.ts';
import { remarksOn } from '../difference-lines.ts';
import { changedFieldsOf } from '../json-fields.ts';
import { valueDiff, valueLines } from '../value-diff.ts';
import { type Content, html, type Markup } from './markup.ts';

export interface SideNames {
  from: string;
  to: string;
}

export function sideBySide(differences: (Difference | Expected)[], { from, to }: SideNames, full = false): Markup {
  const bodies = (full ? differences : differences.flatMap(splitByField)).map(
    (difference) => html`<tbody>
      <tr><th colspan="2"><code>${difference.path}</code><small>${remarksOn(difference)}</small></th></tr>
      ${rowsOf(difference, full).map((cells) => html`<tr>${cells}</tr>`)}
    </tbody>`,
  );
  return html`<table class="sides"><thead><tr><th>${from}</th><th>${to}</th></tr></thead>${bodies}</table>`;
}

function splitByField(difference: Difference | Expected): (Difference | Expected)[] {
  const fields = changedFieldsOf(difference);
  return (
    fields?.map((field) => ({ ...difference, ...field, path: `${difference.path}: ${field.path}` })) ?? [difference]
  );
}

const cell = (tone: string, text: string) => html`<td class="${tone}">${text}</td>`;
const wholeText = (value: Json | undefined) => (value === '' ? stringifyJson(value) : valueLines(value).join('\n'));

function rowsOf({ change, from, to }: Difference | Expected, full: boolean): Content[][] {
  if (from === undefined && to === undefined) return [];
  if (change === 'added') return [[cell('absent', 'not set'), cell('added', wholeText(to))]];
  if (change === 'removed') return [[cell('removed', wholeText(from)), cell('absent', 'not set')]];
  const [left, right]: [Markup[], Markup[]] = [[], []];
  const level = () => {
    while (left.length !== right.length) (left.length < right.length ? left : right).push(cell('', ''));
  };
  for (const { tone, text } of valueDiff(from, to, full)) {
    // Drop the leading + or -, since the column shows the side.
    const shown = cell(tone, text.slice(2));
    if (tone === 'quiet') level();
    if (tone !== 'added') left.push(shown);
    if (tone !== 'removed') right.push(shown);
  }
  level();
  return left.map((first, index) => [first, right[index]]);
}
