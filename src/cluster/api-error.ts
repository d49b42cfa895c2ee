import { UserError } from '../core/errors.ts';
import { type Json, type JsonObject, listAt, objectAt, stringAt } from '../core/json.ts';

/** The server answered, and said no. */
export class ApiError extends UserError {
  readonly status: number;
  /** Kubernetes' own word, such as `NotFound`; absent where something in between answered. */
  readonly reason: string | undefined;
  readonly details: JsonObject;

  constructor(status: number, body: Json | undefined, fallback: string) {
    super(stringAt(body, 'message') || fallback);
    this.status = status;
    this.reason = stringAt(body, 'kind') === 'Status' ? stringAt(body, 'reason') : undefined;
    this.details = objectAt(body, 'details');
  }

  get causes(): { reason: string; field: string; message: string }[] {
    return listAt(this.details, 'causes').map((cause) => ({
      reason: stringAt(cause, 'reason') ?? '',
      field: stringAt(cause, 'field') ?? '',
      message: stringAt(cause, 'message') ?? '',
    }));
  }
}

/** The server did not answer. */
export class UnreachableError extends UserError {
  /** False where something answered but TLS failed: that cluster is not gone. */
  readonly mayBeGone: boolean;

  constructor(message: string, mayBeGone: boolean, cause: unknown) {
    super(message, { cause });
    this.mayBeGone = mayBeGone;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Only the API server's own word counts: the 404 page of a gateway does not mean that an object is gone. */
export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.status === 404 && error.reason === 'NotFound';
}

export function isForbidden(error: unknown): boolean {
  return hasStatus(error, 403);
}

/** A write that fails like this may have been carried out all the same; only a read can tell. */
export function mayHaveLanded(error: unknown): boolean {
  return error instanceof UnreachableError || hasStatus(error, 500, 502, 503, 504);
}

/** Resolves to `undefined` where the request fails in a way that `tolerated` accepts. */
export async function unless<T>(tolerated: (error: unknown) => boolean, request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (tolerated(error)) return undefined;
    throw error;
  }
}

export function unexpectedAnswer(path: string): ApiError {
  return new ApiError(502, undefined, `the answer to ${path} is not a Kubernetes object; is a gateway in the way?`);
}

export function isAlreadyExists(error: unknown): boolean {
  return error instanceof ApiError && error.reason === 'AlreadyExists';
}
