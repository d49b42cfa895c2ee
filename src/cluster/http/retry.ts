// How long one request may take, and whether and when it is sent again.
import { ApiError } from '../api-error.ts';
import type { HttpRequest, HttpResponse, TransportError } from './transport.ts';

export interface ApiRequest {
  method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  accept?: string;
  body?: unknown;
  contentType?: string;
  /** The write does no harm if the server gets it twice, so it may be retried. Reads and dry runs always may. */
  repeatable?: boolean;
  /** Fewer tries, for a request that is likely to keep failing. */
  attempts?: number;
  /** The answer is not JSON. */
  text?: boolean;
  /** Called for each warning that the server sends with its answer. */
  onWarning?(warning: string): void;
  /** Ends the request. A write that is on its way still gets its answer, so that its outcome is known. */
  signal?: AbortSignal;
}

export type TimeLimits = Pick<HttpRequest, 'timeoutMs' | 'stallMs' | 'connectMs'>;

const MAX_ATTEMPTS = 8;
const FIRST_BACKOFF_MS = 40;
const LONGEST_BACKOFF_MS = 1000;
const TRANSIENT_STATUSES = new Set([500, 502, 503, 504]);
const CONNECTION_FAILURES = new Set(['ECONNREFUSED', 'ENOTFOUND', 'EHOSTUNREACH', 'ENETUNREACH']);

// The limits without --request-timeout. The server itself times out a write after 34 s and anything else after 60 s,
// and answers with an error.
const CONNECT_LIMIT_MS = 30_000;
const ANSWER_LIMIT_MS = 75_000;
const STALL_MS = { read: 10_000, write: 40_000 };
const LONGEST_RETRY_AFTER_MS = 300_000;

export const isTlsFault = ({ code = '' }: TransportError) => /CERT|SSL|TLS|SIGNATURE|ISSUER/.test(code);

export function retryAfterOf({ headers }: HttpResponse): number | undefined {
  const value = headers['retry-after'] ?? '';
  return (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || undefined;
}

export class RetryPolicy {
  readonly startedAt = Date.now();
  readonly isRepeatable: boolean;
  private readonly request: ApiRequest;
  /** The user's limit, which nothing extends. */
  private readonly timeoutMs: number | undefined;
  private deadline: number;
  private count = 0;

  constructor(request: ApiRequest, timeoutMs: number | undefined) {
    this.request = request;
    this.timeoutMs = timeoutMs;
    this.isRepeatable = request.repeatable || this.isRead || Boolean(request.query?.dryRun);
    this.deadline = this.startedAt + ((timeoutMs ?? ANSWER_LIMIT_MS) || Number.POSITIVE_INFINITY);
  }

  private get isRead(): boolean {
    return (this.request.method ?? 'GET') === 'GET';
  }

  next(): TimeLimits {
    const isFirst = ++this.count === 1;
    const timeoutMs = Number.isFinite(this.deadline) ? Math.max(1, this.deadline - Date.now()) : 0;
    // A first try that stalls leaves time for a second, on a new connection. A write may be waiting for a webhook.
    const stall = Math.min((this.timeoutMs ?? Number.POSITIVE_INFINITY) / 2, STALL_MS[this.isRead ? 'read' : 'write']);
    const connectMs = this.timeoutMs === undefined ? CONNECT_LIMIT_MS - (isFirst ? 0 : STALL_MS.read) : 0;
    return { timeoutMs, connectMs, stallMs: this.isRepeatable && isFirst ? stall : 0 };
  }

  /** How long to wait before the next try; `undefined` where there is none. */
  pauseAfter(error: ApiError | TransportError, retryAfterMs: number, serverHasAnswered: boolean): number | undefined {
    if (this.timeoutMs === undefined && retryAfterMs <= LONGEST_RETRY_AFTER_MS)
      this.deadline += Math.max(0, retryAfterMs);
    const backoff = Math.min(FIRST_BACKOFF_MS * 2 ** (this.count - 1), LONGEST_BACKOFF_MS) * (0.5 + Math.random() / 2);
    const wait = Math.max(retryAfterMs, backoff);
    const isExhausted = this.count >= (this.request.attempts ?? MAX_ATTEMPTS) || Date.now() + wait >= this.deadline;
    return !isExhausted && this.mayRetry(error, serverHasAnswered) ? wait : undefined;
  }

  private mayRetry(error: ApiError | TransportError, serverHasAnswered: boolean): boolean {
    if (error instanceof ApiError)
      return error.status === 429 || (this.isRepeatable && TRANSIENT_STATUSES.has(error.status));
    if (isTlsFault(error) && !serverHasAnswered) return false;
    if (CONNECTION_FAILURES.has(error.code ?? '')) return serverHasAnswered;
    if (error.code === 'ETIMEDOUT' && !error.sent && Date.now() - this.startedAt >= CONNECT_LIMIT_MS) return false;
    return this.isRepeatable || !error.sent;
  }
}
