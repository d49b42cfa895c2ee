import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';
import { exitsWith, hostsOf } from '../support/plugins.ts';

describe('kubectl tillerless and tillerless, with no Node on the PATH', () => {
  let scene, hosts;
  const plugin = (args, options) => hosts.kubectl(['tillerless', ...args], options);

  before(async () => {
    scene = await newScene();
    await scene.install(configMap());
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
    hosts = hostsOf(scene);
  });

  test("help and messages use the name it was called by, and kubectl's flags", async () => {
    const help = await exitsWith(0, plugin(['--help']));
    assert.match(help, /^Usage: kubectl tillerless /);
    assert.match(help, /--context/);
    assert.doesNotMatch(help, /--kube-context|helm parity/);
    assert.match(await exitsWith(2, plugin(['--bogus'])), /See "kubectl tillerless --help"/);
    assert.match(await exitsWith(2, plugin(['install', 'app'])), /See "kubectl tillerless install --help"/);
    assert.match(await exitsWith(0, hosts.alone(['help', 'list'])), /^Usage: tillerless list/);
  });

  test('the exit code passes through, and -ojson is safe', async () => {
    assert.equal(JSON.parse(await exitsWith(1, plugin(['app', '-ojson']))).result, 'different');
    await exitsWith(2, plugin(['absent']));
  });

  test('flags may come before the command', async () => {
    const output = await exitsWith(0, plugin(['-o', 'json', '-n', scene.namespace, 'list']));
    assert.equal(JSON.parse(output).releases[0].status, 'deployed');
  });

  test('the server, the token and the CA need no kubeconfig', async () => {
    const { server, token, caFile } = scene.plane;
    const flags = ['-s', server, `--token=${token}`, '--certificate-authority', caFile, `-n${scene.namespace}`];
    assert.match(await exitsWith(1, plugin(flags, { env: { KUBECONFIG: '' } })), /data\.colour/);
  });

  test('what another Helm plugin hands down is not taken for flags', async () => {
    const env = { HELM_PLUGIN_NAME: 'other', HELM_PLUGIN_DIR: '/other', HELM_NAMESPACE: 'x', HELM_KUBECONTEXT: 'x' };
    await exitsWith(1, plugin(['app'], { env }));
    await exitsWith(1, hosts.alone(['app'], { env }));
  });
});
