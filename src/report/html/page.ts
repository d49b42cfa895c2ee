// One self-contained page. Its Content-Security-Policy lets it load nothing, and run only its own filter script.
import { createHash } from 'node:crypto';
import { VERSION } from '../../core/version.ts';
import { type Content, html, Markup, moodOf } from './markup.ts';
import { STYLE } from './style.ts';

const FILTER_SCRIPT = `
const nav = document.querySelector('nav');
const objects = [...document.querySelectorAll('[data-status]')];
function filter() {
  const chosen = [...nav.querySelectorAll('select')].filter((select) => select.value);
  for (const object of objects) object.hidden = chosen.some(({ name, value }) => object.dataset[name] !== value);
  for (const section of document.querySelectorAll('section[data-release]')) {
    const isNamed = chosen.length === 1 && chosen[0].name === 'release' && chosen[0].value === section.dataset.release;
    section.hidden = chosen.length > 0 && !isNamed && !section.querySelector('[data-status]:not([hidden])');
  }
  nav.querySelector('output').value = objects.filter(({ hidden }) => !hidden).length + ' of ' + objects.length + ' shown';
}
if (nav) {
  nav.hidden = false;
  nav.addEventListener('change', filter);
  filter();
}
`;

export interface Headline {
  title: string;
  verdict: string;
  lines: string[];
}

export function page({ title, verdict, lines }: Headline, body: Content): string {
  const allowed = (source: string) => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;
  const policy = `default-src 'none'; style-src ${allowed(STYLE)}; script-src ${allowed(FILTER_SCRIPT)}`;
  return html`<!doctype html>
    <html lang="en">
    <head>
      <meta charset="utf-8">
      <meta http-equiv="Content-Security-Policy" content="${policy}">
      <meta name="viewport" content="width=device-width, initial-scale=1">
      <title>${verdict}: ${title}</title>
      <style>${new Markup(STYLE)}</style>
    </head>
    <body>
      <header class="${moodOf(verdict)}"><h1>${verdict}</h1>${lines.map((line) => html`<p>${line}</p>`)}</header>
      <main>${body}</main>
      <footer class="faint">Written by tillerless ${VERSION}</footer>
      <script>${new Markup(FILTER_SCRIPT)}</script>
    </body>
    </html>
  `.source;
}

export function notes(mood: 'calm' | 'warn' | 'bad', texts: string[]): Content {
  return texts.map((text) => html`<p class="note ${mood}">${text}</p>`);
}
