import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { before, describe, test } from 'node:test';
import {
  chartWith,
  eventually,
  fileWith,
  folderWith,
  newScene,
  ownControlPlane,
  sharedPlane,
  tools,
} from '../support/lab.ts';
import { configMap, deployment, job, service } from '../support/objects.ts';
import { assertVerdict, runProof } from '../support/proof.ts';

const STAND_IN = join(import.meta.dirname, '../support/stand-in-kind.ts');
const chart = chartWith(configMap());
// The PATH holds only what a test puts there, so that a real kind is never found.
const NODE = folderWith({ node: `#!/bin/sh\nexec "${process.execPath}" "$@"\n` });
const KIND = folderWith({ kind: `#!/bin/sh\nexec "${process.execPath}" "${STAND_IN}" "$@"\n` });
const pathOf = (...folders) => [NODE, ...folders].join(delimiter);

let plane;
before(async () => {
  plane = await ownControlPlane({ controllerManager: undefined });
});

function standIn(fault, ...folders) {
  const log = fileWith('', 'calls');
  const kubeconfigs = { helm: sharedPlane.kubeconfig, installer: plane.kubeconfig };
  const env = {
    PATH: pathOf(KIND, ...folders),
    TMPDIR: folderWith(),
    KIND_STAND_IN: JSON.stringify({ log, kubeconfigs, fault }),
  };
  const calls = (command) =>
    readFileSync(log, 'utf8')
      .split('\n')
      .filter(Boolean)
      .map((line) => JSON.parse(line))
      .filter((call) => call.command === command);
  const names = (command) =>
    calls(command)
      .map(({ name }) => name)
      .sort();
  return { env, calls, names };
}

const prove = async (args, options) => runProof(await newScene({ create: false }), args, options);

describe('the kind provider, with a stand-in for kind', { concurrency: 2 }, () => {
  test('is the default, makes two clusters and deletes those two', async () => {
    const { env, calls, names } = standIn();
    const proof = await prove([chart, '--nodes', '2', '--node-image', 'kindest/node:v1.34.0'], { env });
    assertVerdict(proof, 'pass');
    assert.deepEqual(
      [proof.spec.provider, proof.spec.tools.kind],
      [{ name: 'kind', nodes: 2, nodeImage: 'kindest/node:v1.34.0' }, 'v0.33.0'],
    );
    for (const { config, image } of calls('create cluster')) {
      assert.deepEqual(
        [config.nodes.map(({ role }) => role), image],
        [['control-plane', 'worker', 'worker'], 'kindest/node:v1.34.0'],
      );
    }
    assert.equal(new Set(names('create cluster')).size, 2);
    assert.deepEqual(names('delete cluster'), names('create cluster'));
    assert.deepEqual(readdirSync(env.TMPDIR), []);
  });

  test('never deletes a cluster whose name was taken', async () => {
    const { env, names } = standIn({ taken: 'helm' });
    const { code, spec } = await prove([chart], { env });
    assert.equal(code, 2);
    assert.match(spec.failure.message, /already exist/);
    assert.deepEqual(names('delete cluster'), [names('create cluster')[1]]);
  });

  test('deletes half-made clusters on Ctrl-C', async () => {
    const { env, names } = standIn({ hangs: true });
    const whileRunning = (child) =>
      eventually(() => names('create cluster').length === 2).then(() => child.kill('SIGINT'));
    const { code, spec } = await prove([chart], { env, whileRunning });
    assert.deepEqual([code, spec.cleanup.result, spec.cleanup.items.length], [130, 'done', 2]);
    assert.deepEqual(names('delete cluster'), names('create cluster'));
    assert.deepEqual(readdirSync(env.TMPDIR), []);
  });

  test('says which cluster could not be deleted', async () => {
    const { code, spec, stdout } = await prove([chart], standIn({ undeletable: 'installer' }));
    assert.deepEqual([code, spec.result, spec.cleanup.result], [2, 'pass', 'failed']);
    assert.match(stdout, /remove it with kind delete cluster --name tillerless-\w+-installer/);
  });

  test('--keep leaves the clusters and their kubeconfigs', async () => {
    const { env, names } = standIn();
    const { stdout } = await prove([chart, '--keep'], { env });
    assert.deepEqual(names('delete cluster'), []);
    assert.ok(existsSync(/KUBECONFIG=([^;]+)/.exec(stdout)[1]));
  });
});

test('where kind does not work, the local provider proves the objects alone, and leaves nothing', async () => {
  const { env } = standIn({ noRuntime: true }, dirname(tools.etcd), dirname(tools.apiserver));
  const migration = job({ metadata: { annotations: { 'helm.sh/hook': 'pre-install' } } });
  const proof = await prove([chartWith([deployment(), service('web', { type: 'NodePort' }), migration])], { env });
  assertVerdict(proof, 'pass', /runtime was not checked/);
  assert.match(proof.stderr, /kind does not work here: failed to list clusters/);
  assert.deepEqual([proof.spec.provider.name, proof.spec.legs.helm.runtime.result], ['local', 'not-checked']);
  assert.match(proof.spec.notes[0], /no hook of app-1.0.0 was run/);
  assert.deepEqual(readdirSync(env.TMPDIR), []);
});

describe('bad input is exit 2, with a receipt and with no cluster made', () => {
  const cases = [
    [['./absent'], /there is no chart at/],
    [[chart, '--manifests', fileWith('# nothing\n')], /holds no Kubernetes objects/],
    [[chart, '--render-command', 'echo broken >&2; exit 3'], /exited with code 3: broken/],
    [[chart, '--manifests', ''], /--manifests is empty/],
    [[chart, '--manifests', 'x', '--other-helm', 'y'], /--other-helm does not go with --manifests/],
    [[chart, '--provider', 'local', '--nodes', '2'], /--nodes is for the kind provider/],
    [[chart, '--provider', 'local'], /etcd is not on the PATH; install kind/],
  ];
  for (const [args, message] of cases) {
    test(String(message), async () => {
      const { env, names } = standIn();
      const { code, spec, stdout, stderr } = await prove(args, { env });
      assert.deepEqual([code, stdout, spec.result, names('create cluster')], [2, '', 'blocked', []]);
      assert.match(stderr, message);
    });
  }
});

test('kind: a node that does not become ready stops the proof, though kind itself says nothing', async () => {
  const scene = await newScene({ plane });
  const node = await scene.create({ apiVersion: 'v1', kind: 'Node', metadata: { name: 'worker' } });
  const { env, names } = standIn();
  const { code, output } = await scene.run(['prove', chart, '--provider', 'kind', '--timeout', '2s'], {
    env,
    cwd: folderWith(),
  });
  await scene.delete(node);
  assert.match(output, /nodes of the kind cluster .* were not ready within 2 s: worker/);
  assert.notEqual(code, 0);
  assert.deepEqual(names('delete cluster'), names('create cluster'));
});
