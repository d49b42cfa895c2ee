// kubectl's `oidc` auth provider. A rotated refresh token is saved, or the user would be locked out of kubectl.
import type { ClientAuth } from 'openid-client';
import { isSeq, parseDocument } from 'yaml';
import { onCleanup } from '../../core/cleanup.ts';
import { ifPossible, messageOf, UserError } from '../../core/errors.ts';
import { withFileLock } from '../../core/file-lock.ts';
import { stringAt } from '../../core/json.ts';
import { readTextFile, replaceFile } from '../../core/text-file.ts';
import type { Connection } from '../connection.ts';
import { proxyFor } from '../http/proxy.ts';
import { Transport } from '../http/transport.ts';
import { loadKubeconfig } from '../kubeconfig.ts';
import { readPem } from '../pem.ts';

const EXPIRY_MARGIN_MS = 10_000;

const REFRESH_TIMEOUT_MS = 30_000;

type ProviderConfig = Record<string, string>;
type UserSource = NonNullable<Connection['userSource']>;

export async function oidcToken(
  config: ProviderConfig,
  { userSource, requestTimeoutMs = REFRESH_TIMEOUT_MS }: Connection,
) {
  if (isExpiredLogin(config) && userSource) {
    const renewal = withFileLock(userSource.file, () => renew(config, userSource, requestTimeoutMs));
    // Ctrl-C must not come between spending the old token and saving the new.
    await onCleanup(() => renewal)();
  }
  return { token: config['id-token'] ?? '', expiresAt: expiryOf(config['id-token']) };
}

const isExpiredLogin = (config: ProviderConfig) => expiryOf(config['id-token']) < Date.now();

async function renew(config: ProviderConfig, source: UserSource, timeoutMs: number): Promise<void> {
  // kubectl or another run may have spent our refresh token since the file was read.
  Object.assign(config, loadKubeconfig(source.file).users.get(source.name)?.entry['auth-provider']?.config);
  if (!isExpiredLogin(config)) return;
  try {
    Object.assign(config, await refresh(config, timeoutMs));
  } catch (error) {
    throw new UserError(`the OIDC token has expired and cannot be refreshed: ${messageOf(error)}; log in again`);
  }
  save(config, source);
}

function expiryOf(token = ''): number {
  const claims = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
  return Number(/"exp":\s*(\d+)/.exec(claims)?.[1] ?? 0) * 1000 - EXPIRY_MARGIN_MS;
}

async function refresh(config: ProviderConfig, timeoutMs: number): Promise<ProviderConfig> {
  const {
    'idp-issuer-url': issuer,
    'refresh-token': refreshToken,
    'client-id': clientId,
    'client-secret': secret,
  } = config;
  if (!issuer || !refreshToken || !clientId)
    throw new Error('the kubeconfig has no refresh token, client id or issuer');
  const client = await import('openid-client');
  const ca = readPem(config['idp-certificate-authority-data'], config['idp-certificate-authority'], "issuer's CA");
  let issued: unknown;
  // Authenticates the client as kubectl does. The library's own method also escapes "-" and ".", which some issuers do
  // not unescape.
  const authenticate: ClientAuth = (_server, _client, body, headers) => {
    body.set('client_id', clientId);
    if (secret) headers.set('authorization', `Basic ${btoa([clientId, secret].map(encodeURIComponent).join(':'))}`);
  };
  const provider = await client.discovery(
    new URL(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`),
    clientId,
    undefined,
    authenticate,
    {
      execute: [client.allowInsecureRequests],
      async [client.customFetch](address, { method, headers, body }) {
        const url = new URL(address);
        const transport = new Transport({ url, tls: { ca }, proxy: proxyFor(url) });
        const request = { method, path: url.pathname + url.search, headers, body: body?.toString(), timeoutMs };
        const answer = await transport.send(request).finally(() => transport.close());
        if (answer.status !== 200) throw new Error(`${url.host} answered ${answer.status}`);
        issued = ifPossible(() => JSON.parse(answer.body.toString()));
        return Response.json(issued ?? null);
      },
    },
  );
  // This call spends the old refresh token, so a new ID token is kept even if the library finds fault with it. As with
  // kubectl, the API server is left to validate it.
  await client.refreshTokenGrant(provider, refreshToken).catch((error) => {
    if (!stringAt(issued, 'id_token')) throw error.cause instanceof Error ? error.cause : error;
  });
  const idToken = stringAt(issued, 'id_token');
  if (!idToken) throw new Error('the issuer sent no id_token');
  return { 'id-token': idToken, 'refresh-token': stringAt(issued, 'refresh_token') ?? refreshToken };
}

function save(config: ProviderConfig, { file, name }: UserSource): void {
  try {
    const document = parseDocument(readTextFile(file));
    const users = document.get('users');
    const index = isSeq(users) ? users.items.findIndex((_, at) => document.getIn(['users', at, 'name']) === name) : -1;
    if (index < 0) throw new Error(`user "${name}" is no longer in it`);
    for (const key of ['id-token', 'refresh-token']) {
      document.setIn(['users', index, 'user', 'auth-provider', 'config', key], config[key]);
    }
    replaceFile(file, document.toString({ lineWidth: 0 }));
  } catch (error) {
    throw new UserError(`cannot save the refreshed OIDC token in ${file}: ${messageOf(error)}`, { cause: error });
  }
}
