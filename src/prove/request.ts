import type { Cluster } from '../cluster/cluster.ts';
import type { ConnectionOptions } from '../cluster/connection.ts';
import type { Allowances } from '../compare/allowances.ts';
import type { Policy } from '../compare/policy.ts';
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
