import { ROOT } from '../../build/paths.ts';
import { startProgram } from '../../src/core/program.ts';

/** Runs test files under Node's runner, and resolves to its exit code. */
export async function nodeTest(files, flags, env = {}) {
  const args = ['--test', '--test-reporter=spec', '--test-concurrency=3', '--test-timeout=600000'];
  const options = { cwd: ROOT, stdio: 'inherit', env: { ...process.env, ...env } };
  return (await startProgram(process.execPath, [...args, ...flags, ...files], options)).exited;
}
