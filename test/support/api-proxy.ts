// A proxy on loopback between the executable and a real API server, to watch requests and to inject faults.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { Agent, createServer, request as httpsRequest } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { onCleanup } from '../../src/core/cleanup.ts';

/** The API server's own certificate, which is valid for 127.0.0.1 and which its kubeconfig trusts. */
export function loopbackCertificate({ caFile }) {
  return { cert: readFileSync(caFile), key: readFileSync(caFile.replace(/crt$/, 'key')) };
}

/** Listens until the tests end, by default on a free loopback port. */
export async function listen(server, address = { host: '127.0.0.1', port: 0 }) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(address), 'listening');
  const stop = onCleanup(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: server.address().port, sockets, stop };
}

export function kubeStatus(code, reason, headers = {}) {
  const body = JSON.stringify({
    kind: 'Status',
    apiVersion: 'v1',
    status: 'Failure',
    code,
    reason,
    message: `injected ${reason}`,
  });
  return { status: code, headers: { 'content-type': 'application/json', ...headers }, body };
}

/**
 * `handle(call)` returns the answer, `{ status, headers, body }`, or nothing to send none. `call.forward()` gives the
 * real server's. A call has `method`, `url`, `headers`, `body`, `isWrite`, and Node's own `request` and `response`.
 */
export async function startProxy(scene, handle = (call) => call.forward(), { http2 = true, prefix = '' } = {}) {
  const { plane } = scene;
  const agent = new Agent({ keepAlive: true, ca: readFileSync(plane.caFile) });
  onCleanup(() => agent.destroy());
  const calls = [];
  async function serve(request, response) {
    const { method } = request;
    const url = request.url.slice(prefix.length);
    const headers = Object.fromEntries(
      Object.entries(request.headers).filter(([name]) => !/^(:|host|connection)/.test(name)),
    );
    const isWrite = method !== 'GET' && !/dryRun=|accessreviews|rulesreviews/.test(url);
    const call = { method, url, headers, isWrite, request, response, body: await buffer(request) };
    call.forward = async () => {
      const outgoing = httpsRequest(plane.server + call.url, { method, headers: call.headers, agent }).end(call.body);
      const [incoming] = await once(outgoing, 'response');
      const { connection: _connection, 'transfer-encoding': _encoding, ...kept } = incoming.headers;
      const answer = { status: incoming.statusCode, headers: kept };
      return { ...answer, body: url.includes('watch=') ? incoming : await buffer(incoming) };
    };
    calls.push(call);
    const answer = request.url.startsWith(prefix) ? await handle(call) : { status: 404, headers: {}, body: '' };
    if (!answer) return;
    const { 'content-length': _length, ...answerHeaders } = answer.headers;
    response.writeHead(answer.status, answerHeaders);
    if (answer.body.pipe) answer.body.on('error', () => {}).pipe(response);
    else response.end(answer.body);
  }
  const options = { ...loopbackCertificate(plane), allowHTTP1: true };
  const server = (http2 ? createSecureServer : createServer)(options, (request, response) => {
    serve(request, response).catch(() => response.destroy());
  });
  const { port, sockets, stop } = await listen(server);
  const url = `https://127.0.0.1:${port}${prefix}`;
  return { url, calls, sockets, stop, env: { KUBECONFIG: scene.kubeconfig({ cluster: { server: url } }) } };
}

/** Runs the executable, and kills it once the server has taken its `write`th write. Says whether it got that far. */
export async function killedAfterWrite(scene, args, write, counts = ({ url }) => !url.includes('/leases')) {
  let seen = 0;
  const proxy = await startProxy(scene, async (call) => {
    const number = call.isWrite && counts(call) ? ++seen : 0;
    if (seen > write) return undefined;
    const answer = await call.forward();
    // The whole group, so that a helm which it started dies with it.
    return number === write ? void process.kill(-run.child.pid, 'SIGKILL') : answer;
  });
  const run = await scene.start(args, { env: proxy.env, stdio: 'ignore', detached: true });
  return (await run.exited) === 137;
}
