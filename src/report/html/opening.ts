// What a page opens with: the summary of an upgrade, and an index of what differs.
import type { ReleaseResult } from '../../compare/result.ts';
import { capitalized } from '../../core/text.ts';
import { displayName } from '../../manifest/object.ts';
import { ATTENTION_TITLE, attentionRows, isGrave } from '../attention.ts';
import { headingOf, sectionsOf } from '../outline.ts';
import { anchorOf } from './cards.ts';
import type { Content } from './markup.ts';
import { badge, html, table } from './markup.ts';

export function attentionTable(release: ReleaseResult): Content {
  const rows = attentionRows(release).map(({ id, objects, message, remedy }) => [
    badge(isGrave(id) ? 'failed' : 'watch', id),
    objects.map((name) => html`<div>${name}</div>`),
    html`${message}${remedy && html`<br><small>${capitalized(remedy)}</small>`}`,
  ]);
  return (
    rows.length > 0 &&
    html`<h2>${ATTENTION_TITLE}</h2><div class="attention">${table([['', 'Objects', 'What happens'], ...rows])}</div>`
  );
}

export function objectIndex(releases: ReleaseResult[]): Content {
  const groups = releases.flatMap((release) =>
    sectionsOf(release).flatMap((section) => {
      const links = section.objects
        .filter(({ status }) => status !== 'same')
        .map(
          (object) =>
            html`<a href="#${anchorOf(release, section, object)}">${displayName(object, release.namespace)}</a> `,
        );
      const heading =
        [releases.length > 1 && headingOf(release).name, section.title].filter(Boolean).join(': ') || 'Differences';
      return links.length > 0 ? html`<dt>${heading}</dt><dd>${links}</dd>` : [];
    }),
  );
  return (
    groups.length > 0 &&
    html`<details class="card index" open><summary class="title">Index</summary><dl>${groups}</dl></details>`
  );
}
