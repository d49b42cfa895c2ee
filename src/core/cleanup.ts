import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

type Cleanup = () => void | Promise<void>;

const pending = new Set<() => Promise<void>>();
const interruption = new AbortController();

/** Aborted when the process is told to stop. Long waits listen to it, so that no new work starts. */
export const interrupted: AbortSignal = interruption.signal;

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

/** Runs what is still registered, newest first. One that fails does not stop the others. */
export async function runCleanups(): Promise<void> {
  while (pending.size > 0) await Promise.allSettled([[...pending].at(-1)?.()]);
}

export function interrupt(): Promise<void> {
  interruption.abort();
  return runCleanups();
}

export interface PrivateFolder {
  path: string;
  remove(): Promise<void>;
  /** Lets it outlive the process. */
  keep(): void;
}

/** A folder that only this user can read, removed at the latest when the process ends. */
export function privateFolder(): PrivateFolder {
  const path = mkdtempSync(join(tmpdir(), 'tillerless-'));
  const remove = onCleanup(() => rmSync(path, { recursive: true, force: true, maxRetries: 3 }));
  return { path, remove, keep: () => cancelCleanup(remove) };
}
