import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { messageOf, UserError } from '../core/errors.ts';
import type { ContextCounts } from './metrics.ts';
import { asMetrics, METRICS_CONTENT_TYPE } from './metrics.ts';

export interface ListenAddress {
  /** Absent for every address, of IPv4 and IPv6. */
  host?: string;
  port: number;
}

/** `PORT`, `HOST:PORT`, `[IPV6]:PORT` or `*:PORT`. Other machines are served only where the host is spelt out. */
export function parseListenAddress(text: string): ListenAddress {
  const [, ipv6, name, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*|\*)):)?(\d{1,5})$/i.exec(text) ?? [];
  if (port === undefined || Number(port) > 65_535)
    throw new UserError(
      `--listen takes PORT, HOST:PORT or [IPV6]:PORT, such as 9464, or *:9464 for every address, not "${text}"`,
    );
  return { host: name === '*' ? undefined : ipv6 || name || '127.0.0.1', port: Number(port) };
}

/** `/healthz` is about this process: a cluster that is down is no reason to restart it. */
export async function serveMetrics({ host, port }: ListenAddress, counts: () => ContextCounts[]): Promise<Server> {
  const server = createServer(async ({ method, url = '' }, response) => {
    const [path] = url.split('?');
    if (method !== 'GET' && method !== 'HEAD') response.writeHead(405, { allow: 'GET, HEAD' }).end();
    else if (path === '/healthz') response.writeHead(200, { 'content-type': 'text/plain' }).end('ok\n');
    else if (path !== '/metrics') response.writeHead(404).end();
    else response.writeHead(200, { 'content-type': METRICS_CONTENT_TYPE }).end(await asMetrics(counts()));
  });
  await once(server.listen(port, host), 'listening').catch((error) => {
    throw new UserError(`cannot listen on ${host ?? '*'}:${port}: ${messageOf(error)}`);
  });
  return server;
}
