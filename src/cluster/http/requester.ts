// Sends one logical request: with credentials, within a deadline, and again where that is safe.
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import pLimit from 'p-limit';
import { formatDuration } from '../../core/duration.ts';
import { type Json, parseJson, stringifyJson } from '../../core/json.ts';
import { LIMITS } from '../../core/limits.ts';
import type { Log } from '../../core/log.ts';
import { silentLog } from '../../core/log.ts';
import { VERSION } from '../../core/version.ts';
import { ApiError, UnreachableError } from '../api-error.ts';
import { type Credential, Credentials, impersonationHeaders } from '../auth/credentials.ts';
import type { Connection } from '../connection.ts';
import { readPem } from '../pem.ts';
import type { Endpoint } from './dial.ts';
import { isLoopback, proxyFor } from './proxy.ts';
import { type HttpResponse, Transport, TransportError } from './transport.ts';

export interface ApiRequest {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  accept?: string;
  body?: unknown;
  contentType?: string;
  /** A write that does no harm if the server sees it twice. Reads and dry runs always are. */
  repeatable?: boolean;
  /** Fewer tries, for a request that is likely to keep failing. */
  attempts?: number;
  /** The answer is not JSON. */
  text?: boolean;
  /** Ends the request. A write that is on its way still gets its answer, so that its outcome is known. */
  signal?: AbortSignal;
}

export interface Observer {
  log: Log;
  /** Told of each credential, so that it can be masked. */
  onSecret(secret: string): void;
}

type Attempt = { value: Json } | { error: ApiError | TransportError; retryAfterMs?: number };

export const MAX_IN_FLIGHT = 48;
const MAX_ATTEMPTS = 8;
const FIRST_BACKOFF_MS = 40;
const LONGEST_BACKOFF_MS = 1000;
const LONGEST_STALL_MS = 10_000;
const TRANSIENT_STATUSES = new Set([500, 502, 503, 504]);
const NOBODY_THERE = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EHOSTUNREACH', 'ENETUNREACH']);
const TLS_FAULT = /CERT|SSL|TLS|SIGNATURE|ISSUER/;

export class Requester {
  private readonly connection: Connection;
  private readonly log: Log;
  private readonly credentials: Credentials;
  private readonly limit = pLimit(MAX_IN_FLIGHT);
  private transport: { cert: string; open: Transport } | undefined;
  private lastAnswerAt = 0;
  /** Spares queued requests from each waiting out a server that is known to be down. */
  private outage: { error: UnreachableError; until: number } | undefined;

  constructor(connection: Connection, { log, onSecret }: Observer = { log: silentLog, onSecret() {} }) {
    this.connection = connection;
    this.log = log;
    this.credentials = new Credentials(connection, onSecret);
  }

  send(request: ApiRequest): Promise<Json> {
    return this.limit(() => this.sendWithRetries(request));
  }

  /** What a caller needs to open a connection of its own, as a port-forward does. */
  async access(): Promise<{ endpoint: Endpoint; headers: Record<string, string | string[]>; pathPrefix: string }> {
    const credential = await this.credentials.current();
    return { endpoint: this.endpoint(credential), headers: this.headers(credential), pathPrefix: this.pathPrefix };
  }

  get hasAnswered(): boolean {
    return this.lastAnswerAt > 0;
  }

  close(): void {
    this.transport?.open.close();
  }

  private async sendWithRetries(request: ApiRequest): Promise<Json> {
    if (this.outage && Date.now() < this.outage.until) throw this.outage.error;
    const repeatable =
      request.repeatable || !request.method || request.method === 'GET' || Boolean(request.query?.dryRun);
    let credential = await this.credentials.current();
    const startedAt = Date.now();
    const timeoutMs = this.connection.requestTimeoutMs;
    const deadline = timeoutMs ? startedAt + timeoutMs : Number.POSITIVE_INFINITY;
    let renewals = 0;
    for (let attempt = 1; ; attempt++) {
      request.signal?.throwIfAborted();
      // A first try that stalls leaves time for a second, on a new connection.
      const stallMs = repeatable && attempt === 1 ? Math.min(timeoutMs / 2, LONGEST_STALL_MS) : 0;
      const outcome = await this.attempt(request, credential, timeoutMs && Math.max(1, deadline - Date.now()), stallMs);
      if ('value' in outcome) return outcome.value;
      const { error, retryAfterMs } = outcome;
      if (error instanceof ApiError && error.status === 401 && this.credentials.renewable && renewals++ < 2) {
        this.credentials.discard(credential);
        credential = await this.credentials.current();
        continue;
      }
      const backoff = Math.min(FIRST_BACKOFF_MS * 2 ** (attempt - 1), LONGEST_BACKOFF_MS) * (0.5 + Math.random() / 2);
      const wait = Math.max(retryAfterMs ?? 0, backoff);
      if (
        attempt >= (request.attempts ?? MAX_ATTEMPTS) ||
        Date.now() + wait >= deadline ||
        !this.mayRetry(error, repeatable)
      ) {
        throw error instanceof ApiError ? error : this.unreachable(error, startedAt, repeatable);
      }
      await sleep(wait, undefined, { signal: request.signal });
    }
  }

