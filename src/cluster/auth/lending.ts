// A child program that logged in by itself would prompt again, and spend a single-use refresh token. So its kubeconfig
// names this program as its credential plugin, and that asks the run which holds the login.

import { randomUUID } from 'node:crypto';
import { once as nextEvent } from 'node:events';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { messageOf, UserError } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import { parseJson, stringAt } from '../../core/json.ts';
import { isPackaged } from '../../core/program.ts';
import type { ExecEntry } from '../kubeconfig.ts';
import type { Credential, Credentials } from './credentials.ts';
import { BORROW_CREDENTIAL } from './credentials.ts';

// The newest version that Tiller knows too.
const API_VERSION = 'client.authentication.k8s.io/v1beta1';
const LENDER_VARIABLE = 'TILLERLESS_LENDER';

/** The plugin by which a child gets these credentials, for as long as this process lives. */
export async function lendCredentials(credentials: Credentials): Promise<ExecEntry> {
  // Fails here, with our own message, where the login does.
  await credentials.current();
  const password = randomUUID();
  const lentTo = new Map<string, Credential>();
  async function answer(request: string): Promise<JsonObject> {
    const [given, borrower = ''] = request.split(' ');
    if (given !== password) return { error: 'it has ended' };
    // A program asks again only when what it has was refused, or has expired.
    const earlier = lentTo.get(borrower);
    if (earlier) credentials.discard(earlier);
    const credential = await credentials.current();
    lentTo.set(borrower, credential);
    return asExecCredential(credential);
  }
  const server = createServer((socket) => {
    socket
      .on('error', () => {})
      .once('data', async (request) => {
        socket.end(JSON.stringify(await answer(String(request)).catch((error) => ({ error: messageOf(error) }))));
      });
  });
  await nextEvent(server.listen(0, '127.0.0.1').unref(), 'listening');
  const { port } = server.address() as { port: number };
  const script = (await isPackaged()) ? [] : process.argv.slice(1, 2);
  return {
    apiVersion: API_VERSION,
    command: process.execPath,
    args: [...script, BORROW_CREDENTIAL],
    env: [{ name: LENDER_VARIABLE, value: `${port} ${password}` }],
    interactiveMode: 'Never',
  };
}

function asExecCredential({ authorization, cert, key, expiresAt }: Credential): JsonObject {
  const status = {
    token: authorization?.replace(/^Bearer /, ''),
    clientCertificateData: cert?.toString(),
    clientKeyData: key?.toString(),
    expirationTimestamp: expiresAt && new Date(expiresAt).toISOString(),
  };
  return { apiVersion: API_VERSION, kind: 'ExecCredential', status };
}

/** The plugin's side. Gives what it must print. */
export async function borrowCredential(): Promise<string> {
  const [port, password] = process.env[LENDER_VARIABLE]?.split(' ') ?? [];
  const socket = connect(Number(port ?? 0), '127.0.0.1');
  socket.write(`${password} ${process.ppid}`);
  const answer = await text(socket).catch(() => '{"error":"it has ended"}');
  const error = stringAt(parseJson(answer), 'error');
  if (error) throw new UserError(`the run that holds the login gave no credential: ${error}`);
  return answer;
}
