import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { globSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { chartWith, eventually, executable, fileWith, folderWith, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';

describe('the temporary folder', () => {
  test('one that is missing or not a folder is named', async () => {
    const scene = await newScene();
    for (const TMPDIR of [join(folderWith(), 'absent'), fileWith('')]) {
      const { code, stderr } = await scene.run(['diff', 'app', chartWith(configMap())], { env: { TMPDIR } });
      assert.equal(code, 2);
      assert.ok(stderr.startsWith(`error: cannot write to the temporary folder ${TMPDIR}: `), stderr);
    }
  });

  const canMount = spawnSync('unshare', ['--mount', 'true']).status === 0;
  for (const [options, cause] of [
    ['ro', /it is read-only/],
    ['size=4k', /the disk is full/],
  ]) {
    test(`one that is mounted with ${options} is named`, {
      skip: !canMount && 'it needs a mount namespace',
    }, async () => {
      const [scene, TMPDIR] = [await newScene(), folderWith()];
      const script = 'mount -t tmpfs -o "$0" tmpfs "$TMPDIR" && exec "$@"';
      const { stderr } = await scene.exec(
        'unshare',
        ['--mount', 'sh', '-c', script, options, executable, 'diff', 'app', chartWith(configMap())],
        { env: { TMPDIR } },
      );
      assert.ok(stderr.startsWith(`error: cannot write to the temporary folder ${TMPDIR}: `), stderr);
      assert.match(stderr, cause);
    });
  }

  test("a killed run's kubeconfig is removed by the next run, and a living run's is not", async () => {
    const [scene, TMPDIR] = [await newScene(), folderWith()];
    const HELM_BIN = fileWith('#!/bin/sh\nexec sleep 5\n', 'helm');
    const run = await scene.start(['diff', 'app', chartWith(configMap())], {
      env: { TMPDIR, HELM_BIN },
      stdio: 'ignore',
    });
    const kubeconfigs = () => globSync('*/kubeconfig', { cwd: TMPDIR });
    await eventually(() => kubeconfigs().length > 0, 'the kubeconfig');
    await scene.run(['list'], { env: { TMPDIR } });
    assert.equal(kubeconfigs().length, 1);
    run.child.kill('SIGKILL');
    await run.exited;
    await scene.run(['list'], { env: { TMPDIR } });
    assert.deepEqual(readdirSync(TMPDIR), []);
  });
});
