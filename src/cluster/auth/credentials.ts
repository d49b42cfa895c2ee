import { cachedUnlessFailed } from '../../core/collections.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import { canonicalJson } from '../../core/json.ts';
import { readTextFile } from '../../core/text-file.ts';
import type { Connection } from '../connection.ts';
import { readPem } from '../pem.ts';

export interface Credential {
  authorization?: string;
  cert?: Buffer | string;
  key?: Buffer | string;
  expiresAt?: number;
}

/** The hidden command by which a child program, such as Helm, asks for our credential. See lending.ts. */
export const BORROW_CREDENTIAL = '__credential';

const TOKEN_FILE_REREAD_MS = 60_000;

/** A key that is equal for connections that can share one login. */
export function loginKey({ user: { as: _as, ...user }, cluster, url }: Connection): string {
  return canonicalJson([user, url.protocol, user.exec?.provideClusterInfo ? cluster : null]);
}

/** The credential of a connection, renewed when it expires or the server refuses it. */
export class Credentials {
  private readonly connection: Connection;
  private readonly onSecret: (secret: string) => void;
  private readonly pending = new Map<'credential', Promise<Credential>>();
  private latest: Credential | undefined;

  constructor(connection: Connection, onSecret: (secret: string) => void) {
    this.connection = connection;
    this.onSecret = onSecret;
  }

  get renewable(): boolean {
    const { user } = this.connection;
    return Boolean(user.tokenFile || (!user.token && (user.exec || user['auth-provider'])));
  }

  current(): Promise<Credential> {
    if (this.latest && Date.now() > (this.latest.expiresAt ?? Number.POSITIVE_INFINITY)) this.discard(this.latest);
    return cachedUnlessFailed(this.pending, 'credential', async () => {
      const credential = await this.obtain();
      this.onSecret(credential.authorization?.split(' ')[1] ?? '');
      // A credential that arrives expired is used for a second anyway. Otherwise every request would fetch a new one.
      if (credential.expiresAt) credential.expiresAt = Math.max(credential.expiresAt, Date.now() + 1000);
      this.latest = credential;
      return credential;
    });
  }

  /** Forgets a refused credential. When many requests fail with the same one, only the first causes a renewal. */
  discard(credential: Credential): void {
    if (this.latest !== credential) return;
    this.latest = undefined;
    this.pending.clear();
  }

  private async obtain(): Promise<Credential> {
    const { user, url } = this.connection;
    // As in kubectl, credentials never travel over plain HTTP.
    if (url.protocol === 'http:') return {};
    const certificate = {
      cert: readPem(user['client-certificate-data'], user['client-certificate'], 'client certificate'),
      key: readPem(user['client-key-data'], user['client-key'], 'client key'),
    };
    if (user.tokenFile) {
      return {
        ...certificate,
        authorization: bearer(readToken(user.tokenFile, user.token)),
        expiresAt: Date.now() + TOKEN_FILE_REREAD_MS,
      };
    }
    if (user.token) return { ...certificate, authorization: bearer(user.token) };
    if (user.username) {
      return {
        ...certificate,
        authorization: `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`,
      };
    }
    if (user.exec && !certificate.cert) {
      const { runExecPlugin } = await import('./exec-plugin.ts');
      const { token, ...rest } = await runExecPlugin(user.exec, this.connection);
      return { ...rest, authorization: token && bearer(token) };
    }
    const provider = user['auth-provider'];
    if (!provider) return certificate;
    if (provider.name !== 'oidc') {
      throw new UserError(
        `the "${provider.name}" auth provider was removed from Kubernetes; use its exec plugin instead`,
      );
    }
    const { oidcToken } = await import('./oidc.ts');
    const { token, expiresAt } = await oidcToken(provider.config ?? {}, this.connection);
    return { ...certificate, authorization: bearer(token), expiresAt };
  }
}

function bearer(token: string): string {
  if (!/^[\x20-\x7e]*$/.test(token.trim()))
    throw new UserError('the bearer token holds a character that a header cannot');
  return `Bearer ${token.trim()}`;
}

function readToken(file: string, fallback: string | undefined): string {
  try {
    return readTextFile(file);
  } catch (error) {
    if (fallback) return fallback;
    throw new UserError(`token file: ${messageOf(error)}`, { cause: error });
  }
}

export function impersonationHeaders({ user }: Connection): Record<string, string | string[]> {
  const headers: Record<string, string | string[]> = {};
  // Node sends a header as Latin-1, and the server reads UTF-8.
  const utf8 = (text: string) => Buffer.from(text).toString('latin1');
  if (user.as) headers['impersonate-user'] = utf8(user.as);
  if (user['as-uid']) headers['impersonate-uid'] = utf8(user['as-uid']);
  if (user['as-groups']?.length) headers['impersonate-group'] = user['as-groups'].map(utf8);
  for (const [key, values] of Object.entries(user['as-user-extra'] ?? {})) {
    headers[`impersonate-extra-${encodeURIComponent(key)}`.toLowerCase()] = values.map(utf8);
  }
  if (
    Object.values(headers)
      .flat()
      .some((value) => /[\r\n\0]/.test(value))
  ) {
    throw new UserError('a user or group to impersonate holds a line break');
  }
  return headers;
}
