// Port-forwards and logs, through client-node. That library is slow to load, so import this file only when it is
// needed.
import { Duplex, PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { KubeConfig, Log as PodLog, PortForward } from '@kubernetes/client-node';
import { UserError } from '../core/errors.ts';
import type { KubeObject } from '../manifest/object.ts';
import { ApiError } from './api-error.ts';
import type { Cluster } from './cluster.ts';
import { authoritiesFor } from './http/trust.ts';

/** A KubeConfig that takes its login, proxy and trusted CAs from our own connection. */
async function kubeConfigOf({ connection, requester }: Cluster): Promise<KubeConfig> {
  const { endpoint, headers } = await requester.access();
  const { cert, key, servername, rejectUnauthorized } = endpoint.tls;
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'cluster',
      server: connection.url.href.replace(/\/+$/, ''),
      skipTLSVerify: !rejectUnauthorized || connection.url.protocol === 'http:',
      tlsServerName: servername,
      proxyUrl: endpoint.proxy?.href,
    },
    { name: 'user' },
  );
  config.addAuthenticator({
    isAuthProvider: () => true,
    applyAuthentication: async (_user, options) =>
      void Object.assign(options, { ca: authoritiesFor(endpoint.tls), cert, key, headers }),
  });
  // Logs are read with fetch, which would join the groups to impersonate into one.
  const createDispatcher = Reflect.get(config, 'createDispatcher').bind(config);
  const withOurHeaders = (dispatch: (...args: unknown[]) => boolean) => (request: object, handler: unknown) =>
    dispatch({ ...request, headers }, handler);
  return Object.assign(config, {
    createDispatcher: (...args: unknown[]) => createDispatcher(...args)?.compose(withOurHeaders),
  });
}

/** The last lines of a container's log. Empty where they cannot be had in time. */
export async function readLog(
  cluster: Cluster,
  { metadata }: KubeObject,
  container: string,
  options: { previous: boolean; tailLines: number },
  timeoutMs: number,
): Promise<string> {
  const lines = new PassThrough().on('pipe', (source) => source.on('error', () => lines.end()));
  const reading = new PodLog(await kubeConfigOf(cluster))
    .log(metadata.namespace ?? '', metadata.name, container, lines, options)
    .then(
      () => text(lines),
      () => '',
    );
  return Promise.race([reading, sleep(timeoutMs, '', { ref: false, signal: cluster.signal })]);
}

export interface Tunnel {
  stream: Duplex;
  /** The node's error message, such as a refused connection inside the pod. Resolves once the tunnel has closed. */
  nodeError: Promise<string>;
  close(): void;
}

/** One TCP connection to a pod's port. Rejects with an `ApiError` where the server refuses. */
export async function portForward(cluster: Cluster, { metadata }: KubeObject, port: number): Promise<Tunnel> {
  const [readable, writable, errors] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const forwarder = new PortForward(await kubeConfigOf(cluster));
  const opened = await forwarder
    .portForward(metadata.namespace ?? '', metadata.name, [port], readable, errors, writable)
    .catch(({ message }) => {
      const status = /^Unexpected server response: (\d+)/.exec(message)?.[1];
      throw status
        ? new ApiError(Number(status), undefined, `pods/portforward was refused with status ${status}`)
        : new UserError(message);
    });
  const socket = typeof opened === 'function' ? opened() : opened;
  socket?.once('close', () => [readable, errors].map((stream) => stream.end()));
  const stream = Duplex.from({ readable, writable });
  // A TLS or HTTP/2 client on top of this stream must learn that the pod has closed the connection.
  stream.once('end', () => stream.destroy()).on('error', () => {});
  return { stream, nodeError: text(errors), close: () => socket?.terminate() };
}
