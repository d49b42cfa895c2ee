import { createHash } from 'node:crypto';
import type { HookResult, ObjectResult, ReleaseResult } from '../../compare/result.ts';
import { indexBy, unique } from '../../core/collections.ts';
import type { ObjectRef } from '../../manifest/object.ts';
import { displayName, identityOfRef } from '../../manifest/object.ts';
import { contentLines, schemaLines } from '../content.ts';
import type { ReportOptions } from '../lines.ts';
import { ruleLines } from '../object-lines.ts';
import type { Section } from '../outline.ts';
import { headingOf } from '../outline.ts';
import { condensed, holdersOf } from '../parts.ts';
import { renderLines } from '../text.ts';
import { sideBySide } from './differences.ts';
import type { Content, Markup } from './markup.ts';
import { badge, html } from './markup.ts';
export function notableFirst<T>(items: T[], isDull: (item: T) => boolean): T[] {
  return items.toSorted((a, b) => Number(isDull(a)) - Number(isDull(b)));
}

/** Unique in a page, and safe in a URL. */
export function anchorOf(release: ReleaseResult, { title = '' }: Section, object: ObjectRef): string {
  return createHash('sha256')
    .update([headingOf(release).name, title, identityOfRef(object)].join('\n'))
    .digest('hex')
    .slice(0, 12);
}

export function sectionCards(section: Section, release: ReleaseResult, options: ReportOptions): Content {
  const { folds, rest } = condensed(section, options);
  const condensedOf = indexBy(rest, identityOfRef);
  // Each object keeps its card, so that the filters and the index find it.
  const objects = section.objects.map(
    (object) => condensedOf.get(identityOfRef(object)) ?? { ...object, differences: [], note: 'only in what repeats' },
  );
  const repeated = folds.map(
    (fold) =>
      html`<details class="card" open><summary class="title">${holdersOf(fold, release.namespace)}</summary>${sideBySide([fold.difference], section.sides, options.full)}</details>`,
  );
  const cards = notableFirst(
    objects,
    ({ status, differences }) => status === 'same' || (status === 'changed' && differences.length === 0),
  ).map((object) => objectCard(object, release, section, options));
  return [
    repeated.filter((_, index) => !folds[index]?.isRoutine),
    cards,
    repeated.filter((_, index) => folds[index]?.isRoutine),
  ];
}

function objectCard(object: ObjectResult, release: ReleaseResult, section: Section, { full }: ReportOptions): Markup {
  const { wording, sides } = section;
  const { kind, status, differences, expected, note } = object;
  const whole = expected.find(({ path }) => path === '');
  const state = whole?.note ?? status;
  const label = object.terminating ? 'terminating' : (state === 'missing' || state === 'extra') && wording[state];
  const fields = [...differences, ...expected.filter((entry) => entry !== whole)];
  const reasons = unique(expected.map(({ reason }) => reason));
  const remarks = [label !== status && label, (object as HookResult).events?.join(', '), note].filter(Boolean);
  const title = html`${badge(status)}<code>${displayName(object, release.namespace)}</code>
    ${reasons.length > 0 && badge('expected', `expected: ${reasons.join(', ')}`)} <small>${remarks.join('; ')}</small>`;
  const data = html`class="card" id="${anchorOf(release, section, object)}" data-release="${headingOf(release).name}" data-kind="${kind}" data-status="${status}"`;
  const text = renderLines([...(full ? [] : schemaLines(object)), ...contentLines(object, full), ...ruleLines(object)]);
  if (fields.length === 0 && !text) return html`<div ${data}><div class="title">${title}</div></div>`;
  return html`<details ${data} ${status !== 'same' && 'open'}><summary class="title">${title}</summary>${fields.length > 0 && sideBySide(fields, sides, full)}${text && html`<pre>${text}</pre>`}</details>`;
}
