import type { Command } from 'commander';
import { Credentials, loginKey } from '../cluster/auth/credentials.ts';
import { Cluster, type ReadPreference } from '../cluster/cluster.ts';
import { type Connection, type ConnectionOptions, resolveConnection } from '../cluster/connection.ts';
import { Requester } from '../cluster/http/requester.ts';
import { cached } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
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
  private readonly logins = new Map<string, { key: string; credentials: Credentials }>();
  private readonly rights = new Map<string, ReadPreference>();
  private globals: Record<string, unknown> = {};

  constructor(host: Host, signal = new AbortController().signal) {
    this.signal = signal;
    this.host = host;
  }

  /** Takes the flags that belong to no one command. */
  begin(program: Command): void {
    this.globals = program.opts();
    this.masker.showSecrets = this.globals.showSecrets === true;
    this.terminal.debugging =
      this.globals.debug === true || (this.host.kind === 'helm' && process.env.HELM_DEBUG === 'true');
  }

  finish(code: ExitCode): void {
    this.exitCode = code === 1 && this.globals.exitCode === false ? 0 : code;
  }

  get colour(): boolean {
    const { color } = this.globals;
    if (color === 'always' || color === 'never') return color === 'always';
    return process.stdout.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  }

  get connectionOptions(): ConnectionOptions {
    return connectionOptions(this.globals, this.host, process.env);
  }

  /** Helm always passes a namespace, so there the context's own is a choice only if it was typed. */
  get chosenNamespace(): string | undefined {
    const options = this.connectionOptions;
    if (this.host.kind !== 'helm' || helmWasGivenNamespace()) return options.namespace;
    const implied = ifPossible(() => resolveConnection({ ...options, namespace: undefined }).namespace) ?? 'default';
    return options.namespace === implied ? undefined : options.namespace;
  }

  connect(options = this.connectionOptions): Cluster {
    const connection = resolveConnection(options);
    const requester = new Requester(connection, this.terminal, this.credentialsOf(connection));
    return new Cluster(
      connection,
      this.signal,
      requester,
      cached(this.rights, connection.context, () => ({})),
    );
  }

  /** Contexts with the same login share it. Only each context's latest is kept, so renewed kubeconfigs do not pile up. */
  private credentialsOf(connection: Connection): Credentials {
    const key = loginKey(connection);
    const login = [...this.logins.values()].find((known) => known.key === key) ?? {
      key,
      credentials: new Credentials(connection, (token) => this.masker.learnToken(token)),
    };
    this.logins.set(connection.context, login);
    return login.credentials;
  }

  snapshot(cluster = this.connect()): Snapshot {
    return new Snapshot(cluster, this.masker, this.terminal);
  }

  /** Another context of the same kubeconfig. Credentials and addresses given as flags stay with the first cluster. */
  connectTo(context: string): Cluster {
    const { kubeconfig, kuberc, requestTimeoutMs } = this.connectionOptions;
    return this.connect({ kubeconfig, kuberc, requestTimeoutMs, context });
  }

  /** Help text that shows `examples`, each typed after this program's name. */
  examples(...examples: [args: string, purpose: string][]): string {
    const lines = examples.map(([args, purpose]) => `  # ${purpose}\n  ${this.host.name} ${args}`);
    return `\nExamples:\n${lines.join('\n\n')}`;
  }
}
