import { connect, isIP, type Socket } from 'node:net';
import nodeTls, { type ConnectionOptions } from 'node:tls';
import { hostOf, portOf, tunnel } from './proxy.ts';
import { authoritiesFor } from './trust.ts';

export interface Endpoint {
  url: URL;
  tls: Pick<ConnectionOptions, 'ca' | 'cert' | 'key' | 'rejectUnauthorized' | 'servername'>;
  proxy?: URL;
}

// Frees the socket of a server that accepts a connection and then stays silent. Requests time out sooner than this.
const LONGEST_HANDSHAKE_MS = 120_000;

/** A ready connection to the endpoint: through its proxy, and with TLS offering `protocols` for an https URL. */
export async function dial({ url, tls, proxy }: Endpoint, protocols = ['http/1.1']): Promise<Socket> {
  const host = hostOf(url);
  const socket = proxy ? await tunnel(proxy, url) : await ready(connect({ host, port: portOf(url) }), 'connect');
  socket.setNoDelay(true).setKeepAlive(true, 30_000);
  if (url.protocol === 'http:') return socket;
  const name = tls.servername ?? host;
  const secure = nodeTls.connect({
    ...tls,
    ca: authoritiesFor(tls),
    socket,
    servername: isIP(name) ? undefined : name,
    checkServerIdentity: (_, certificate) => nodeTls.checkServerIdentity(name, certificate),
    // Go trusts whatever the kubeconfig names, even a certificate that is not a root.
    allowPartialTrustChain: true,
    ALPNProtocols: protocols,
  });
  return ready(secure, 'secureConnect');
}

function ready(socket: Socket, event: string): Promise<Socket> {
  const giveUp = () => socket.destroy(Object.assign(new Error('the handshake got no answer'), { code: 'ETIMEDOUT' }));
  socket.setTimeout(LONGEST_HANDSHAKE_MS, giveUp);
  return new Promise((resolve, reject) =>
    socket.on('error', reject).once(event, () => resolve(socket.setTimeout(0, giveUp))),
  );
}
