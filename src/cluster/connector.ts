import { cached } from '../core/collections.ts';
import type { Log } from '../core/log.ts';
import type { Masker } from '../secrets/masker.ts';
import { Credentials, loginKey } from './auth/credentials.ts';
import { Cluster, type ReadPreference } from './cluster.ts';
import { type Connection, type ConnectionOptions, resolveConnection } from './connection.ts';
import { Requester } from './http/requester.ts';

/** Opens the connections of one run, which share their logins and their read preferences. */
export class Connector {
  private readonly log: Log;
  private readonly masker: Masker;
  private readonly signal: AbortSignal;
  private readonly logins = new Map<string, { key: string; credentials: Credentials }>();
  private readonly preferences = new Map<string, ReadPreference>();

  constructor(log: Log, masker: Masker, signal: AbortSignal) {
    this.log = log;
    this.masker = masker;
    this.signal = signal;
  }

  connect(options: ConnectionOptions): Cluster {
    const connection = resolveConnection(options);
    const requester = new Requester(connection, this.log, this.credentialsOf(connection));
    const preference = cached(this.preferences, connection.context, () => ({}));
    return new Cluster(connection, this.signal, requester, preference);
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
}
