import { basename } from 'node:path';
import { UserError } from '../src/core/errors.ts';
import { privateFolder } from '../src/core/private-folder.ts';
import { runProgram } from '../src/core/program.ts';
import { startControlPlane } from '../src/prove/control-plane.ts';
import { buildExecutable } from './executable.ts';
import { ROOT } from './paths.ts';
import { sandboxEnvironment } from './sandbox.ts';
import { runScript } from './script.ts';
import { ensureTools } from './tools.ts';

await runScript(async () => {
  const tools = ensureTools();
  const { helm4: helm, kubectl } = tools;
  console.log('Building, and starting a throwaway control plane on loopback...');
  await buildExecutable();
  const { kubeconfig } = await startControlPlane({ ...tools, name: 'demo' });
  const env = sandboxEnvironment(privateFolder().path, kubeconfig);

  async function step(program: string, line: string, { shown = false, expectedCode = 0 } = {}): Promise<void> {
    console.log(`$ ${basename(program)} ${line}`);
    const stdio = shown ? 'inherit' : 'pipe';
    const { code, stderr } = await runProgram(program, line.split(' '), { env, cwd: ROOT, stdio });
    if (code !== expectedCode) throw new UserError(`that exited with ${code}, not ${expectedCode}\n${stderr}`);
  }

  console.log('\n# Install the plugin and a release');
  await step(helm, 'plugin install .');
  await step(helm, 'install web examples/charts/web -n shop --create-namespace');
  await step(helm, 'parity web -n shop', { shown: true });

  console.log('\n# Someone changes it at night');
  await step(kubectl, 'set image deployment/web app=shop/web:hotfix -n shop');
  await step(kubectl, 'set env deployment/web DEBUG=1 -n shop');
  await step(kubectl, 'delete configmap web-settings -n shop');
  await step(kubectl, 'patch secret web-database -n shop -p {"stringData":{"PASSWORD":"changed-by-hand"}}');
  await step(kubectl, 'rollout restart deployment/web -n shop');

  console.log('\n# The check finds it and exits with 1, which Helm calls an error');
  await step(helm, 'parity web -n shop', { shown: true, expectedCode: 1 });
  console.log('\n# Undo it. The password may have been rotated on purpose, so it stays until it is named');
  await step(helm, 'parity revert web -n shop --yes', { shown: true, expectedCode: 1 });
  await step(helm, 'parity revert web -n shop --yes --only Secret/web-database', { shown: true });

  console.log('\nRemoving the control plane.');
  return 0;
});
