import { BlockList, isIP, type Socket } from 'node:net';
import { UserError } from '../../core/errors.ts';
import { authoritiesFor } from './trust.ts';

export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, '');
export const portOf = (url: URL): number => Number(url.port || (url.protocol === 'https:' ? 443 : 80));
export const isLoopback = (url: URL): boolean => /^(localhost|127(\.\d+){3}|::1)$/.test(hostOf(url));

/** The kubeconfig's proxy, else the environment's by Go's rules, which never proxy loopback. */
export function proxyFor(url: URL, configured?: string, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const named = url.protocol === 'https:' ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  const exempt =
    !named || isLoopback(url) || (env.NO_PROXY || env.no_proxy || '').split(',').some((rule) => exempts(rule, url));
  const address = configured || (exempt ? undefined : named);
  if (!address) return undefined;
  const spelled = address.includes('://') ? address : `http://${address}`;
  if (URL.canParse(spelled) && /^(https?|socks5h?):/i.test(spelled)) return new URL(spelled);
  throw new UserError('the proxy address is not an http, https or socks5 URL');
}

function exempts(written: string, url: URL): boolean {
  const rule = written.trim().toLowerCase();
  const host = hostOf(url);
  if (rule === '*' || rule === host) return true;
  const [network = '', bits] = rule.split('/');
  if (bits !== undefined) {
    const version = isIP(network);
    if (!version || version !== isIP(host) || !(Number(bits) <= (version === 4 ? 32 : 128))) return false;
    const family = version === 4 ? 'ipv4' : 'ipv6';
    const subnet = new BlockList();
    subnet.addSubnet(network, Number(bits), family);
    return subnet.check(host, family);
  }
  const [, name = '', port] = /^\*?\[?(.*?)\]?(?::(\d+))?$/.exec(rule) ?? [];
  if (!name || (port && Number(port) !== portOf(url))) return false;
  return host === name || host.endsWith(name.startsWith('.') ? name : `.${name}`);
}

/** A TCP connection to `url` through an HTTP CONNECT or SOCKS5 proxy. */
export async function tunnel(proxy: URL, url: URL): Promise<Socket> {
  const [userId, password] = [decodeURIComponent(proxy.username), decodeURIComponent(proxy.password)];
  if (proxy.protocol.startsWith('socks')) {
    const { SocksClient } = await import('socks');
    const { socket } = await SocksClient.createConnection({
      command: 'connect',
      proxy: { type: 5, host: hostOf(proxy), port: Number(proxy.port || 1080), userId, password },
      destination: { host: hostOf(url), port: portOf(url) },
    });
    return socket;
  }
  const isSecure = proxy.protocol === 'https:';
  const { request } = await (isSecure ? import('node:https') : import('node:http'));
  const ca = isSecure ? authoritiesFor() : undefined;
  const target = `${url.hostname}:${portOf(url)}`;
  const headers: Record<string, string> = { host: target };
  if (userId) headers['proxy-authorization'] = `Basic ${Buffer.from(`${userId}:${password}`).toString('base64')}`;
  return new Promise((resolve, reject) => {
    request({ host: hostOf(proxy), port: portOf(proxy), method: 'CONNECT', path: target, headers, agent: false, ca })
      .once('error', (error) => reject(new Error(`proxy ${proxy.host}: ${error.message}`)))
      .once('connect', ({ statusCode }, socket: Socket) => {
        if (statusCode === 200) return resolve(socket);
        socket.destroy();
        reject(new Error(`proxy ${proxy.host} refused the tunnel with ${statusCode}`));
      })
      .end();
  });
}
