type Cleanup = () => void | Promise<void>;

const pending = new Set<() => Promise<void>>();

/** Registers work that must also happen on Ctrl-C. The result does it now; it is done only once. */
export function onCleanup(cleanup: Cleanup): () => Promise<void> {
  let running: Promise<void> | undefined;
  const run = () => {
    running ??= (async () => cleanup())().finally(() => pending.delete(run));
    return running;
  };
  pending.add(run);
  return run;
}

/** Takes back what `onCleanup` returned: it now happens only if it is called. */
export function cancelCleanup(cleanup: () => Promise<void>): void {
  pending.delete(cleanup);
}

let onlyReads = false;

/** For a command that has no write to finish or undo when it is told to stop. */
export function declareReadOnly(): void {
  onlyReads = true;
}

export const isReadOnly = () => onlyReads;

/** Whether the process may end on the spot. A command that only reads leaves at most a folder, which the next run removes. */
export const mayEndAtOnce = () => onlyReads || pending.size === 0;

/** Runs what is still registered, newest first. One that fails does not stop the others. */
export async function runCleanups(): Promise<void> {
  while (pending.size > 0) await Promise.allSettled([[...pending].at(-1)?.()]);
}
