import assert from 'node:assert/strict';
import { test } from 'node:test';
import { runProgram } from '../../src/core/program.ts';

for (const ending of ['exitNow(7)', 'exitSoon(7)', 'setInterval(() => {}, 1000); exitSoon(7)'])
  test(`a process that made large buffers while V8 was compiling ends on ${ending}`, async () => {
    const script = `
      import { exitNow, exitSoon } from '${new URL('../../src/core/exit.ts', import.meta.url)}';
      const body = (i) => 'let s = 0; for (const k of Object.keys(a)) s += (k + ' + i + ').length + [a].map((x) => x.x).length; return s';
      const functions = Array.from({ length: 150 }, (_, i) => new Function('a', body(i)));
      for (let round = 0; round < 250; round++) for (const hot of functions) hot({ x: 1, y: 2, z: round });
      globalThis.buffers = Array.from({ length: 40 }, () => Buffer.allocUnsafeSlow(1 << 20));
      ${ending};`;
    const options = { timeout: 30_000, killSignal: 'SIGKILL' };
    const { code, stderr } = await runProgram(process.execPath, ['--input-type=module', '-e', script], options);
    assert.equal(code, 7, stderr);
  });
