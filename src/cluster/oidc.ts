// kubectl's `oidc` auth provider. client-node's version neither sends the client secret nor saves a rotated
// refresh token, which would lock the user out of kubectl.
import { realpathSync, renameSync, writeFileSync } from 'node:fs';
import { isSeq, parseDocument } from 'yaml';
import { messageOf, UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import { readTextFile } from '../core/text-file.ts';
import { type Connection, readPem } from './connection.ts';
import { proxyFor } from './proxy.ts';
import { Transport } from './transport.ts';

const EXPIRY_MARGIN_MS = 10_000;

export async function oidcToken(config: Record<string, string>, connection: Connection) {
  if (expiryOf(config['id-token']) < Date.now()) {
    try {
      Object.assign(config, await refresh(config, connection.requestTimeoutMs));
    } catch (error) {
      throw new UserError(`the OIDC token has expired and cannot be refreshed: ${messageOf(error)}; log in again`);
    }
    if (connection.userSource) save(config, connection.userSource);
  }
  return { token: config['id-token'] ?? '', expiresAt: expiryOf(config['id-token']) };
}

function expiryOf(token = ''): number {
  const claims = Buffer.from(token.split('.')[1] ?? '', 'base64url').toString();
  return Number(/"exp":\s*(\d+)/.exec(claims)?.[1] ?? 0) * 1000 - EXPIRY_MARGIN_MS;
}

async function refresh(config: Record<string, string>, timeoutMs: number): Promise<Record<string, string>> {
  const { 'idp-issuer-url': issuer, 'refresh-token': refreshToken, 'client-id': clientId } = config;
  if (!issuer || !refreshToken || !clientId)
    throw new Error('the kubeconfig has no refresh token, client id or issuer');
  const ca = readPem(config['idp-certificate-authority-data'], config['idp-certificate-authority'], "issuer's CA");

  async function call(address: string, form?: Record<string, string>): Promise<unknown> {
    const url = new URL(address);
    const transport = new Transport({ url, tls: { ca }, proxy: proxyFor(url) });
    const secret = config['client-secret'];
    const client = Buffer.from(`${encodeURIComponent(clientId ?? '')}:${encodeURIComponent(secret ?? '')}`);
    const headers: Record<string, string> = form ? { 'content-type': 'application/x-www-form-urlencoded' } : {};
    if (form && secret) headers.authorization = `Basic ${client.toString('base64')}`;
    const body = form && new URLSearchParams(form).toString();
    const response = await transport
      .send({ method: form ? 'POST' : 'GET', path: url.pathname + url.search, headers, body, timeoutMs })
      .finally(() => transport.close());
    if (response.status !== 200) throw new Error(`${url.host} answered ${response.status}`);
    try {
      return JSON.parse(response.body.toString());
    } catch {
      throw new Error(`${url.host} did not answer with JSON`);
    }
  }

  const endpoint = stringAt(
    await call(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`),
    'token_endpoint',
  );
  if (!endpoint) throw new Error('the issuer names no token endpoint');
  const tokens = await call(endpoint, {
    grant_type: 'refresh_token',
    refresh_token: refreshToken,
    client_id: clientId,
  });
  const idToken = stringAt(tokens, 'id_token');
  if (!idToken) throw new Error('the issuer sent no id_token');
  return { 'id-token': idToken, 'refresh-token': stringAt(tokens, 'refresh_token') ?? refreshToken };
}

function save(config: Record<string, string>, { file, name }: { file: string; name: string }): void {
  try {
    const document = parseDocument(readTextFile(file));
    const users = document.get('users');
    const index = isSeq(users) ? users.items.findIndex((_, at) => document.getIn(['users', at, 'name']) === name) : -1;
    if (index < 0) throw new Error(`user "${name}" is no longer in it`);
    for (const key of ['id-token', 'refresh-token']) {
      document.setIn(['users', index, 'user', 'auth-provider', 'config', key], config[key]);
    }
    const target = realpathSync(file);
    writeFileSync(`${target}.${process.pid}`, document.toString({ lineWidth: 0 }), { mode: 0o600 });
    renameSync(`${target}.${process.pid}`, target);
  } catch (error) {
    throw new UserError(`cannot save the refreshed OIDC token in ${file}: ${messageOf(error)}`, { cause: error });
  }
}
