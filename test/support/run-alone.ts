// npm run corpus -- DIR, and npm run bench [-- DIR]: one test file that starts its own control planes.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { buildExecutable } from '../../build/executable.ts';
import { runScript } from '../../build/script.ts';
import { ensureTools } from '../../build/tools.ts';
import { UserError } from '../../src/core/errors.ts';
import { startProgram } from '../../src/core/program.ts';

await runScript(async () => {
  const [file, ...args] = process.argv.slice(2);
  const flags = args.filter((arg) => arg.startsWith('--'));
  const folder = args.find((arg) => !flags.includes(arg)) ?? process.env.CORPUS;
  const CORPUS = folder ? resolve(process.env.INIT_CWD ?? '', folder) : '';
  if (CORPUS && !existsSync(CORPUS)) throw new UserError(`there is no corpus at ${CORPUS}`);
  const env = { ...process.env, CORPUS, TEST_TOOLS: JSON.stringify(ensureTools()), TEST_CONTROL_PLANE: 'null' };
  await buildExecutable();
  const nodeArgs = ['--test-reporter=spec', ...flags, file];
  return (await startProgram(process.execPath, nodeArgs, { env, stdio: 'inherit' })).exited;
});
