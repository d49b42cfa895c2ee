import assert from 'node:assert/strict';
import { test } from 'node:test';
import { namesOf } from '../support/delete.ts';
import { newScene, POD_IMAGE } from '../support/lab.ts';
import { deployment } from '../support/objects.ts';

test('a revert rolls a workload once, and waits for it', async () => {
  const scene = await newScene({ helm: 4 });
  const web = (level) =>
    deployment({
      container: { image: POD_IMAGE, env: [{ name: 'LEVEL', value: level }] },
      pod: { terminationGracePeriodSeconds: 0 },
    });
  await scene.install(web('info'), { args: ['--wait'] });
  await scene.kubectl('set', 'env', 'deployment/web', 'LEVEL=debug', 'TRACE=1');
  await scene.kubectl('rollout', 'status', 'deployment/web');

  const { code, json, output } = await scene.runJson(['revert', 'app', '--yes']);
  assert.deepEqual([code, json.releases[0].readiness.map(({ state }) => state)], [0, ['ready']], output);
  const { metadata } = await scene.get(web());
  assert.equal(metadata.annotations['deployment.kubernetes.io/revision'], '3');
  assert.equal((await namesOf(scene, 'apps/v1', 'ReplicaSet')).length, 2, 'no template between the two');
  await scene.install(web('warn'));
});
