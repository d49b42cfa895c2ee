// One HTTP/2 connection for all requests, or a pool of HTTP/1.1 ones where the server offers nothing better.
import type { Agent, IncomingHttpHeaders } from 'node:http';
import type { ClientHttp2Session } from 'node:http2';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import type { TLSSocket } from 'node:tls';
import { formatDuration } from '../../core/duration.ts';
import { codeOf, messageOf } from '../../core/errors.ts';
import { formatBytes, LIMITS } from '../../core/limits.ts';
import { dial, type Endpoint } from './dial.ts';

export interface HttpRequest {
  method: string;
  path: string;
  headers: Record<string, string | string[]>;
  body?: string;
  /** The limit for the whole request and its answer; 0 is no limit. */
  timeoutMs: number;
  /** The limit for the gap between two pieces of the answer. */
  stallMs?: number;
  /** The limit for connecting, up to the moment when the request is sent. */
  connectMs?: number;
  signal?: AbortSignal;
}

export interface HttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** The request got no complete answer. */
export class TransportError extends Error {
  /** Whether the server may have acted on the request. */
  readonly sent: boolean;
  readonly code: string | undefined;

  constructor(cause: unknown, sent: boolean) {
    super(messageOf(cause), { cause });
    this.sent = sent;
    this.code = codeOf(cause);
  }
}

interface Pool {
  agent: Agent;
  /** Closes each connection as soon as it is idle. */
  close(): void;
}

type Channel = ClientHttp2Session | Pool;

interface Exchange {
  /** Called once the request is on its way, with the means to abandon it. */
  started(cancel: () => void): void;
  respond(status: number, headers: IncomingHttpHeaders, body: Readable, isWhole: () => boolean): void;
  fail(cause: unknown, sent?: boolean): void;
}

// Node's 64 KiB default would cost a round trip for each 64 KiB of a large answer.
const WINDOW_BYTES = 16 * 1024 * 1024;
const RESET_CODE = { refusedStream: 7, cancel: 8 };

export class Transport {
  readonly endpoint: Endpoint;
  private channel: Promise<Channel> | undefined;

  constructor(endpoint: Endpoint) {
    this.endpoint = endpoint;
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      this.channel ??= this.open();
      const channel = this.channel;
      let cancel: (() => void) | undefined;
      let settled = false;
      const giveUpAfter = (ms = 0) => {
        if (ms <= 0) return undefined;
        return setTimeout(() => {
          // The connection itself may be dead, so later requests get a new one.
          this.retire(channel);
          fail(Object.assign(new Error(`no answer within ${formatDuration(ms)}`), { code: 'ETIMEDOUT' }));
        }, ms);
      };
      const timers = [request.timeoutMs, request.stallMs, request.connectMs].map((ms) => giveUpAfter(ms));
      const [, stall, connecting] = timers;
      const abort = () => fail('it was cancelled');
      request.signal?.addEventListener('abort', abort);
      const settle = () => {
        settled = true;
        request.signal?.removeEventListener('abort', abort);
        for (const timer of timers) clearTimeout(timer);
      };
      const fail = (cause: unknown, sent = cancel !== undefined) => {
        if (settled) return;
        settle();
        cancel?.();
        reject(new TransportError(cause, sent));
      };
      const exchange: Exchange = {
        fail,
        started(abandon) {
          cancel = abandon;
          clearTimeout(connecting);
        },
        respond(status, headers, body, isWhole) {
          const chunks: Buffer[] = [];
          let size = 0;
          body.on('data', (chunk: Buffer) => {
            stall?.refresh();
            chunks.push(chunk);
            size += chunk.length;
            if (size > LIMITS.responseBytes) fail(`the answer is larger than ${formatBytes(LIMITS.responseBytes)}`);
          });
          body.on('end', () => {
            if (!isWhole() || size < Number(headers['content-length'] ?? 0)) return fail('the answer was cut off');
            settle();
            resolve({ status, headers, body: Buffer.concat(chunks, size) });
          });
        },
      };
      channel
        .then((open) => {
          if (settled) return undefined;
          return 'ping' in open
            ? sendHttp2(open, request, exchange)
            : sendHttp1(open.agent, this.endpoint, request, exchange);
        })
        .catch((error) => {
          this.retire(channel);
          fail(error);
        });
    });
  }

  close(): void {
    if (this.channel) this.retire(this.channel);
  }

  /** Stops using the channel for new requests. Requests that are under way on it may still finish. */
  private retire(channel: Promise<Channel>): void {
    if (this.channel !== channel) return;
    this.channel = undefined;
    channel.then(
      (open) => open.close(),
      () => {},
    );
  }

  private open(): Promise<Channel> {
    // node:http2 is loaded during the TLS handshake, so that loading it does not delay the first request.
    const steps = [dial(this.endpoint, ['h2', 'http/1.1']), setImmediate().then(() => import('node:http2'))] as const;
    const channel: Promise<Channel> = Promise.all(steps).then<Channel>(([socket, { connect }]) => {
      if ((socket as TLSSocket).alpnProtocol !== 'h2') return pool(this.endpoint, socket);
      const session = connect(this.endpoint.url.origin, {
        createConnection: () => socket,
        settings: { initialWindowSize: WINDOW_BYTES, enablePush: false },
        maxSessionMemory: 512,
      });
      // Node would wait for the other side to close too, which a gateway need never do.
      socket.once('finish', () => socket.destroy());
      session.once('connect', () => session.destroyed || session.setLocalWindowSize(4 * WINDOW_BYTES));
      for (const event of ['error', 'goaway', 'close']) session.on(event, () => this.retire(channel));
      return session;
    });
    return channel;
  }
}

