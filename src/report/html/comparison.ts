import type { DiffResult, HookResult, ObjectResult, ReleaseResult } from '../../compare/result.ts';
import { compareText, unique } from '../../core/collections.ts';
import { displayName } from '../../manifest/object.ts';
import { ruleLines } from '../lines.ts';
import { headingOf, type Section, sectionsOf, summaryOf, UPGRADE_SIDES } from '../outline.ts';
import { overviewRows } from '../overview.ts';
import { renderLines } from '../text.ts';
import { sideBySide } from './differences.ts';
import { badge, type Content, html, type Markup, table } from './markup.ts';
import { notes, page } from './page.ts';

export function diffAsHtml({ result, releases, errors = [] }: DiffResult): string {
  const summary = summaryOf(releases, errors);
  const overview = overviewRows(releases);
  return page({ title: summary, verdict: result, lines: [summary] }, [
    notes(
      'warn',
      errors.map((error) => `Not checked: ${error}`),
    ),
    overview.length > 0 && table(overview),
    filters(releases, 'Release'),
    notableFirst(releases, (release) => release.result === 'same').map((release) => releaseSection(release)),
  ]);
}

export function notableFirst<T>(items: T[], isDull: (item: T) => boolean): T[] {
  return items.toSorted((a, b) => Number(isDull(a)) - Number(isDull(b)));
}

/** Hidden until the script shows it: without scripts, the page is whole and has no dead controls. */
export function filters(releases: ReleaseResult[], releaseLabel: string): Markup {
  const objects = releases.flatMap(sectionsOf).flatMap((section) => section.objects);
  const select = (label: string, name: string, values: string[]) => {
    const options = unique(values)
      .sort(compareText)
      .map((value) => html`<option value="${value}">${value}</option>`);
    return html`<label>${label}<select name="${name}"><option value="">all</option>${options}</select></label>`;
  };
  return html`<nav hidden aria-label="Filters">
    ${select(
      releaseLabel,
      'release',
      releases.map((release) => headingOf(release).name),
    )}
    ${select(
      'Kind',
      'kind',
      objects.map(({ kind }) => kind),
    )}
    ${select(
      'Status',
      'status',
      objects.map(({ status }) => status),
    )}
    <output class="faint"></output>
  </nav>`;
}

export function releaseSection(release: ReleaseResult, footer?: Content): Markup {
  const { name, details } = headingOf(release);
  const sections = sectionsOf(release).filter(({ objects }) => objects.length > 0);
  const values = release.values ?? [];
  const valueSides = release.sides ?? UPGRADE_SIDES;
  return html`<section data-release="${name}">
    <h2>${name} ${badge(release.result)} <small>${details}</small></h2>
    ${notes('warn', release.error ? [`Not checked: ${release.error}`] : [])}
    ${notes('calm', release.notes ?? [])}
    ${values.length > 0 && html`<details class="card" open><summary class="title">Values</summary>${sideBySide(values, valueSides)}</details>`}
    ${sections.map(
      (section) => html`<section data-release="${name}">
        ${section.title && html`<h3>${section.title}</h3>`}
        ${notableFirst(section.objects, ({ status }) => status === 'same').map((object) => objectCard(object, release, section))}
      </section>`,
    )}
    ${footer}
  </section>`;
}

function objectCard(object: ObjectResult, release: ReleaseResult, { wording, sides }: Section): Markup {
  const { kind, status, differences, expected, note } = object;
  const whole = expected.find(({ path }) => path === '');
  const state = whole?.note ?? status;
  const label = object.terminating ? 'terminating' : (state === 'missing' || state === 'extra') && wording[state];
  const fields = [...differences, ...expected.filter((entry) => entry !== whole)];
  const reasons = unique(expected.map(({ reason }) => reason));
  const remarks = [label !== status && label, (object as HookResult).events?.join(', '), note].filter(Boolean);
  const title = html`${badge(status)}<code>${displayName(object, release.namespace)}</code>
    ${reasons.length > 0 && badge('expected', `expected: ${reasons.join(', ')}`)} <small>${remarks.join('; ')}</small>`;
  const data = html`class="card" data-release="${headingOf(release).name}" data-kind="${kind}" data-status="${status}"`;
  const rules = renderLines(ruleLines(object));
  if (fields.length === 0) return html`<div ${data}><div class="title">${title}</div></div>`;
  return html`<details ${data} ${status !== 'same' && 'open'}><summary class="title">${title}</summary>${sideBySide(fields, sides)}${rules && html`<pre class="faint">${rules}</pre>`}</details>`;
}
