import type { DiffResult, ReleaseResult } from '../../compare/result.ts';
import { compareText, unique } from '../../core/collections.ts';
import { capitalized } from '../../core/text.ts';
import { displayName } from '../../manifest/object.ts';
import { ATTENTION_TITLE, attentionRows, isGrave } from '../attention.ts';
import { driftByContextRows } from '../fleet.ts';
import type { ReportOptions } from '../lines.ts';
import { contextsLine, headingOf, sectionsOf, UPGRADE_SIDES } from '../outline.ts';
import { overviewRows } from '../overview.ts';
import { DEFAULTS_TITLE } from '../parts.ts';
import { ruleNotes } from '../rules.ts';
import { summaryOf } from '../summary-line.ts';
import { anchorOf, notableFirst, sectionCards } from './cards.ts';
import { sideBySide } from './differences.ts';
import { badge, type Content, html, type Markup, table } from './markup.ts';
import { notes, page } from './page.ts';

export function diffAsHtml(diff: DiffResult, options: ReportOptions): string {
  const { result, releases, errors = [] } = diff;
  const summary = summaryOf(releases, errors);
  const overview = overviewRows(releases);
  const [byContext, context] = [driftByContextRows(diff), contextsLine(diff)];
  return page({ title: summary, verdict: result, lines: context ? [summary, context] : [summary] }, [
    byContext.length > 0 && table(byContext),
    notes(
      'warn',
      errors.map((error) => `Not checked: ${error}`),
    ),
    overview.length > 0 && table(overview),
    releases.map(attentionTable),
    objectIndex(releases),
    notes('calm', ruleNotes(diff).map(capitalized)),
    filters(releases, 'Release'),
    notableFirst(releases, (release) => release.result === 'same').map((release) =>
      releaseSection(release, undefined, options),
    ),
  ]);
}

/**
 * The filter controls. They are hidden until the script shows them, so that a page without scripts has no dead
 * controls.
 */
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

export function releaseSection(release: ReleaseResult, footer?: Content, options: ReportOptions = {}): Markup {
  const { name, details } = headingOf(release);
  const sections = sectionsOf(release).filter(({ objects }) => objects.length > 0);
  const [values, defaults] = [release.values ?? [], release.upgrade?.defaults ?? []];
  const valueSides = release.sides ?? UPGRADE_SIDES;
  return html`<section data-release="${name}">
    <h2>${name} ${badge(release.result)} <small>${details}</small></h2>
    ${notes('warn', release.error ? [`Not checked: ${release.error}`] : [])}
    ${notes('calm', release.notes ?? [])}
    ${values.length > 0 && html`<details class="card" open><summary class="title">Values</summary>${sideBySide(values, valueSides, options.full)}</details>`}
    ${sections.map(
      (section) => html`<section data-release="${name}">
        ${section.title && html`<h3>${section.title}</h3>`}
        ${sectionCards(section, release, options)}
      </section>`,
    )}
    ${defaults.length > 0 && html`<details class="card"><summary class="title">${DEFAULTS_TITLE}</summary>${sideBySide(defaults, valueSides, options.full)}</details>`}
    ${footer}
  </section>`;
}

function attentionTable(release: ReleaseResult): Content {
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

function objectIndex(releases: ReleaseResult[]): Content {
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
