import { UserError } from '../core/errors.ts';
import { truncated } from '../core/text.ts';
import { withoutDumps } from '../secrets/dumps.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Chart } from './chart.ts';

/** Helm ran and failed. The message is masked. */
export class HelmError extends UserError {
  /** The cause, without what Helm was asked to do. */
  readonly reason: string;

  constructor(reason: string, doing?: string) {
    super(doing ? `Helm could not ${doing}: ${reason}` : reason);
    this.reason = reason;
  }
}

const LONGEST_LINE = 1500;
const NOISE =
  /^(Pulled|Digest): |^level=INFO |^WARNING: Kubernetes configuration file|^Use --debug flag|^Flag --.* has been deprecated/;
const KLOG_WARNING = /^[IW]\d{4} .* warnings\.go:\d+\] (?:"Warning: )?(.*?)"?$/gm;
const SERVER_REFUSES = /" is (invalid|forbidden): |denied (the )?request/;
const NO_SUCH_CHART =
  /repo \S* not found|path ".*" not found|non-absolute URLs should be|Chart\.yaml file is missing|not found in .* (index|repository)/;

/** What Helm wrote to stderr, line by line, safe to show. */
export function helmLines(stderr: string, masker: Masker, chart?: Chart): string[] {
  let text = withoutDumps(stderr)
    // Helm quotes what it could not parse or patch. Without its key, the masker could not recognize a secret there.
    .replace(/(failed parsing --set[\w-]* data).*/s, '$1; write KEY=VALUE, and a comma inside a value as "\\,"')
    .replace(KLOG_WARNING, (_, message: string) => message.replaceAll('\\"', '"'))
    .replace(/(unknown anchor )'.*'/g, '$1(not shown)')
    .replace(/(invalid map key: |cannot unmarshal !!\w+ ).*/g, '$1(not shown)');
  for (const [copy, name] of chart?.copies ?? []) text = text.replaceAll(copy, name);
  return masker
    .templateError(text)
    .split(/\r?\n/)
    .filter((line) => line.trim() && !NOISE.test(line))
    .map((line) => truncated(SERVER_REFUSES.test(line) ? masker.failure(line) : line, LONGEST_LINE));
}

export function helmFailure(doing: string, code: number, lines: string[], chart?: Chart): HelmError {
  const start = Math.max(
    0,
    lines.findIndex((line) => line.startsWith('Error: ')),
  );
  const said = lines
    .slice(start)
    .join('\n  ')
    .replace(/^Error: ((UPGRADE|INSTALLATION) FAILED: )?/, '')
    .replace(/1 error occurred:\s+\* /g, '');
  const advice = NO_SUCH_CHART.test(said)
    ? '; give a chart folder, an archive, REPOSITORY/NAME after "helm repo add", a name with --repo, or an oci:// reference'
    : chart?.earlierValues === 'reuse' && said.includes('nil pointer evaluating')
      ? "; --reuse-values holds back the chart's new defaults, so try --reset-then-reuse-values in its place"
      : '';
  return new HelmError(`${said || `it ended with code ${code}`}${advice}`, doing);
}

/** Whether Helm failed over a hook or a workload that did not become ready. It has many ways to say so. */
export function gaveUpWaiting(message: string): boolean {
  return /hooks? failed|failed (pre|post)-|timed out|deadline exceeded|context deadline|not ready/.test(message);
}
