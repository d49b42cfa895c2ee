// Node hears a signal only between turns of its event loop. These keep Ctrl-C prompt while we compute or block.

import { setImmediate } from 'node:timers/promises';
import { Script } from 'node:vm';
import { mayEndAtOnce } from './cleanup.ts';
import { codeOf } from './errors.ts';

const SLICE_MS = 100;

let sliceEndsAt = performance.now() + SLICE_MS;
let nextTurn: Promise<void> | undefined;

/** For one of many small steps, which would otherwise follow each other without a turn in between. */
export async function inSlices<T>(step: () => T): Promise<Awaited<T>> {
  while (performance.now() > sliceEndsAt) {
    nextTurn ??= setImmediate().then(() => {
      nextTurn = undefined;
      sliceEndsAt = performance.now() + SLICE_MS;
    });
    await nextTurn;
  }
  return await step();
}

const WORK = Symbol.for('tillerless.work');

/** For one long step. A signal cuts it off wherever it is, so it must write nothing. */
export async function interruptibly<T>(work: () => T): Promise<T> {
  // A signal that is already on its way would be lost when the script takes over; two turns pass it on.
  await setImmediate();
  await setImmediate();
  Reflect.set(globalThis, WORK, work);
  const script = new Script(`globalThis[Symbol.for('${WORK.description}')]()`);
  // Only Ctrl-C can break into a script. The other signals are left to end the process, unless it is a container's
  // first, which they would not reach at all.
  const fatal = mayEndAtOnce() && process.pid !== 1 ? (['SIGHUP', 'SIGTERM'] as const) : [];
  try {
    return withDefaultSignals(() => script.runInThisContext({ breakOnSigint: true, displayErrors: false }), fatal);
  } catch (error) {
    if (codeOf(error) === 'ERR_SCRIPT_EXECUTION_INTERRUPTED') process.emit('SIGINT', 'SIGINT');
    throw error;
  } finally {
    Reflect.deleteProperty(globalThis, WORK);
  }
}

/** For a system call that may never return. A signal ends the process without cleanups, so use it before any write. */
export function withDefaultSignals<T>(
  call: () => T,
  signals: readonly NodeJS.Signals[] = ['SIGHUP', 'SIGINT', 'SIGTERM'],
): T {
  const handled = signals.map((name) => ({
    name,
    listeners: process.listeners(name),
  }));
  for (const { name } of handled) process.removeAllListeners(name);
  try {
    return call();
  } finally {
    for (const { name, listeners } of handled) for (const listener of listeners) process.on(name, listener);
  }
}
