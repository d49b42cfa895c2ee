import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from '../../src/core/program.ts';

test('a process exits although it made large buffers while V8 was compiling', async () => {
  const script = `
    import { collectGarbageBeforeExit } from '${new URL('../../src/core/exit-gc.ts', import.meta.url)}';
    const body = (i) => 'let s = 0; for (const k of Object.keys(a)) s += (k + ' + i + ').length + [a].map((x) => x.x).length; return s';
    const functions = Array.from({ length: 150 }, (_, i) => new Function('a', body(i)));
    for (let round = 0; round < 250; round++) for (const hot of functions) hot({ x: 1, y: 2, z: round });
    globalThis.buffers = Array.from({ length: 40 }, () => Buffer.allocUnsafeSlow(1 << 20));
    collectGarbageBeforeExit();
    process.exit(7);`;
  const options = { timeout: 30_000, killSignal: 'SIGKILL' };
  const { code, stderr } = await runProgram(process.execPath, ['--input-type=module', '-e', script], options);
  assert.equal(code, 7, stderr);
});
