// One TCP connection to a pod's port, tunnelled over a WebSocket through the API server and the kubelet.
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import WebSocket from 'ws';
import { messageOf, UserError } from '../core/errors.ts';
import { parseJson } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { ApiError } from './api-error.ts';
import type { Cluster } from './cluster.ts';
import { dial } from './dial.ts';
import { PODS, resourcePath } from './resource.ts';

const PROTOCOL = 'v4.channel.k8s.io';
const DATA_CHANNEL = 0;
// Each channel opens with the port's number.
const PORT_BYTES = 2;

export class Tunnel extends Duplex {
  /** What the node said went wrong, such as a refused connection inside the pod. */
  failure = '';
  /** Settles when the far side has hung up, and `failure` is final. */
  readonly hungUp: Promise<void>;
  private readonly socket: WebSocket;

  constructor(socket: WebSocket) {
    super({ allowHalfOpen: false });
    this.socket = socket;
    const opened = new Set<number | undefined>();
    socket.on('message', (frame: Buffer) => {
      const [channel] = frame;
      const content = frame.subarray(opened.has(channel) ? 1 : 1 + PORT_BYTES);
      if (frame.length > 1) opened.add(channel);
      if (channel !== DATA_CHANNEL) this.failure += content.toString();
      else if (content.length > 0) this.push(content);
    });
    this.hungUp = new Promise((resolve) => socket.once('close', () => resolve()));
    this.hungUp.then(() => this.push(null));
  }

  override _read(): void {}

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    // A failed send shows as the end of the stream.
    this.socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), () => done());
  }

  /** Destroying the stream leaves the WebSocket open, since the node's complaint may still be on its way. */
  close(): void {
    this.destroy();
    this.socket.terminate();
  }
}

/** Rejects with an `ApiError` where the server refuses, and with another `UserError` where it cannot be reached. */
export async function portForward(
  cluster: Cluster,
  pod: KubeObject,
  port: number,
  signal: AbortSignal,
): Promise<Tunnel> {
  const { endpoint, headers, pathPrefix } = await cluster.requester.access();
  const path = `${pathPrefix}${resourcePath(PODS, pod.metadata.namespace ?? '', pod.metadata.name)}/portforward`;
  return new Promise((resolve, reject) => {
    const fail = (error: unknown) => reject(new UserError(messageOf(error), { cause: error }));
    signal.addEventListener('abort', () => fail('the port-forward did not open in time'), { once: true });
    dial(endpoint)
      .then((connection) => {
        const socket = new WebSocket(new URL(`${path}?ports=${port}`, endpoint.url), PROTOCOL, {
          headers: headers as Record<string, string>,
          createConnection: () => connection,
          perMessageDeflate: false,
        });
        const tunnel = new Tunnel(socket);
        if (signal.aborted) queueMicrotask(() => tunnel.close());
        signal.addEventListener('abort', () => tunnel.close(), { once: true });
        socket.on('error', fail).once('open', () => resolve(tunnel));
        socket.once('unexpected-response', async (_, response) => {
          reject(refusal(response.statusCode ?? 0, await text(response).catch(() => '')));
          tunnel.close();
        });
      })
      .catch(fail);
  });
}

function refusal(status: number, body: string): ApiError {
  const fallback = `status ${status}: ${body.trim().slice(0, 300)}`;
  try {
    return new ApiError(status, parseJson(body), fallback);
  } catch {
    return new ApiError(status, undefined, fallback);
  }
}
