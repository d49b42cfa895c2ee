import { UserError } from '../core/errors.ts';
import { type Json, type JsonObject, listAt, objectAt, stringAt } from '../core/json.ts';

/** The server answered with an error status. */
export class ApiError extends UserError {
  readonly status: number;
  /** The `reason` of the Status, such as `NotFound`. Absent where a proxy or gateway answered. */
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
  /** Whether the cluster may no longer exist. False after a TLS failure, since something did answer. */
  readonly mayBeGone: boolean;

  constructor(message: string, mayBeGone: boolean, cause: unknown) {
    super(message, { cause });
    this.mayBeGone = mayBeGone;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Whether the API server itself said NotFound. The 404 page of a gateway does not mean that an object is gone. */
export function isNotFound(error: unknown): boolean {
  return error instanceof ApiError && error.status === 404 && error.reason === 'NotFound';
}

export function isForbidden(error: unknown): boolean {
  return hasStatus(error, 403);
}

/** Whether a write may have been carried out despite this error. Only a read can tell. */
export function mayHaveBeenApplied(error: unknown): boolean {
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
