// Releases that Flux, Fleet, k3s and nelm write. The tools are played: real Helm installs, and the test moves and marks.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { annotated, assertGone, assertThere, deleting, map, recordsIn } from '../support/delete.ts';
import { assertNoDrift } from '../support/drift.ts';
import { assertInstalls, preview } from '../support/install.ts';
import { chartWith, newScene, uniqueName } from '../support/lab.ts';
import { recordRef } from '../support/records.ts';

const fluxLabels = { 'helm.toolkit.fluxcd.io/name': 'app', 'helm.toolkit.fluxcd.io/namespace': 'flux-system' };
const name = uniqueName('app');

async function copyRecord(from, to, manager) {
  const { metadata, ...record } = await from.get(recordRef(name));
  await to.create({ ...record, metadata: { name: metadata.name, labels: metadata.labels } }, manager);
}

async function storedElsewhere() {
  const [scene, flux] = await Promise.all([newScene(), newScene()]);
  await scene.install(map('settings', { labels: fluxLabels }), { name });
  await flux.create(map('settings'), 'helm-controller');
  await copyRecord(scene, flux, 'helm-controller');
  await scene.delete(recordRef(name));
  return { scene, flux };
}

describe('a release whose records are in another namespace', { concurrency: 3 }, () => {
  test('is found under either, and checked, listed and previewed in its own', async () => {
    const { scene, flux } = await storedElsewhere();
    for (const place of [scene, flux]) {
      for (const args of [['diff', name], ['diff'], ['diff', name, chartWith(map('settings'))]]) {
        const { code, json, output } = await place.runJson(args);
        assert.deepEqual([code, json.releases.map(({ namespace }) => namespace)], [0, [scene.namespace]], output);
      }
      const [listed] = (await place.runJson(['list'])).json.releases;
      assert.deepEqual([listed.namespace, listed.storageNamespace], [scene.namespace, flux.namespace]);
    }
  });

  test('gets no second release beside it', async () => {
    const { scene, flux } = await storedElsewhere();
    for (const place of [scene, flux]) {
      const { code, json } = await place.runJson(['install', name, chartWith(map('settings')), '--skip-checks']);
      assert.deepEqual([code, json.problems.map(({ id }) => id)], [2, ['release-state']]);
    }
    const user = await scene.userWith([{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }]);
    assert.match(
      (await scene.run(['install', name, chartWith(map('settings')), ...user])).stderr,
      /Flux has installed it/,
    );
    assert.deepEqual(await recordsIn(scene), []);
  });

  for (const from of ['scene', 'flux']) {
    test(`is deleted where it lives, asked from the ${from} side, and the namesake beside the record stays`, async () => {
      const places = await storedElsewhere();
      assert.match(
        (await deleting(places[from], [name])).stderr,
        /warning: Flux manages .* HelmRelease\/app \(flux-system\)/,
      );
      await assertGone(places.scene, [map('settings')]);
      await assertThere(places.flux, [map('settings')]);
      assert.deepEqual(await recordsIn(places.flux), []);
    });
  }

  test("a mere copy of a record does not reach the original's objects", async () => {
    const [scene, copy] = await Promise.all([newScene(), newScene()]);
    await scene.install(map('settings'), { name });
    await copyRecord(scene, copy, 'velero-server');
    await deleting(copy, [name]);
    await assertThere(scene, [map('settings'), recordRef(name)]);
  });
});

describe("other tools' marks and policies", { concurrency: 3 }, () => {
  test("Fleet's marks are no change in a preview, and a write warns of Fleet and k3s", async () => {
    const [fleet, k3s] = await Promise.all([newScene(), newScene()]);
    const marks = {
      labels: { 'objectset.rio.cattle.io/hash': 'abc' },
      annotations: { 'objectset.rio.cattle.io/id': 'default-app' },
    };
    const files = {
      'Chart.yaml': 'apiVersion: v2\nname: app\nversion: 1.0.0\nannotations: {fleet.cattle.io/bundle-id: shop}',
    };
    await fleet.install(map('settings', marks), { files });
    assert.equal((await preview(fleet, map('settings'))).code, 0);
    assert.match((await assertInstalls(fleet, map('settings'), ['--dry-run'])).stderr, /Fleet manages .* bundle shop/);
    await k3s.install(map('settings'), { args: ['--labels', 'helmcharts.helm.cattle.io/configHash=abc'] });
    assert.match((await deleting(k3s, ['app', '--dry-run'])).stderr, /k3s manages .* HelmChart\/app/);
  });

  test('what nelm keeps, shares or removes is no drift, and outlasts an upgrade and a delete', async () => {
    const scene = await newScene();
    const policies = {
      kept: ['resource-policy', 'keep'],
      dropped: ['resource-policy', 'keep'],
      shared: ['ownership', 'anyone'],
      once: ['delete-policy', 'succeeded'],
    };
    const [kept, dropped, shared, once] = Object.entries(policies).map(([object, [key, value]]) =>
      annotated(map(object), { [`werf.io/${key}`]: value }),
    );
    await scene.install([kept, dropped, shared, once]);
    await scene.edit(shared, ({ metadata }) =>
      Object.assign(metadata, { labels: {}, annotations: shared.metadata.annotations }),
    );
    await scene.delete(once);
    await assertNoDrift(scene, ['ConfigMap/once finished']);
    await assertInstalls(scene, [kept, shared]);
    await deleting(scene);
    await assertThere(scene, [kept, dropped, shared]);
  });
});
