import { plural } from '../../core/text.ts';
import type { ComparisonView, LegView, ReceiptView } from '../receipt-view.ts';
import { notableFirst } from './cards.ts';
import { filters, releaseSection } from './comparison.ts';
import { badge, type Content, html, type Markup, table } from './markup.ts';
import { notes, page } from './page.ts';

export function receiptAsHtml(view: ReceiptView): string {
  const { title, result, reason, faults, comparisons, legs } = view;
  // An altered receipt must not open with a green "pass".
  const headline =
    faults.length > 0
      ? { verdict: 'not intact', lines: [`It claims ${result}: ${reason}`, title] }
      : { verdict: result, lines: [reason, title] };
  const checks = view.checks.map((check) => [badge(check.result), check.name, check.detail]);
  return page({ title, ...headline }, [
    notes('bad', faults),
    html`<div class="checks">${table([['Result', 'Check', 'Detail'], ...checks])}</div>`,
    notes('calm', view.notes),
    html`<div class="legs">${legs.map(legColumn)}</div>`,
    comparisons.length > 0 && filters(comparisons, 'Comparison'),
    notableFirst(comparisons, ({ result }) => result === 'same').map((comparison) =>
      releaseSection(comparison, normalizations(comparison)),
    ),
    html`<h2>The run</h2><dl class="card facts">${view.facts.map(([label, value]) => html`<dt>${label}</dt><dd>${value}</dd>`)}</dl>`,
  ]);
}

function legColumn({ name, summary, objects }: LegView): Markup {
  const cards = objects.map((object) => {
    const title = html`${badge(object.state)}<code>${object.name}</code><small>${object.message}</small>`;
    const events =
      object.events.length > 0 &&
      html`<details class="events"><summary class="faint">Events</summary><pre>${object.events.join('\n')}</pre></details>`;
    const logs = object.logs.length > 0 && html`<pre>${object.logs.join('\n')}</pre>`;
    return html`<div class="card"><div class="title">${title}</div>${logs}${events}</div>`;
  });
  return html`<section><h2>The ${name} leg</h2><p class="faint">${summary}</p>${cards}</section>`;
}

function normalizations({ normalizations: entries }: ComparisonView): Content {
  if (entries.length === 0) return undefined;
  const rows = entries.map(({ rule, object, paths }) => [rule, object, html`<code>${paths.join('\n')}</code>`]);
  const count = entries.flatMap(({ paths }) => paths).length;
  return html`<details><summary class="faint">${plural(count, 'field')} normalized</summary>${table([['Rule', 'Object', 'Fields'], ...rows])}</details>`;
}
