import assert from 'node:assert/strict';
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../../build/paths.ts';
import { chartWith, folderWith, needsKubernetes, newScene, ownControlPlane, tools } from '../support/lab.ts';
import { deployment } from '../support/objects.ts';

const page = readFileSync(join(ROOT, 'docs/helm4.md'), 'utf8');

test('the commands of "Moving to Helm 4" do what the page says', needsKubernetes(27), async () => {
  const plane = await ownControlPlane({ controllerManager: undefined });
  const scene = await newScene({ plane, namespace: 'shop' });
  const level = { name: 'LEVEL', value: 'info' };
  const api = (env, replicas) => deployment({ name: 'api', spec: { replicas }, container: { env } });
  const cwd = folderWith();
  symlinkSync(chartWith(deployment()), join(cwd, 'web'));
  symlinkSync(chartWith(api([level], 2)), join(cwd, 'api'));
  await scene.install(deployment(), { name: 'web' });
  await scene.install(api([level, level], 1), { name: 'api' });
  await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:hotfix');
  await scene.kubectl('scale', 'deployment/api', '--replicas=2');
  await scene.install(api([level, level], 2), { name: 'api' });

  const outputs = [];
  for (const [index, [, command]] of [...page.matchAll(/^ {4}((?:kubectl tillerless|helm) .*)$/gm)].entries()) {
    const [program, ...args] = command.split(' ');
    // No controller runs here, so no workload ever becomes ready.
    if (args[1] === 'install') args.push('--no-wait');
    const { code, stdout, stderr } = await (program === 'helm'
      ? scene.exec(tools.helm4, args, { cwd })
      : scene.run(args.slice(1), { cwd, env: { HELM_BIN: tools.helm4 } }));
    assert.equal(code, index === 0 || args[1] === 'diff' ? 1 : 0, `${command}\n${stdout}${stderr}`);
    outputs.push(stdout);
  }
  assert.ok(outputs[0].startsWith(/```console\n(.*?)```/s.exec(page)[1]), outputs[0]);
  assert.match(outputs.join(''), /hand back to Helm what kubectl owns of Deployment\/api \(shop\): spec\.replicas/);
  assert.match((await scene.run(['list'])).stdout, /\napi .* server-side .*\nweb .* server-side /);
  assert.deepEqual((await scene.get(api())).spec.template.spec.containers[0].env, [level]);
  const bump = await scene.exec(tools.helm4, ['upgrade', 'api', chartWith(api([level], 3))]);
  assert.equal(bump.code, 0, bump.stderr);
  await plane.stop();
});
