const MIN_BUFFER_BYTES = 4 * 1024 * 1024;

/**
 * Works around a hang at exit (nodejs/node#54918). `process.exit` waits for V8's compiler threads. After large buffers
 * were allocated, such a thread can wait in turn for a garbage collection that never comes. So call this right before
 * `process.exit`.
 */
export function collectGarbageBeforeExit(): void {
  if (process.memoryUsage().arrayBuffers < MIN_BUFFER_BYTES) return;
  // `getBuiltinModule` is absent before Node 20.16.
  process.getBuiltinModule?.('node:v8').setFlagsFromString('--expose-gc');
  process.getBuiltinModule?.('node:vm').runInNewContext('gc()');
}
