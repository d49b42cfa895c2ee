/** A failure that the user can act on. Its message names the object, the cause and what to do; it ends in exit 2. */
export class UserError extends Error {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a Node system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === 'string' ? code : undefined;
}

/** Lets a promise be started early and awaited late, or never, without an unhandled rejection. */
export function startEarly<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

const FILE_FAILURES: Record<string, string> = {
  ENOENT: 'no such file or folder',
  EISDIR: 'it is a folder, not a file',
  EACCES: 'permission denied',
  EROFS: 'it is read-only',
  ENOSPC: 'the disk is full',
};

export function fileFailure(error: unknown): string {
  return FILE_FAILURES[codeOf(error) ?? ''] ?? messageOf(error);
}

export const isUserError = (error: unknown): error is UserError => error instanceof UserError;

/** The result, or the failure where it is one that the user can act on. */
export function orUserError<T>(work: Promise<T>): Promise<T | UserError> {
  return work.catch((error) => (isUserError(error) ? error : Promise.reject(error)));
}

/**
 * Turns a bug into a `UserError`, so that other work can go on. The message is left out, since it may quote a secret.
 */
export function asUserError(error: unknown, signal?: AbortSignal): UserError {
  signal?.throwIfAborted();
  if (isUserError(error)) return error;
  const name = codeOf(error) ?? (error instanceof Error ? error.name : 'error');
  return new UserError(`unexpected ${name}. This is a bug; please report it`, { cause: error });
}

/** The result of `work`, or `undefined` if it throws. */
export function ifPossible<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Like `Promise.all`, but lets all finish before the first failure is thrown. */
export async function allFinished<T>(work: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
