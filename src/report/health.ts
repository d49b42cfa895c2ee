import { plural } from '../core/text.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Health, TillerSummary } from '../tiller/health/check.ts';
import type { Line, Tone } from './lines.ts';
import { line } from './lines.ts';
import { renderLines } from './text.ts';

const TONES: Record<string, Tone> = { error: 'removed', warning: 'modified', info: 'plain' };
const TLS = { none: 'no TLS', server: 'TLS', mutual: 'mutual TLS' };

/** What may be shown: no repair's object, and no secret that was learnt after a finding was worded. */
export function presentHealth(health: Health, masker: Masker) {
  const findings = health.findings.map(({ id, severity, object, message, remedy, repair }) => ({
    id,
    severity,
    object,
    message: masker.knownSecrets(message),
    remedy: masker.knownSecrets(remedy),
    fix: repair?.description,
  }));
  return { ...health, findings };
}

export function healthAsText(
  { tillers, findings, errors, releasesChecked, result }: ReturnType<typeof presentHealth>,
  context: string,
  colour: boolean,
): string {
  const lines: Line[] = tillers.map((tiller) =>
    line(
      describeTiller(tiller),
      'heading',
      `helm needs --tiller-namespace ${tiller.namespace}${tiller.tls === 'none' ? '' : ' --tls'}`,
    ),
  );
  for (const { id, severity, object, message, remedy } of findings) {
    if (lines.length > 0) lines.push(line(''));
    lines.push(
      line(`${severity}  ${id}  ${object}`, TONES[severity] ?? 'plain'),
      { depth: 1, tone: 'plain', text: `Cause:  ${message}` },
      { depth: 1, tone: 'plain', text: `Remedy: ${remedy}` },
    );
  }
  if (findings.length > 0) lines.push(line(''));
  for (const error of errors) lines.push(line(`not checked: ${error}`, 'warning'));
  const counts = ['error', 'warning'].flatMap((severity) => {
    const { length } = findings.filter((finding) => finding.severity === severity);
    return length > 0 ? plural(length, severity) : [];
  });
  const verdict = counts.join(', ') || (result === 'healthy' ? 'Healthy' : 'No fault found');
  const scope = `${tillers.length > 0 ? plural(tillers.length, 'Tiller') : 'no Tiller'}, ${plural(releasesChecked, 'release')}`;
  lines.push({
    depth: 0,
    tone: 'heading',
    text: `${verdict} (${scope})${errors.length > 0 ? '; not everything could be checked' : ''}`,
  });
  return renderLines([line(`Context ${context}`, 'quiet'), ...lines], colour);
}

function describeTiller({ kind, name, namespace, version, storage, tls }: TillerSummary): string {
  return `Tiller${version ? ` ${version}` : ''}  ${kind}/${name} (${namespace}), ${storage} storage, ${TLS[tls]}`;
}
