// Shares our login with child programs, such as Helm. A child that logged in by itself would prompt the user again, and
// could spend a single-use refresh token. So its kubeconfig names this executable as its credential plugin, and the
// plugin asks the parent process over loopback.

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

// The newest version of this API that Tiller also supports.
const API_VERSION = 'client.authentication.k8s.io/v1beta1';
const LENDER_VARIABLE = 'TILLERLESS_LENDER';

/** Serves the credentials until this process ends. Gives the `exec` entry for the child's kubeconfig. */
export async function lendCredentials(credentials: Credentials): Promise<ExecEntry> {
  // Log in first, so that a failure is reported in our words and not in the child's.
  await credentials.current();
  const password = randomUUID();
  const lentTo = new Map<string, Credential>();
  async function answer(request: string): Promise<JsonObject> {
    const [given, borrower = ''] = request.split(' ');
    if (given !== password) return { error: 'it has ended' };
    // A child asks a second time only when its credential was refused or has expired.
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

/** Runs in the plugin process: asks the parent for the credential, and gives the ExecCredential to print. */
export async function borrowCredential(): Promise<string> {
  const [port, password] = process.env[LENDER_VARIABLE]?.split(' ') ?? [];
  const socket = connect(Number(port ?? 0), '127.0.0.1');
  socket.write(`${password} ${process.ppid}`);
  const answer = await text(socket).catch(() => '{"error":"it has ended"}');
  const error = stringAt(parseJson(answer), 'error');
  if (error) throw new UserError(`the run that holds the login gave no credential: ${error}`);
  return answer;
}
