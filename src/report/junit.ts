import type { DiffResult, ReleaseResult } from '../compare/result.ts';
import { displayName } from '../manifest/object.ts';
import { ATTENTION_TITLE, attentionLines, attentionRows } from './attention.ts';
import { differenceLines } from './difference-lines.ts';
import { withSchemaSummed } from './folding.ts';
import type { ReportOptions } from './lines.ts';
import { escapeMarkup } from './markup.ts';
import { objectLines } from './object-lines.ts';
import { headingOf, sectionsOf } from './outline.ts';
import { renderLines } from './text.ts';

interface TestCase {
  name: string;
  /** A difference is a failure; what could not be checked is an error. */
  problem?: { element: 'failure' | 'error'; message: string };
  details?: string;
}

/** One suite for each release, and one case for each object. */
export function diffAsJunit({ releases, errors = [], contexts = [] }: DiffResult, options: ReportOptions): string {
  const sole = contexts.length === 1 ? contexts[0]?.name : undefined;
  const suites = releases.map((release) => ({
    context: release.context ?? sole,
    name: headingOf(release).name,
    cases: casesOf(release, options),
  }));
  if (errors.length > 0)
    suites.push({ context: sole, name: 'search', cases: errors.map((error) => errorCase('releases', error)) });
  const rendered = suites.map(({ context, name, cases }) => {
    const host = context ? ` hostname="${escapeMarkup(context)}"` : '';
    const body = cases.map((testCase) => renderCase(name, testCase)).join('');
    return `  <testsuite name="${escapeMarkup(name)}" ${counts(cases)}${host}>\n${body}  </testsuite>\n`;
  });
  const totals = counts(suites.flatMap(({ cases }) => cases));
  return `<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="tillerless" ${totals}>\n${rendered.join('')}</testsuites>\n`;
}

const errorCase = (name: string, message: string): TestCase => ({ name, problem: { element: 'error', message } });

function casesOf(release: ReleaseResult, options: ReportOptions): TestCase[] {
  const cases = sectionsOf(release).flatMap(({ title, objects, wording }) =>
    objects.map((object): TestCase => {
      const passes = object.status === 'same' || release.result === 'same';
      const element = object.status === 'unchecked' ? 'error' : 'failure';
      return {
        name: (title ? `${title}: ` : '') + displayName(object, release.namespace),
        problem: passes ? undefined : { element, message: object.status },
        details: renderLines(
          objectLines(options.full ? object : withSchemaSummed(object), release.namespace, wording, options),
        ),
      };
    }),
  );
  if (release.values?.length) {
    const details = renderLines(differenceLines(release.values, options));
    cases.push({ name: 'values', problem: { element: 'failure', message: 'changed' }, details });
  }
  const failures = attentionRows(release).some(({ id }) => id === 'failure');
  const attention = renderLines(attentionLines(release));
  if (attention)
    cases.unshift({
      name: ATTENTION_TITLE,
      problem: failures ? { element: 'failure', message: 'it will fail' } : undefined,
      details: attention,
    });
  return release.error ? [errorCase('release', release.error), ...cases] : cases;
}

function counts(cases: TestCase[]): string {
  const having = (element: string) => cases.filter(({ problem }) => problem?.element === element).length;
  return `tests="${cases.length}" failures="${having('failure')}" errors="${having('error')}"`;
}

function renderCase(suite: string, { name, problem, details = '' }: TestCase): string {
  const open = `    <testcase classname="${escapeMarkup(suite)}" name="${escapeMarkup(name)}"`;
  if (!problem)
    return details ? `${open}><system-out>${escapeMarkup(details)}</system-out></testcase>\n` : `${open}/>\n`;
  const { element, message } = problem;
  return `${open}><${element} message="${escapeMarkup(message)}">${escapeMarkup(details)}</${element}></testcase>\n`;
}
