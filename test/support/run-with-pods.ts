// The first process inside the private namespaces: starts two clusters that run real pods, then the tests.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runScript } from '../../build/script.ts';
import { startProgram } from '../../src/core/program.ts';
import { nodeTest } from './node-test.ts';
import { pathWithTools } from './pod-requirements.ts';

if (process.pid !== 1) throw new Error('this must be the first process of a PID namespace; use npm test');

async function startCluster(folder, number) {
  const env = { ...process.env, PATH: pathWithTools(JSON.parse(process.env.TEST_TOOLS)), HOME: folder };
  const script = join(import.meta.dirname, 'cluster-with-node.sh');
  const { child, exited, keep } = await startProgram(script, [folder, String(number)], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  // The cluster ends with this process's namespace.
  keep();
  const failed = exited.then((code) => Promise.reject(new Error(`cluster ${number} exited with ${code}`)));
  await Promise.race([once(child.stdout, 'data'), failed]);
  const [token] = readFileSync(join(folder, 'tokens.csv'), 'utf8').split(',');
  const server = `https://127.0.0.1:${6443 + 10 * number}`;
  return { kubeconfig: join(folder, 'kubeconfig'), caFile: join(folder, 'certs/apiserver.crt'), server, token, folder };
}

await runScript(async () => {
  const planes = await Promise.all(
    [0, 1].map((number) => startCluster(join(process.env.TEST_POD_FOLDER, String(number)), number)),
  );
  const args = process.argv.slice(2);
  const flags = args.filter((arg) => arg.startsWith('--'));
  const env = { TEST_CONTROL_PLANE: JSON.stringify(planes[0]), TEST_SECOND_CONTROL_PLANE: JSON.stringify(planes[1]) };
  return nodeTest(args.slice(flags.length), flags, env);
});
process.exit();
