import { groupBy, unique } from '../core/collections.ts';
import { plural } from '../core/text.ts';
import type { Health, HealthFinding, HealthScope, Severity } from '../health/model.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { Masker } from '../secrets/masker.ts';
import type { TillerSummary } from '../tiller/health/check.ts';
import type { Line, Tone } from './lines.ts';
import { line, nested } from './lines.ts';
import { textTable } from './table.ts';
import { renderLines } from './text.ts';

const TONES: Record<Severity, Tone> = { error: 'removed', warning: 'modified', info: 'plain' };
const TLS = { none: 'no TLS', server: 'TLS', mutual: 'mutual TLS' };
const MOST_INFOS_OF_AN_ID = 10;

export interface ShownFinding
  extends Pick<HealthFinding, 'id' | 'severity' | 'object' | 'message' | 'evidence' | 'remedy'> {
  /** Absent where it is about Tiller, as is `namespace`. */
  release?: string;
  namespace?: string;
  /** What `--fix` does about it. */
  fix?: string;
}

export type ShownHealth = Omit<Health, 'findings'> & { findings: ShownFinding[] };

export type HealthReportOptions = Pick<HealthScope, 'serverSide' | 'kubeVersion'> & { colour: boolean };

/** What may be shown: no repair's object, and no secret that was learnt after a finding was worded. */
export function presentHealth(health: Health, masker: Masker): ShownHealth {
  const masked = (text: string) => masker.knownSecrets(text);
  const findings = health.findings.map(({ id, severity, release, object, message, evidence, remedy, repair }) => ({
    id,
    severity,
    release: release?.name,
    namespace: release?.namespace,
    object,
    message: masked(message),
    evidence: evidence?.map(masked),
    remedy: masked(remedy),
    fix: repair && masked(repair.step.description),
  }));
  return { ...health, findings, errors: health.errors.map(masked) };
}

const ATTENTION_HEADER = ['RELEASE', 'NAMESPACE', 'STATUS', 'APPLIED', 'FINDINGS'];

/** One row for each release that needs attention; nothing where none does. `context` is for several of them. */
export function unhealthyTable(reports: (ShownHealth & { context?: string })[]): string {
  const rows = reports.flatMap(({ context, releases, findings }) => {
    const faults = groupBy(
      findings.filter(({ severity }) => severity !== 'info'),
      ({ release = '', namespace = '' }) => releaseLabel({ name: release, namespace }),
    );
    return releases
      .filter(({ result }) => result !== 'healthy')
      .map((release) => {
        const ids = faults.get(releaseLabel(release))?.map(({ id }) => id.replace(/^release-/, '')) ?? [];
        const { name, namespace, status = '-', applyMethod = '-', result } = release;
        const words = [...unique(ids), ...(result === 'incomplete' ? ['not all checked'] : [])];
        return [...(context === undefined ? [] : [context]), name, namespace, status, applyMethod, words.join(', ')];
      });
  });
  const header = [...(reports[0]?.context === undefined ? [] : ['CONTEXT']), ...ATTENTION_HEADER];
  return rows.length > 0 ? `${textTable([header, ...rows])}\n` : '';
}

export function healthAsText(health: ShownHealth, context: string, options: HealthReportOptions): string {
  return unhealthyTable([health]) + findingsAsText(health, context, options);
}

export function findingsAsText(health: ShownHealth, context: string, options: HealthReportOptions): string {
  const { tillers, findings, errors, onlyNamespace } = health;
  const place = onlyNamespace ? `, namespace ${onlyNamespace} (you may not read the releases of others)` : '';
  const lines: Line[] = [line(`Context ${context}${place}`, 'quiet'), ...tillers.map(tillerLine)];
  const infos = [...groupBy(findings, ({ id, severity }) => (severity === 'info' ? id : ''))].filter(([id]) => id);
  const folded = new Set(infos.flatMap(([, alike]) => alike.slice(MOST_INFOS_OF_AN_ID)));
  for (const finding of findings) if (!folded.has(finding)) lines.push(line(''), ...findingLines(finding));
  for (const [id, { length }] of groupBy(folded, (finding) => finding.id))
    lines.push(line(''), line(`info  ${id}  and ${length} more, which -o json lists`));
  if (findings.length > 0) lines.push(line(''));
  for (const error of errors) lines.push(line(`not checked: ${error}`, 'warning'));
  return renderLines([...lines, line(verdictLine(health, options), 'heading')], options.colour);
}

function findingLines(finding: ShownHealth['findings'][number]): Line[] {
  const { id, severity, release, object, message, evidence = [], remedy } = finding;
  return [
    line(`${severity}  ${id}  ${object}`, TONES[severity], release && `release ${release}`),
    ...nested([
      line(`Cause:  ${message}`),
      ...nested(evidence.map((text) => line(text, 'quiet'))),
      line(`Remedy: ${remedy}`),
    ]),
  ];
}

function verdictLine(health: ShownHealth, { serverSide, kubeVersion }: HealthReportOptions): string {
  const { tillers, findings, errors, releasesChecked, result } = health;
  const counts = ['error', 'warning'].flatMap((severity) => {
    const { length } = findings.filter((finding) => finding.severity === severity);
    return length > 0 ? plural(length, severity) : [];
  });
  const change = [serverSide && 'server-side apply', kubeVersion && `Kubernetes ${kubeVersion}`].filter(Boolean);
  const counted = (wanted: ShownFinding['id'][], noun: string) => {
    const { length } = findings.filter(({ id }) => wanted.includes(id));
    return length > 0 ? [plural(length, noun)] : [];
  };
  const doubts = [
    ...counted(['release-to-review', 'release-switch-change'], 'finding'),
    ...counted(['release-chart-outdated'], 'chart'),
  ];
  const flawless = change.length > 0 ? 'Ready' : 'Healthy';
  const sound = doubts.length > 0 ? `${doubts.join(' and ')} to review` : flawless;
  const verdict = counts.join(', ') || (result === 'healthy' ? sound : 'No fault found');
  const checked = [
    ...(tillers.length > 0 ? [plural(tillers.length, 'Tiller')] : []),
    plural(releasesChecked, 'release'),
  ];
  const question = change.length > 0 ? ` for ${change.join(' on ')}` : '';
  return `${verdict}${question} (${checked.join(', ')})${errors.length > 0 ? '; not everything could be checked' : ''}`;
}

function tillerLine({ kind, name, namespace, version, storage, tls }: TillerSummary): Line {
  return line(
    `Tiller${version ? ` ${version}` : ''}  ${kind}/${name} (${namespace}), ${storage} storage, ${TLS[tls]}`,
    'heading',
    `helm needs --tiller-namespace ${namespace}${tls === 'none' ? '' : ' --tls'}`,
  );
}
