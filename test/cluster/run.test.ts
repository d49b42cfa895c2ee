import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { connect as connectTls } from 'node:tls';
import { TillerClient } from '../../src/tiller/grpc.ts';
import { HELM2_FIXTURES, installWithHelm2, loadCase } from '../support/helm2.ts';
import { eventually, executable, fileWith, folderWith, newScene } from '../support/lab.ts';
import { configMap, secret } from '../support/objects.ts';
import { createAll, initObjects, needsRealHelm2, standIn, tillerProgram } from '../support/tiller.ts';

const STAND_INS = { TILLER_BIN: tillerProgram(), HELM2_BIN: standIn('helm2') };
const CHART = join(HELM2_FIXTURES, 'charts/simple');

const run = (scene, args, env = STAND_INS, flags = []) =>
  scene.run(['run', '--tiller-namespace', scene.namespace, ...flags, '--', ...args], { env });

/** Starts a run whose client waits, and gives what that client found. */
async function startRun(scene) {
  const TMPDIR = folderWith();
  const started = await scene.start(['run', '--tiller-namespace', scene.namespace, '--', 'wait'], {
    env: { ...STAND_INS, TMPDIR },
  });
  const [line] = await once(started.child.stdout, 'data');
  return { ...started, ...JSON.parse(line), leftovers: () => readdirSync(TMPDIR) };
}

function isListening(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => false)
    .finally(() => socket.destroy());
}

describe('run', { concurrency: 3 }, () => {
  test('R60: two runs at once have a Tiller each, which serves nobody else', async () => {
    const scenes = await Promise.all([newScene(), newScene()]);
    const runs = await Promise.all(scenes.map(startRun));
    assert.notEqual(runs[0].port, runs[1].port);
    for (const [index, { host, port, version, tillerNamespace, child, exited, leftovers }] of runs.entries()) {
      assert.deepEqual([host, version, tillerNamespace], ['127.0.0.1', 'v2.17.0', scenes[index].namespace]);
      for (const dial of [connect, connectTls]) {
        const stranger = new TillerClient(dial({ port, host, rejectUnauthorized: false, ALPNProtocols: ['h2'] }));
        await assert.rejects(stranger.version());
        stranger.close();
      }
      child.stdin.end();
      assert.deepEqual([await exited, await isListening(port), leftovers()], [0, false, []]);
    }
  });

  for (const signal of ['SIGINT', 'SIGTERM', 'SIGKILL']) {
    test(`${signal} stops Tiller, and removes the keys`, async () => {
      const { child, port, leftovers } = await startRun(await newScene());
      child.kill(signal);
      await once(child, 'exit');
      await eventually(async () => !(await isListening(port)) && leftovers().length === 0, 'Tiller to stop');
    });
  }

  test("it passes on the arguments, the exit code, and the user's identity", async () => {
    const scene = await newScene();
    const credential = JSON.stringify({
      apiVersion: 'client.authentication.k8s.io/v1',
      kind: 'ExecCredential',
      status: { token: scene.plane.token },
    });
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: fileWith(`#!/bin/sh\necho '${credential}'\n`),
      interactiveMode: 'Never',
    };
    const flags = [
      '--kubeconfig',
      scene.kubeconfig({ user: { exec } }),
      '-n',
      'shop',
      '--as',
      'ops',
      '--as-group',
      'system:masters',
    ];
    const args = ['exit', '7', '--debug', '--set', 'a=b c', '--tls=true'];
    const { code, stdout, stderr } = await run(scene, args, STAND_INS, flags);
    const { args: received, kubeconfig } = JSON.parse(stdout);
    assert.deepEqual([code, received, kubeconfig.contexts[0].context.namespace], [7, args, 'shop']);
    const { exec: lent, ...user } = kubeconfig.users[0].user;
    assert.deepEqual([lent.apiVersion, lent.command], ['client.authentication.k8s.io/v1beta1', executable]);
    assert.deepEqual(user, {
      as: 'ops',
      'as-groups': ['system:masters'],
    });
    assert.match(stderr, new RegExp(`context "lab".*configmaps of ${scene.namespace}`));
  });

  test("the storage is that of the release's records, else that of the cluster's Tiller", async () => {
    const [scene, tiller] = await Promise.all([newScene(), newScene()]);
    await createAll(tiller, initObjects(tiller, { container: { args: ['--storage=secret'] } }));
    assert.match((await run(tiller, ['list'], STAND_INS, ['--dry-run'])).stderr, /in the secrets of/);
    const { name } = await loadCase(scene, 'failed-install', { tillerNamespace: tiller.namespace });
    const { stderr } = await scene.run(['run', '--dry-run', '--', 'delete', name], { env: STAND_INS });
    assert.match(stderr, new RegExp(`in the configmaps of ${tiller.namespace}`));
  });

  test('R59: it refuses to change a migrated release, also once its records are cleaned up', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, configMap());
    await scene.run(['migrate']);
    const assertRefused = async (...args) => {
      const { code, stdout, stderr } = await run(scene, args);
      assert.deepEqual([code, stdout], [2, '']);
      assert.match(stderr, /has been migrated/);
    };
    await Promise.all([
      assertRefused('del', '--purge', 'other', 'app'),
      assertRefused('upgrade', 'app', CHART),
      assertRefused('rollback', 'app', '1'),
    ]);
    assert.equal((await run(scene, ['history', 'app'])).code, 0);
    await scene.run(['migrate', '--cleanup'], { cwd: folderWith() });
    await assertRefused('upgrade', '--install', 'app', CHART);
  });

  test('missing programs are named with where they are published, and a Tiller that dies with its last words', async () => {
    const scene = await newScene();
    const missing = await run(scene, ['list'], {
      TILLER_BIN: join(folderWith(), 'tiller'),
      HELM2_BIN: 'no-such-helm2',
    });
    assert.equal(missing.code, 2);
    assert.match(missing.stderr, /TILLER_BIN=.*HELM2_BIN=.*github\.com\/helm\/helm\/releases/);
    const dying = await run(scene, ['list'], {
      ...STAND_INS,
      TILLER_BIN: fileWith('#!/bin/sh\necho "Cannot initialize" >&2\nexit 1\n'),
    });
    assert.equal(dying.code, 2);
    assert.match(dying.stderr, /did not start: it exited with 1: Cannot initialize/);
  });

  test('real Helm 2 installs, upgrades and deletes beside existing Secret records', needsRealHelm2, async () => {
    const scene = await newScene();
    const helm2 = async (...args) => {
      const { code, output, stdout } = await run(scene, args, {});
      assert.equal(code, 0, output);
      return stdout;
    };
    await installWithHelm2(scene, configMap(), { kind: 'Secret', name: 'earlier' });
    for (const message of ['one', 'two'])
      await helm2('upgrade', 'app', CHART, '--install', '--reset-values', '--set', `message=${message}`);
    assert.equal((await scene.get(configMap('app-simple'))).data.message, 'two');
    assert.ok(await scene.get(secret('app.v2')));
    assert.equal(await helm2('list', '--short'), 'app\nearlier\n');
    const drift = await scene.run(['diff', 'app']);
    assert.equal(drift.code, 0, drift.output);
    await helm2('delete', '--purge', 'app');
    assert.deepEqual(
      [await scene.get(configMap('app-simple')), await scene.get(secret('app.v2'))],
      [undefined, undefined],
    );
    assert.equal((await run(scene, ['status', 'app'], {})).code, 1);
  });
});
