// `install` on a release that only Helm 2 holds.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { startProxy } from '../support/api-proxy.ts';
import { HELM2_FIXTURES, installWithHelm2, loadCase } from '../support/helm2.ts';
import { chartWith, newScene } from '../support/lab.ts';
import { configMap, deployment, service } from '../support/objects.ts';
import { createAll, initObjects } from '../support/tiller.ts';

const chart = (name) => join(HELM2_FIXTURES, 'charts', name);
const statuses = async (scene, name) =>
  JSON.parse(await scene.helm('history', name, '-o', 'json')).map(({ status }) => status);

function selectingBy(heritage) {
  const labels = { app: 'web', heritage };
  const web = deployment({ spec: { replicas: 0, selector: { matchLabels: labels } } });
  web.spec.template.metadata.labels = labels;
  return [web, service('web', { selector: labels })];
}

async function assertWritesNothing(scene, args) {
  const { env, calls } = await startProxy(scene);
  const result = await scene.run(['install', ...args], { env });
  assert.deepEqual(
    calls.filter(({ isWrite }) => isWrite).map(({ url }) => url),
    [],
  );
  return result;
}

describe('install on a Helm 2 release', { concurrency: 3 }, () => {
  for (const helm of [3, 4]) {
    test(`migrates it, says so, and upgrades it in place with Helm ${helm}, beside Tiller`, async () => {
      const scene = await newScene({ helm });
      await createAll(scene, initObjects(scene));
      const { name, objects, records } = await loadCase(scene, 'rollback-configmap');
      const args = [name, chart('webapp'), '--set', 'greeting=again', '--no-wait'];
      assert.match(
        (await assertWritesNothing(scene, [...args, '--dry-run'])).stdout,
        /migrate the release from Helm 2/,
      );
      const { code, output } = await scene.run(['install', ...args]);
      assert.equal(code, 0, output);
      assert.match(output, /Migrated .* from Helm 2: 3 revisions/);
      assert.deepEqual(await statuses(scene, name), ['superseded', 'superseded', 'superseded', 'deployed']);
      assert.equal((await scene.get(configMap(`${name}-webapp`))).data.greeting, 'again');
      for (const object of [...objects, ...records])
        assert.equal((await scene.get(object)).metadata.uid, object.metadata.uid);
    });
  }

  test('R58: it stops before migrating where a selector would change, and goes on once the chart keeps it', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, selectingBy('Tiller'));
    const { code, stderr } = await assertWritesNothing(scene, [
      'app',
      chartWith(selectingBy('{{ .Release.Service }}')),
      '--skip-checks',
    ]);
    assert.equal(code, 2);
    for (const said of [/Deployment\/web/, /Service\/web/, /write "heritage: Tiller" literally/])
      assert.match(stderr, said);
    const kept = await scene.run(['install', 'app', chartWith(selectingBy('Tiller')), '--no-wait']);
    assert.equal(kept.code, 0, kept.output);
  });

  for (const [caseName, chartName, flags, expected] of [
    ['failed-upgrade', 'simple', ['--reset-values'], ['superseded', 'failed', 'deployed']],
    ['pending-install', 'webapp', ['--recover'], ['failed', 'deployed']],
  ]) {
    test(`${caseName} is migrated and continued`, async () => {
      const scene = await newScene();
      const { name } = await loadCase(scene, caseName);
      const { code, output } = await scene.run(['install', name, chart(chartName), '--no-wait', ...flags]);
      assert.equal(code, 0, output);
      assert.deepEqual((await statuses(scene, name)).slice(1), expected.slice(1));
    });
  }

  test('R36: an Ingress of a removed API is upgraded in place', async () => {
    const scene = await newScene();
    const { name, objects } = await loadCase(scene, 'removed-apis');
    const { apiVersion, kind, spec, metadata } = objects.find((object) => object.kind === 'Ingress');
    const ingress = { apiVersion, kind, metadata: { name }, spec };
    const { code, output } = await scene.run(['install', name, chartWith(ingress), '--no-wait']);
    assert.equal(code, 0, output);
    assert.equal((await scene.get(ingress)).metadata.uid, metadata.uid);
  });
});