  private mayRetry(error: ApiError | TransportError, repeatable: boolean): boolean {
    if (error instanceof ApiError) return error.status === 429 || (repeatable && TRANSIENT_STATUSES.has(error.status));
    if (TLS_FAULT.test(error.code ?? '') && !this.lastAnswerAt) return false;
    if (NOBODY_THERE.has(error.code ?? '')) return this.lastAnswerAt > 0;
    return repeatable || !error.sent;
  }

  private async attempt(
    request: ApiRequest,
    credential: Credential,
    timeoutMs: number,
    stallMs: number,
  ): Promise<Attempt> {
    const method = request.method ?? 'GET';
    const query = Object.entries(request.query ?? {}).filter(([, value]) => value !== undefined && value !== '');
    const search = query.map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`).join('&');
    const path = this.pathPrefix + request.path + (search && `?${search}`);
    const headers = { ...this.headers(credential), accept: request.accept ?? 'application/json, */*' };
    // Compression pays on a real network, and only costs on loopback.
    const compress = !this.connection.cluster['disable-compression'] && !isLoopback(this.connection.url);
    if (compress) Object.assign(headers, { 'accept-encoding': 'gzip' });
    const body = request.body === undefined ? undefined : stringifyJson(request.body);
    if (body) Object.assign(headers, { 'content-type': request.contentType ?? 'application/json' });
    const transport = this.transportFor(credential);
    const startedAt = Date.now();
    try {
      const signal = method === 'GET' ? request.signal : undefined;
      const response = await transport.send({ method, path, headers, body, timeoutMs, stallMs, signal });
      this.lastAnswerAt = Date.now();
      this.log.debug(`${method} ${path} ${response.status} in ${this.lastAnswerAt - startedAt} ms`);
      if (response.status >= 200 && response.status < 300) return { value: decode(response, request.text) };
      return { error: this.refusal(response, `${method} ${request.path}`), retryAfterMs: retryAfter(response) };
    } catch (error) {
      request.signal?.throwIfAborted();
      if (!(error instanceof TransportError)) throw error;
      this.log.debug(`${method} ${path} failed: ${error.message}`);
      return { error };
    }
  }

  private refusal(response: HttpResponse, what: string): ApiError {
    const { context, url } = this.connection;
    if (response.status === 401) {
      return new ApiError(401, undefined, `${url.host} refused the credentials of context "${context}"; log in again`);
    }
    const fallback = `${url.host} answered ${what} with status ${response.status}`;
    try {
      return new ApiError(response.status, decode(response), fallback);
    } catch {
      return new ApiError(response.status, undefined, fallback);
    }
  }

  private unreachable(cause: TransportError, startedAt: number, repeatable: boolean): UnreachableError {
    const { context, url, requestTimeoutMs } = this.connection;
    const isTls = TLS_FAULT.test(cause.code ?? '');
    const why =
      cause.code === 'ETIMEDOUT' ? `no answer within ${formatDuration(requestTimeoutMs)}` : cause.message.trim();
    const advice = isTls
      ? "check the kubeconfig's certificates"
      : 'check that the cluster is up and the context is the right one';
    const message = `cannot reach the API server at ${url.origin} (context "${context}"): ${why}; ${advice}`;
    const silent = this.lastAnswerAt < startedAt;
    const error = new UnreachableError(message, !isTls && silent, cause);
    if (silent && repeatable) this.outage = { error, until: Date.now() + LONGEST_BACKOFF_MS };
    return error;
  }

  private get pathPrefix(): string {
    return this.connection.url.pathname.replace(/\/+$/, '');
  }

  private headers({ authorization }: Credential): Record<string, string | string[]> {
    const headers = { 'user-agent': `tillerless/${VERSION}`, ...impersonationHeaders(this.connection) };
    return authorization ? { ...headers, authorization } : headers;
  }

  private endpoint({ cert, key }: Credential): Endpoint {
    const { cluster, url } = this.connection;
    const ca = readPem(
      cluster['certificate-authority-data'],
      cluster['certificate-authority'],
      'certificate authority',
    );
    const rejectUnauthorized = cluster['insecure-skip-tls-verify'] !== true;
    const tls = { ca, cert, key, rejectUnauthorized, servername: cluster['tls-server-name'] || undefined };
    return { url, tls, proxy: proxyFor(url, cluster['proxy-url']) };
  }

  /** A client certificate belongs to a connection, so a new one needs a new connection. */
  private transportFor(credential: Credential): Transport {
    const cert = String(credential.cert);
    if (this.transport?.cert !== cert) {
      this.close();
      this.transport = { cert, open: new Transport(this.endpoint(credential)) };
    }
    return this.transport.open;
  }
}

function decode({ headers, body }: HttpResponse, asText = false): Json {
  try {
    const bytes =
      headers['content-encoding'] === 'gzip' ? gunzipSync(body, { maxOutputLength: LIMITS.responseBytes }) : body;
    return asText ? bytes.toString() : parseJson(bytes.toString());
  } catch {
    throw new TransportError('the answer was cut off, or is not JSON', true);
  }
}

function retryAfter({ headers }: HttpResponse): number | undefined {
  const value = headers['retry-after'] ?? '';
  return (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || undefined;
}
