import type { ContextResult } from '../compare/result.ts';
import type { Visit } from '../fleet/contexts.ts';
import { contextResults, gapsOf } from '../fleet/contexts.ts';
import type { Health, ReleaseHealth } from '../health/model.ts';
import type { Masker } from '../secrets/masker.ts';
import type { TillerSummary } from '../tiller/health/check.ts';
import type { HealthReportOptions, ShownFinding } from './health.ts';
import { findingsAsText, presentHealth, unhealthyTable } from './health.ts';
import { line } from './lines.ts';
import { textTable } from './table.ts';
import { renderLines } from './text.ts';

const WORST_FIRST = ['incomplete', 'unhealthy', 'healthy'] as const;

export interface FleetHealth extends Pick<Health, 'result' | 'releasesChecked' | 'errors'> {
  contexts: (ContextResult & Pick<Health, 'result' | 'onlyNamespace' | 'releasesChecked' | 'errors'>)[];
  tillers: (TillerSummary & { context: string })[];
  releases: (ReleaseHealth & { context: string })[];
  findings: (ShownFinding & { context: string })[];
}

/** The shape of one context's report, with `context` on each Tiller, release and finding. */
export function presentFleetHealth(visits: Visit<{ health: Health }>[], masker: Masker): FleetHealth {
  const reports = visits.flatMap(({ name, found }) =>
    found ? { context: name, ...presentHealth(found.health, masker) } : [],
  );
  const contexts = contextResults(visits, masker).map((context, index) => {
    const {
      result = 'incomplete',
      releasesChecked = 0,
      errors = [],
      onlyNamespace,
    } = visits[index]?.found?.health ?? {};
    return {
      ...context,
      result,
      onlyNamespace,
      releasesChecked,
      errors: errors.map((error) => masker.knownSecrets(error)),
    };
  });
  return {
    result: WORST_FIRST.find((result) => contexts.some((context) => context.result === result)) ?? 'incomplete',
    contexts,
    tillers: reports.flatMap(({ context, tillers }) => tillers.map((tiller) => ({ context, ...tiller }))),
    releasesChecked: reports.reduce((sum, { releasesChecked }) => sum + releasesChecked, 0),
    releases: reports.flatMap(({ context, releases }) => releases.map((release) => ({ context, ...release }))),
    findings: reports.flatMap(({ context, findings }) => findings.map((finding) => ({ context, ...finding }))),
    errors: gapsOf(visits, masker),
  };
}

export function fleetHealthAsText(health: FleetHealth, options: HealthReportOptions): string {
  const reports = health.contexts.map((context) => {
    const isHere = (entry: { context: string }) => entry.context === context.name;
    const { tillers, releases, findings } = health;
    const parts = {
      tillers: tillers.filter(isHere),
      releases: releases.filter(isHere),
      findings: findings.filter(isHere),
    };
    return { ...context, ...parts, context: context.name };
  });
  const sections = reports.map((report) =>
    report.error
      ? renderLines(
          [line(`Context ${report.name}`, 'quiet'), line(`not checked: ${report.error}`, 'warning')],
          options.colour,
        )
      : findingsAsText(report, report.name, options),
  );
  const ifTillers = <T>(cell: T) => (health.tillers.length > 0 ? [cell] : []);
  const rows = reports.map(({ name, error, status, result, tillers, releasesChecked, findings }) => {
    const counts = [...ifTillers(tillers.length), releasesChecked, findings.length];
    return [name, error ? status : result, ...counts.map((count) => (error ? '-' : String(count)))];
  });
  const header = ['CONTEXT', 'RESULT', ...ifTillers('TILLERS'), 'RELEASES', 'FINDINGS'];
  return unhealthyTable(reports) + [...sections, textTable([header, ...rows])].join('\n');
}