function sendHttp2(session: ClientHttp2Session, request: HttpRequest, exchange: Exchange): void {
  const { method, path, headers, body } = request;
  const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  const stream = session.request(
    { ':method': method, ':path': path, ...headers, ...length },
    { endStream: body === undefined },
  );
  exchange.started(() => stream.close(RESET_CODE.cancel));
  holdProcessDuring(stream, session);
  const fail = (cause: unknown) => exchange.fail(cause, stream.rstCode !== RESET_CODE.refusedStream);
  stream.on('error', fail);
  stream.on('close', () => fail('the connection was closed'));
  stream.on('response', (answer) => exchange.respond(answer[':status'] ?? 0, answer, stream, () => !stream.rstCode));
  if (body !== undefined) stream.end(body);
}

const openStreams = new WeakMap<ClientHttp2Session, number>();

/** An idle connection does not keep the process alive, as in Node's own pool. */
function holdProcessDuring(stream: Readable, session: ClientHttp2Session): void {
  function count(change: number): void {
    const open = (openStreams.get(session) ?? 0) + change;
    openStreams.set(session, open);
    if (open > 0) session.ref();
    else session.unref();
  }
  count(1);
  stream.once('close', () => count(-1));
}

async function pool(endpoint: Endpoint, first: Socket): Promise<Pool> {
  const { Agent } = await import('node:http');
  const agent = new Agent({ keepAlive: true });
  const spare = [first];
  agent.createConnection = (_options, done) => {
    const socket = spare.pop();
    if (socket && !socket.destroyed) return socket;
    dial(endpoint).then(
      (dialled) => done?.(null, dialled),
      (error) => done?.(error, first),
    );
    return undefined;
  };
  function close(): void {
    agent.maxFreeSockets = 0;
    for (const socket of [...spare, ...Object.values(agent.freeSockets).flat()]) socket?.destroy();
  }
  return { agent, close };
}

async function sendHttp1(agent: Agent, { url }: Endpoint, request: HttpRequest, exchange: Exchange): Promise<void> {
  const http = await import('node:http');
  const { method, path, body } = request;
  const length = body === undefined ? {} : { 'content-length': Buffer.byteLength(body) };
  const outgoing = http.request({ agent, method, path, headers: { ...request.headers, ...length, host: url.host } });
  exchange.started(() => outgoing.destroy());
  outgoing.on('error', exchange.fail);
  outgoing.on('response', (incoming) => {
    incoming.on('error', exchange.fail);
    exchange.respond(incoming.statusCode ?? 0, incoming.headers, incoming, () => incoming.complete);
  });
  outgoing.end(body);
}
