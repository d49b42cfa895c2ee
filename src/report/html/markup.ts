import { escapeMarkup } from '../markup.ts';

/** HTML that is safe to emit. Only the `html` tag and the page's own constants make one. */
export class Markup {
  readonly source: string;

  constructor(source: string) {
    this.source = source;
  }
}

export type Content = Markup | string | number | false | undefined | Content[];

function sourceOf(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (Array.isArray(content)) return content.map(sourceOf).join('');
  return content === false || content === undefined ? '' : escapeMarkup(String(content));
}

/**
 * A template tag that escapes every interpolated value except `Markup`, so that a name or log line cannot inject HTML.
 */
export function html(literals: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(
    literals.map((literal, index) => literal.replace(/\n\s*/g, '\n') + sourceOf(contents[index])).join(''),
  );
}

const MOODS: Record<string, string> = {
  pass: 'good',
  same: 'good',
  ready: 'good',
  watch: 'warn',
  waiting: 'warn',
  incomplete: 'warn',
  unchecked: 'warn',
  expected: 'calm',
  skipped: 'calm',
};

/** The class that colours a status or a verdict. */
export function moodOf(status: string): string {
  return Object.hasOwn(MOODS, status) ? String(MOODS[status]) : 'bad';
}

export function badge(status: string, label = status): Markup {
  return html`<span class="badge ${moodOf(status)}">${label}</span>`;
}

export function table([header = [], ...rows]: Content[][]): Markup {
  const body = rows.map((row) => html`<tr>${row.map((cell) => html`<td>${cell}</td>`)}</tr>`);
  return html`<table class="list"><thead><tr>${header.map((cell) => html`<th>${cell}</th>`)}</tr></thead><tbody>${body}</tbody></table>`;
}
