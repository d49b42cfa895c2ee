const BUFFERS_WORTH_A_COLLECTION = 4 * 1024 * 1024;

/**
 * Call right before `process.exit`, which waits for V8's compiler threads. Once large buffers have used up the heap's
 * allowance, such a thread waits in turn for a garbage collection that never comes (nodejs/node#54918).
 */
export function collectGarbageBeforeExit(): void {
  if (process.memoryUsage().arrayBuffers < BUFFERS_WORTH_A_COLLECTION) return;
  // Absent before Node 20.16.
  process.getBuiltinModule?.('node:v8').setFlagsFromString('--expose-gc');
  process.getBuiltinModule?.('node:vm').runInNewContext('gc()');
}
