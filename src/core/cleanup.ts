type Cleanup = () => void | Promise<void>;

const pending = new Set<() => Promise<void>>();

/** Registers work that must also happen on Ctrl-C. Call the result to do the work now; it runs only once. */
export function onCleanup(cleanup: Cleanup): () => Promise<void> {
  let running: Promise<void> | undefined;
  const run = () => {
    running ??= (async () => cleanup())().finally(() => pending.delete(run));
    return running;
  };
  pending.add(run);
  return run;
}

/** Unregisters a cleanup that `onCleanup` returned, so that it no longer runs by itself at exit. */
export function cancelCleanup(cleanup: () => Promise<void>): void {
  pending.delete(cleanup);
}

let onlyReads = false;

/** Declares that this command writes nothing, so that on a signal there is nothing to finish or undo. */
export function declareReadOnly(): void {
  onlyReads = true;
}

export const isReadOnly = () => onlyReads;

/**
 * Whether the process may exit without its cleanups. A read-only command leaves at most a temporary folder, which the
 * next run removes.
 */
export const mayExitWithoutCleanup = () => onlyReads || pending.size === 0;

/** Runs what is still registered, newest first. One that fails does not stop the others. */
export async function runCleanups(): Promise<void> {
  while (pending.size > 0) await Promise.allSettled([[...pending].at(-1)?.()]);
}
