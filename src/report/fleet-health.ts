import type { Visit } from '../fleet/contexts.ts';
import { contextResults, gapsOf } from '../fleet/contexts.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Health } from '../tiller/health/check.ts';
import { healthAsText, presentHealth } from './health.ts';
import { line } from './lines.ts';
import { textTable } from './table.ts';
import { renderLines } from './text.ts';

const WORST_FIRST = ['incomplete', 'unhealthy', 'healthy'] as const;

/** The shape of one context's report, with `context` on each Tiller and finding. */
export function presentFleetHealth(visits: Visit<{ health: Health }>[], masker: Masker) {
  const reports = visits.flatMap(({ name, found }) =>
    found ? { context: name, ...presentHealth(found.health, masker) } : [],
  );
  const contexts = contextResults(visits, masker).map((context, index) => {
    const { result = 'incomplete', releasesChecked = 0, errors = [] } = visits[index]?.found?.health ?? {};
    return { ...context, result, releasesChecked, errors };
  });
  return {
    result: WORST_FIRST.find((result) => contexts.some((context) => context.result === result)) ?? 'incomplete',
    contexts,
    tillers: reports.flatMap(({ context, tillers }) => tillers.map((tiller) => ({ context, ...tiller }))),
    releasesChecked: reports.reduce((sum, { releasesChecked }) => sum + releasesChecked, 0),
    findings: reports.flatMap(({ context, findings }) => findings.map((finding) => ({ context, ...finding }))),
    errors: gapsOf(visits, masker),
  };
}

export function fleetHealthAsText(health: ReturnType<typeof presentFleetHealth>, colour: boolean): string {
  const reports = health.contexts.map((context) => ({
    ...context,
    tillers: health.tillers.filter((tiller) => tiller.context === context.name),
    findings: health.findings.filter((finding) => finding.context === context.name),
  }));
  const sections = reports.map((report) =>
    report.error
      ? renderLines([line(`Context ${report.name}`, 'quiet'), line(`not checked: ${report.error}`, 'warning')], colour)
      : healthAsText(report, report.name, colour),
  );
  const rows = reports.map(({ name, error, status, result, tillers, releasesChecked, findings }) =>
    error
      ? [name, status, '-', '-', '-']
      : [name, result, ...[tillers.length, releasesChecked, findings.length].map(String)],
  );
  return [...sections, textTable([['CONTEXT', 'RESULT', 'TILLERS', 'RELEASES', 'FINDINGS'], ...rows])].join('\n');
}
