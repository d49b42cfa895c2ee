// npm test [-- FILE...]: builds the executable, starts the real components, and runs the tests against them.
import { globSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { buildExecutable } from '../build/executable.ts';
import { CACHE, ROOT } from '../build/paths.ts';
import { runScript } from '../build/script.ts';
import { ensureTools } from '../build/tools.ts';
import { UserError } from '../src/core/errors.ts';
import { privateFolder } from '../src/core/private-folder.ts';
import { startProgram } from '../src/core/program.ts';
import { startControlPlane } from '../src/prove/control-plane.ts';
import { nodeTest } from './support/node-test.ts';
import { PRIVATE_NAMESPACES, whyNoPods } from './support/pod-requirements.ts';
import { unmetSchemas } from './support/schemas.ts';

await runScript(async () => {
  const args = process.argv.slice(2);
  const flags = args.filter((arg) => arg.startsWith('--'));
  const named = args.filter((arg) => !flags.includes(arg)).map((file) => relative(ROOT, resolve(file)));
  const patterns = (named.length > 0 ? named : ['test']).map((path) =>
    path.endsWith('.ts') ? path : `${path}/**/*.test.ts`,
  );
  const files = globSync(patterns, { cwd: ROOT }).sort();
  if (files.length === 0) throw new UserError(`no test file at ${named.join(', ')}`);
  const within = (...folders) =>
    files.filter((file) => folders.some((folder) => file.startsWith(join('test', folder))));
  // These spare Go some garbage collection, etcd its waits for the disk, and Node some compiling.
  process.env.GOGC ??= '300';
  process.env.ETCD_UNSAFE_NO_FSYNC ??= 'true';
  process.env.NODE_COMPILE_CACHE ??= join(CACHE, 'compiled');
  process.env.TEST_SCHEMAS_MET = privateFolder().path;
  const codes = [];
  if (within('unit').length > 0) codes.push(await nodeTest(within('unit'), flags));
  if (within('cluster', 'pods').length === 0) return Math.max(0, ...codes);

  const tools = ensureTools();
  await buildExecutable();
  process.env.TEST_TOOLS = JSON.stringify(tools);
  if (within('cluster').length > 0) {
    const plane = await startControlPlane({ ...tools, name: 'lab' });
    codes.push(await nodeTest(within('cluster'), flags, { TEST_CONTROL_PLANE: JSON.stringify(plane) }));
    await plane.stop();
  }
  if (within('pods').length > 0) codes.push(await runPodTests(within('pods'), flags, tools));
  const unmet = args.length === 0 ? unmetSchemas() : [];
  if (unmet.length > 0) console.log(`\nFAILED: no test held an output against the schema of ${unmet.join(', ')}.`);
  return Math.max(...codes, unmet.length > 0 ? 1 : 0);
});

async function runPodTests(files, flags, tools) {
  const obstacle = whyNoPods(tools);
  if (obstacle) {
    console.log(`\nSKIPPED: the ${files.length} test files that need real pods, because ${obstacle}.`);
    return process.env.TEST_REQUIRE_PODS ? 1 : 0;
  }
  const command = [...PRIVATE_NAMESPACES, process.execPath, 'test/support/run-with-pods.ts', ...flags, ...files];

  // Made out here, since it can be removed only once the namespaces and their mounts are gone.
  const env = { ...process.env, TEST_POD_FOLDER: privateFolder().path };
  return (await startProgram('unshare', command, { env, cwd: ROOT, stdio: 'inherit', killSignal: 'SIGKILL' })).exited;
}
