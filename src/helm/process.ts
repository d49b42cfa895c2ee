import { writeKubeconfig } from '../cluster/child-kubeconfig.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { isReadOnly } from '../core/cleanup.ts';
import { once } from '../core/collections.ts';
import { codeOf, messageOf, UserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { privateFolder } from '../core/private-folder.ts';
import { type Finished, runProgram } from '../core/program.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Chart } from './chart.ts';
import { HelmError, helmFailure, helmLines } from './failure.ts';

export interface RunControl {
  /** Asks Helm to stop, as Ctrl-C would: it marks its revision failed. */
  cancel?: AbortSignal;
  onStart?(pid: number): void;
}

export interface HelmCall extends RunControl {
  /** Completes "Helm could not ..." in an error. */
  doing: string;
  args: string[];
  target: ReleaseName;
  /** The argument after the release's name. Defaults to the chart's reference. */
  operand?: string;
  chart?: Chart;
  env?: NodeJS.ProcessEnv;
}

const OLDEST_HELM3_MINOR = 14;
const LOOKUP_MAY_NOT_GET = /error calling lookup: .* cannot get resource/;
// Helm's variables that would override the kubeconfig that Helm is given, or make it print values.
const NOT_INHERITED = /^HELM_(KUBE|NAMESPACE$|DEBUG$)/i;

/** The environment in which Helm and kubectl can reach only the cluster of that kubeconfig. */
export function helmEnvironment(kubeconfig: string): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name));
  // The user's kuberc was already checked for their credential plugin. Its allowlist would refuse ours.
  return { ...Object.fromEntries(inherited), KUBECONFIG: kubeconfig, KUBERC: 'off' };
}

export class HelmProcess {
  readonly program: string;
  private readonly cluster: Cluster | undefined;
  private readonly masker: Masker;
  private readonly log: Log;
  private readonly kubeconfig = once(async () =>
    this.cluster ? writeKubeconfig(this.cluster) : privateFolder().write('kubeconfig', ''),
  );
  /** The environment that sends Helm through the read relay: given, or made once a `lookup` has been forbidden. */
  private relay: Promise<NodeJS.ProcessEnv> | undefined;

  constructor(
    program: string,
    cluster: Cluster | undefined,
    masker: Masker,
    log: Log,
    relay?: Promise<NodeJS.ProcessEnv>,
  ) {
    this.program = program;
    this.cluster = cluster;
    this.masker = masker;
    this.log = log;
    this.relay = relay;
  }

  /** Helm's version, such as `v3.19.0`. Rejects for a Helm that is too old. */
  readonly version = once(async (): Promise<string> => {
    const { stdout } = await this.spawn(['version', '--short']);
    const [version, major, minor] = /v(\d+)\.(\d+)[\w.-]*/.exec(stdout) ?? [];
    if (version && (Number(major) > 3 || (Number(major) === 3 && Number(minor) >= OLDEST_HELM3_MINOR))) return version;
    const found = version ? `is Helm ${version}` : 'does not say which Helm it is';
    throw new UserError(
      `${this.program} ${found}; set HELM_BIN to Helm 3.${OLDEST_HELM3_MINOR} or later, or to Helm 4`,
    );
  });

  /** Runs a command on a release. Rejects with a `HelmError` where Helm fails. */
  async run({ doing, args, target, chart, operand = chart?.reference, ...options }: HelmCall): Promise<Finished> {
    const shown = args.map((arg) => this.masker.text(arg.replace(/^(--(set|password)[\w-]*=).*/s, '$1...')));
    this.log.debug(`helm ${shown.join(' ')}`);
    const operands = [target.name, ...(operand === undefined ? [] : [operand])];
    const call = (relay?: NodeJS.ProcessEnv) =>
      this.spawn([...args, `--namespace=${target.namespace}`, '--', ...operands], {
        ...options,
        env: { ...options.env, ...relay },
      });
    const { cluster, relay } = this;
    let finished = await call(await relay);
    // Retry a forbidden `lookup` through the relay, but only for a read-only command: a real upgrade would still fail.
    if (cluster && !relay && isReadOnly() && LOOKUP_MAY_NOT_GET.test(finished.stderr)) {
      this.relay ??= import('../cluster/read-relay.ts').then(({ startReadRelay }) => startReadRelay(cluster));
      finished = await call(await this.relay);
    }
    if (finished.code === 0) return finished;
    // An old Helm is the likeliest cause of a refused flag. `version` rejects for one that is too old, with a better
    // message.
    const version = /unknown (shorthand )?flag|invalid argument/.test(finished.stderr) && (await this.version());
    const unknown = /unknown flag: (--[\w-]+)/.exec(finished.stderr)?.[1];
    if (unknown) throw new HelmError(`Helm ${version} has no ${unknown}; name a newer Helm in HELM_BIN`);
    throw helmFailure(doing, finished.code, helmLines(finished.stderr, this.masker, chart), chart);
  }

  /** Runs Helm with exactly these arguments, and leaves its exit code to the caller. */
  async spawn(args: string[], { env, cancel, onStart }: Pick<HelmCall, 'env' | 'cancel' | 'onStart'> = {}) {
    const environment = { ...helmEnvironment(await this.kubeconfig()), ...env };
    try {
      return await runProgram(this.program, args, {
        env: environment,
        onStart({ child, stop }) {
          if (child.pid) onStart?.(child.pid);
          cancel?.addEventListener('abort', stop);
        },
      });
    } catch (error) {
      const cause = codeOf(error) === 'ENOENT' ? 'it was not found' : messageOf(error);
      throw new UserError(
        `cannot run ${this.program}: ${cause}; install Helm 3 or 4, and put it on the PATH or name it in HELM_BIN`,
        { cause: error },
      );
    }
  }
}
