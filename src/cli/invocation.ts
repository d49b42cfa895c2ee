import type { Command } from 'commander';
import type { Cluster } from '../cluster/cluster.ts';
import { type ConnectionOptions, resolveConnection } from '../cluster/connection.ts';
import { Connector } from '../cluster/connector.ts';
import { ifPossible } from '../core/errors.ts';
import type { Helm } from '../helm/helm.ts';
import { Snapshot } from '../release/snapshot.ts';
import { Masker } from '../secrets/masker.ts';
import { connectionOptions } from './flags/connection.ts';
import { type Host, helmWasGivenNamespace } from './host.ts';
import { Terminal } from './terminal.ts';

/** 0: same, healthy or done. 1: it ran, and the answer is no. 2: it could not run, or could not check everything. */
export type ExitCode = 0 | 1 | 2;

/** One run of the program: what every command shares. */
export class Invocation {
  readonly host: Host;
  /** Aborted when the process is told to stop. */
  readonly signal: AbortSignal;
  readonly masker = new Masker();
  readonly terminal = new Terminal(this.masker);
  exitCode = 0;
  private readonly connector: Connector;
  private globals: Record<string, unknown> = {};

  constructor(host: Host, signal = new AbortController().signal) {
    this.signal = signal;
    this.host = host;
    this.connector = new Connector(this.terminal, this.masker, signal);
  }

  /** Reads the program's own flags, which every command takes. */
  begin(program: Command): void {
    this.globals = program.opts();
    this.masker.showSecrets = this.globals.showSecrets === true;
    this.terminal.debugging =
      this.globals.debug === true || (this.host.kind === 'helm' && process.env.HELM_DEBUG === 'true');
  }

  /** Sets the exit code, and applies --no-exit-code. */
  finish(code: ExitCode): void {
    this.exitCode = code === 1 && this.globals.exitCode === false ? 0 : code;
  }

  get colour(): boolean {
    const { color } = this.globals;
    if (color === 'always' || color === 'never') return color === 'always';
    return this.terminal.isTerminal && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  }

  get connectionOptions(): ConnectionOptions {
    return connectionOptions(this.globals, this.host, process.env);
  }

  /** The namespace that the user asked for. Helm passes one even without -n: then it is the context's default. */
  get chosenNamespace(): string | undefined {
    const options = this.connectionOptions;
    if (this.host.kind !== 'helm' || helmWasGivenNamespace()) return options.namespace;
    const implied = ifPossible(() => resolveConnection({ ...options, namespace: undefined }).namespace) ?? 'default';
    return options.namespace === implied ? undefined : options.namespace;
  }

  connect(options = this.connectionOptions): Cluster {
    return this.connector.connect(options);
  }

  snapshot(cluster = this.connect()): Snapshot {
    return new Snapshot(cluster, this.masker, this.terminal);
  }

  async helm(cluster: Cluster | undefined): Promise<Helm> {
    const { Helm, helmProgram } = await import('../helm/helm.ts');
    return new Helm(helmProgram(), cluster, this.masker, this.terminal);
  }

  /** Another context of the same kubeconfig. Credentials and addresses given as flags stay with the first cluster. */
  connectTo(context: string): Cluster {
    const { kubeconfig, kuberc, requestTimeoutMs } = this.connectionOptions;
    return this.connect({ kubeconfig, kuberc, requestTimeoutMs, context });
  }

  /** Help text that shows `examples`, each typed after this program's name. */
  examples(...examples: [args: string, purpose: string][]): string {
    const lines = examples.map(([args, purpose]) => `  # ${purpose}\n  ${this.host.name} ${args}`);
    return `\nExamples:\n${lines.join('\n')}`;
  }
}
