import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import type { Cluster } from '../cluster/cluster.ts';
import type { ConnectionOptions } from '../cluster/connection.ts';
import type { Allowances } from '../compare/allowances.ts';
import type { Policy } from '../compare/policy.ts';
import { UserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import type { Chart } from '../helm/chart.ts';
import type { ReleaseName } from '../manifest/marks.ts';

export const PROVIDERS = ['kind', 'contexts', 'local'] as const;

export interface ProviderRequest {
  /** How long a new cluster's nodes may take to become ready. */
  timeoutMs: number;
  name?: (typeof PROVIDERS)[number];
  nodes?: number;
  nodeImage?: string;
  helmContext?: string;
  installerContext?: string;
  kubeconfig?: string;
  keep: boolean;
}

export interface ProofRequest {
  release: ReleaseName;
  chart: Chart;
  /** Installed first on both legs, so that it is the upgrade that is proved. */
  earlierChart?: Chart;
  provider: ProviderRequest;
  /** Without `manifests`, `renderCommand` and `otherHelm`, the installer leg applies the chart's own render. */
  manifests?: string;
  renderCommand?: string;
  otherHelm?: string;
  prerequisites?: string;
  afterInstall?: string;
  /** The time limit for each step. */
  timeoutMs: number;
  stableForMs: number;
  policy: Policy;
  allowances: Allowances;
  /** The flags behind `policy` and `allowances`, for the receipt. */
  flags: string[];
}

export interface ProofEnvironment {
  connect(options: ConnectionOptions): Cluster;
  log: Log;
  signal: AbortSignal;
}

/** `web` for `./web`, `shop/web`, `web-1.4.2.tgz` and `oci://registry/web:1.4.2`. */
export function releaseNameFor(reference: string): string {
  const last = basename(existsSync(reference) ? resolve(reference) : reference.replace(/\?.*/, ''));
  const bare = last.replace(/[:@].*|(-v?\d+\.\d+\.\d+.*)?\.(tgz|tar\.gz)$/, '');
  const name = bare
    .toLowerCase()
    .replace(/[^a-z\d]+/g, '-')
    .slice(0, 53)
    .replace(/^-|-$/g, '');
  return /^[a-z]/.test(name) ? name : 'release';
}

/** `from` is another version of `chart`, or a chart of its own. */
export function earlierChartOf(chart: Chart, from: string): Chart {
  if (!/^v?\d+\.\d+[^/]*$/.test(from) || existsSync(from)) return { ...chart, reference: from, version: undefined };
  if (existsSync(chart.reference))
    throw new UserError(
      `${chart.reference} has only one version; give --upgrade-from the earlier chart's folder or archive`,
    );
  return { ...chart, version: from };
}
