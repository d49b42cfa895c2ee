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
import { ApiError, hasStatus, UnreachableError } from '../api-error.ts';
import { type Credential, Credentials, impersonationHeaders } from '../auth/credentials.ts';
import type { Connection } from '../connection.ts';
import { readPem } from '../pem.ts';
import type { Endpoint } from './dial.ts';
import { isLoopback, proxyFor } from './proxy.ts';
import { sendFollowingRedirects } from './redirects.ts';
import type { ApiRequest, TimeLimits } from './retry.ts';
import { isTlsFault, RetryPolicy, retryAfterOf } from './retry.ts';
import { type HttpResponse, Transport, TransportError } from './transport.ts';

type Attempt = { value: Json } | { error: ApiError | TransportError; retryAfterMs?: number };

const MAX_IN_FLIGHT = 48;
const REPORTED_WAIT_MS = 3000;
const OUTAGE_REMEMBERED_MS = 1000;

export class Requester {
  private readonly connection: Connection;
  private readonly log: Log;
  readonly credentials: Credentials;
  private readonly limit = pLimit(MAX_IN_FLIGHT);
  private transport: { cert: string; open: Transport } | undefined;
  private lastAnswerAt = 0;
  /**
   * Set while the server is known to be down, so that queued requests fail at once and do not each wait for a timeout.
   */
  private outage: { error: UnreachableError; until: number } | undefined;

  constructor(connection: Connection, log = silentLog, credentials = new Credentials(connection, () => {})) {
    this.connection = connection;
    this.log = log;
    this.credentials = credentials;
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
    let credential = await this.credentials.current();
    const retries = new RetryPolicy(request, this.connection.requestTimeoutMs);
    for (let renewals = 0; ; ) {
      request.signal?.throwIfAborted();
      const outcome = await this.attempt(request, credential, retries.next());
      if ('value' in outcome) return outcome.value;
      const { error, retryAfterMs = 0 } = outcome;
      if (hasStatus(error, 401) && this.credentials.renewable && renewals++ < 2) {
        this.credentials.discard(credential);
        credential = await this.credentials.current();
        continue;
      }
      const wait = retries.pauseAfter(outcome.error, retryAfterMs, this.hasAnswered);
      if (wait === undefined)
        throw outcome.error instanceof ApiError ? outcome.error : this.unreachable(outcome.error, retries);
      if (retryAfterMs > REPORTED_WAIT_MS) this.log.progress(`the API server asks to wait ${formatDuration(wait)}`);
      await sleep(wait, undefined, { signal: request.signal });
    }
  }

  private async attempt(request: ApiRequest, credential: Credential, limits: TimeLimits): Promise<Attempt> {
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
      const response = await sendFollowingRedirects(transport, { method, path, headers, body, signal, ...limits });
      this.lastAnswerAt = Date.now();
      this.log.debug(`${method} ${path} ${response.status} in ${this.lastAnswerAt - startedAt} ms`);
      for (const [, warning = ''] of String(response.headers.warning ?? '').matchAll(
        /\b299 \S+ "((?:[^"\\]|\\.)*)"/g,
      )) {
        request.onWarning?.(Buffer.from(warning.replace(/\\(.)/g, '$1'), 'latin1').toString());
      }
      if (response.status >= 200 && response.status < 300) return { value: decode(response, request.text) };
      return { error: this.refusal(response, `${method} ${request.path}`), retryAfterMs: retryAfterOf(response) };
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

  private unreachable(cause: TransportError, { startedAt, isRepeatable }: RetryPolicy): UnreachableError {
    const { context, url, requestTimeoutMs } = this.connection;
    const [server, timedOut] = [`the API server at ${url.origin} (context "${context}")`, cause.code === 'ETIMEDOUT'];
    const why = timedOut
      ? `no answer within ${formatDuration(requestTimeoutMs ?? Date.now() - startedAt)}`
      : cause.message.trim();
    const advice = isTlsFault(cause)
      ? "check the kubeconfig's certificates"
      : 'check that the cluster is up and the context is the right one';
    const message =
      timedOut && cause.sent && this.hasAnswered
        ? `${server} took a request, and gave ${why}; a webhook may be slow, so allow more with --request-timeout`
        : `cannot reach ${server}: ${why}; ${advice}`;
    const silent = this.lastAnswerAt < startedAt;
    const error = new UnreachableError(message, !isTlsFault(cause) && silent, cause);
    if (silent && isRepeatable) this.outage = { error, until: Date.now() + OUTAGE_REMEMBERED_MS };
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
