// From the flags of `prove` to what a proof needs.
import { existsSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { UserError } from '../../core/errors.ts';
import { type Chart, flag } from '../../helm/chart.ts';
import type { ProofRequest, ProviderRequest } from '../../prove/request.ts';
import { type ChartFlags, chartOf } from '../flags/chart.ts';
import { type AllowanceFlags, allowancesOf, type PolicyFlags, policyOf } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import type { ReceiptOutput } from './receipt.ts';

export interface ProveFlags
  extends ChartFlags,
    PolicyFlags,
    AllowanceFlags,
    ReceiptOutput,
    Omit<ProviderRequest, 'name' | 'keep' | 'timeoutMs'> {
  release?: string;
  receipt?: string;
  dryRun?: boolean;
  manifests?: string;
  renderCommand?: string;
  otherHelm?: string;
  provider?: ProviderRequest['name'];
  keep?: boolean;
  prerequisites?: string;
  upgradeFrom?: string;
  afterInstall?: string;
  timeout: number;
  stableFor: number;
}

export async function requestOf(invocation: Invocation, reference: string, flags: ProveFlags): Promise<ProofRequest> {
  const { manifests, renderCommand, otherHelm, prerequisites, afterInstall } = flags;

  refuseConflicts(flags);
  const { namespace, kubeconfig, context, server, token } = invocation.connectionOptions;
  if (context ?? server ?? token)
    invocation.terminal.warn(
      'a proof has clusters of its own, and takes no context, server or token from the connection flags',
    );
  const chart = await chartOf(invocation, reference, flags);
  return {
    release: { name: flags.release ?? releaseNameFor(reference), namespace: namespace || 'default' },
    chart,
    earlierChart: flags.upgradeFrom === undefined ? undefined : earlierChartOf(chart, flags.upgradeFrom),
    provider: { ...flags, name: flags.provider, kubeconfig, keep: flags.keep === true, timeoutMs: flags.timeout },
    manifests,
    renderCommand,
    otherHelm,
    prerequisites,
    afterInstall,
    timeoutMs: flags.timeout,
    stableForMs: flags.stableFor,
    policy: await policyOf(invocation, flags),
    allowances: await allowancesOf(flags),
    flags: [
      ...flag('ignore', flags.ignore),
      ...flag('ignore-file', flags.ignoreFile),
      ...flag('trust-manager', flags.trustManager),
      ...flag('allow-extra', flags.allowExtra),
      ...flag('allow-missing', flags.allowMissing),
      ...flag('strict', flags.strict),
      ...flag('no-hooks', chart.noHooks),
      ...flag('skip-crds', chart.skipCrds),
    ],
  };
}

function refuseConflicts(flags: ProveFlags): void {
  const { manifests, renderCommand, otherHelm, prerequisites, afterInstall, upgradeFrom, values = [], timeout } = flags;
  const named = {
    manifests,
    'render-command': renderCommand,
    'other-helm': otherHelm,
    prerequisites,
    'after-install': afterInstall,
    'upgrade-from': upgradeFrom,
  };
  // An unset variable in a pipeline must not quietly turn this into another proof.
  const [empty] = Object.entries(named).find(([, value]) => value?.trim() === '') ?? [];
  if (empty) throw new UserError(`--${empty} is empty`);
  if (otherHelm && (manifests ?? renderCommand)) {
    throw new UserError(
      `--other-helm does not go with --${manifests ? 'manifests' : 'render-command'}; leave out one of them`,
    );
  }
  if ([manifests, prerequisites, ...values].filter((path) => path === '-').length > 1)
    throw new UserError('only one input can come from standard input');
  if (timeout <= 0) throw new UserError('--timeout must be more than 0');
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

function earlierChartOf(chart: Chart, from: string): Chart {
  if (!/^v?\d+\.\d+[^/]*$/.test(from) || existsSync(from)) return { ...chart, reference: from, version: undefined };
  if (existsSync(chart.reference))
    throw new UserError(
      `${chart.reference} has only one version; give --upgrade-from the earlier chart's folder or archive`,
    );
  return { ...chart, version: from };
}
