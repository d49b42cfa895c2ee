// Node handles a signal only between turns of its event loop. These helpers keep Ctrl-C prompt during long synchronous
// work.

import { setImmediate } from 'node:timers/promises';
import { Script } from 'node:vm';
import { mayExitWithoutCleanup } from './cleanup.ts';
import { codeOf } from './errors.ts';

const SLICE_MS = 100;

let sliceEndsAt = performance.now() + SLICE_MS;
let nextTurn: Promise<void> | undefined;

/** Runs one of many small steps. Every `SLICE_MS` it first lets the event loop turn, so that signals are handled. */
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

/** Runs one long step as a script that Ctrl-C can abort at any point. So the step must write nothing. */
export async function interruptibly<T>(work: () => T): Promise<T> {
  // A pending signal would be lost once the script runs. Two turns of the event loop deliver it first.
  await setImmediate();
  await setImmediate();
  Reflect.set(globalThis, WORK, work);
  const script = new Script(`globalThis[Symbol.for('${WORK.description}')]()`);
  // Only SIGINT can abort a script, so SIGHUP and SIGTERM get their default action, which ends the process. The
  // exception is PID 1 in a container, which ignores signals that it does not handle.
  const fatal = mayExitWithoutCleanup() && process.pid !== 1 ? (['SIGHUP', 'SIGTERM'] as const) : [];
  try {
    return withDefaultSignals(() => script.runInThisContext({ breakOnSigint: true, displayErrors: false }), fatal);
  } catch (error) {
    if (codeOf(error) === 'ERR_SCRIPT_EXECUTION_INTERRUPTED') process.emit('SIGINT', 'SIGINT');
    throw error;
  } finally {
    Reflect.deleteProperty(globalThis, WORK);
  }
}

/**
 * Runs a blocking call without our signal handlers. A signal then ends the process with no cleanups, so use this only
 * before the first write.
 */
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
