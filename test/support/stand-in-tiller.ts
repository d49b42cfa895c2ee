// Stands in for Tiller where TILLER_BIN is not set. It takes Tiller's flags, and replays what a real v2.17.0 sent.
import { readFileSync } from 'node:fs';
import { createServer as createProbeServer } from 'node:http';
import { createSecureServer, createServer } from 'node:http2';
import { join } from 'node:path';

const VERSION_REPLY = Buffer.from(
  '000000003c0a3a0a0776322e31372e301228613639306261643938616634356230313562643364613161343166363231386231613435316462651a05636c65616e',
  'hex',
);
const { env } = process;
const flags = Object.fromEntries(process.argv.slice(2).map((word) => word.replace(/^--?/, '').split('=')));
const read = (flag, file) => readFileSync(flags[flag] ?? join(env.TILLER_TLS_CERTS, file));
const verifies = 'tls-verify' in flags || Boolean(env.TILLER_TLS_VERIFY);
const server =
  verifies || 'tls' in flags
    ? createSecureServer({
        cert: read('tls-cert', 'tls.crt'),
        key: read('tls-key', 'tls.key'),
        ...(verifies && { ca: read('tls-ca-cert', 'ca.crt'), requestCert: true }),
      })
    : createServer();

server.on('stream', (stream, headers) => {
  const head = { ':status': 200, 'content-type': 'application/grpc' };
  stream.on('error', () => {}).resume();
  if (headers[':path'].endsWith('/GetVersion')) {
    stream.respond(head, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' })).end(VERSION_REPLY);
    return;
  }
  const client = headers['x-helm-api-client'] ?? '';
  const refusal =
    client === 'v2.17.0' ? env.STAND_IN_REFUSAL : `incompatible versions client[${client}] server[v2.17.0]`;
  stream.respond(
    { ...head, 'grpc-status': refusal ? '2' : '0', 'grpc-message': encodeURI(refusal ?? '') },
    { endStream: true },
  );
});

for (const [listener, address] of [
  [server, flags.listen],
  [createProbeServer((_, response) => response.end()), flags['probe-listen']],
]) {
  const [host, port] = address.split(':');
  listener.listen(Number(port), host || undefined);
}
