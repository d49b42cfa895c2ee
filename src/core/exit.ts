// Works around a hang at exit (nodejs/node#54918). `process.exit` waits for V8's compiler threads. After large buffers
// were allocated, such a thread can wait in turn for a garbage collection that never comes.
const MIN_BUFFER_BYTES = 4 * 1024 * 1024;
const LONGEST_WAIT_MS = 20;

const mayHang = () => process.memoryUsage().arrayBuffers >= MIN_BUFFER_BYTES;

export function exitNow(code: number): never {
  if (mayHang()) {
    // `getBuiltinModule` is absent before Node 20.16.
    process.getBuiltinModule?.('node:v8').setFlagsFromString('--expose-gc');
    process.getBuiltinModule?.('node:vm').runInNewContext('gc()');
  }
  process.exit(code);
}

/** A speed-up: where Node does not hang when its event loop runs empty, that is quicker than the collection. */
export function exitSoon(code: number): void {
  const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
  const isKnownSound = major > 24 || (major === 24 && minor >= 21);
  if (!isKnownSound || !mayHang()) exitNow(code);
  process.removeAllListeners('beforeExit').exitCode = code;
  setTimeout(exitNow, LONGEST_WAIT_MS, code).unref();
}
