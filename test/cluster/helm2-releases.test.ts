import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertDrift } from '../support/drift.ts';
import { answersOfCase, caseNames, installWithHelm2, loadCase } from '../support/helm2.ts';
import { newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';

describe('records that a real Tiller wrote', { concurrency: 3 }, () => {
  for (const caseName of caseNames()) {
    test(`${caseName} is listed, and has no drift if it is deployed`, async () => {
      const [scene, tiller] = await Promise.all([newScene(), newScene()]);
      const places = { tillerNamespace: tiller.namespace, elsewhere: tiller.namespace, withHooks: true };
      const { name, objects } = await loadCase(scene, caseName, places);
      const { revision, chart } = answersOfCase(caseName).at(-1);
      const { json } = await scene.runJson(['list']);
      assert.equal(json.releases.length, 1);
      const expected = { name, namespace: scene.namespace, revision, chart, storage: 'helm2' };
      assert.partialDeepStrictEqual(json.releases[0], expected);
      if (objects.length === 0) return;
      const { code, output } = await scene.run(['diff', name]);
      assert.equal(code, 0, output);
    });
  }
});

describe('list and diff on Helm 2 releases', { concurrency: 3 }, () => {
  const names = async (scene, args = [], options = {}) =>
    (await scene.runJson(['list', ...args], options)).json.releases.map(({ name }) => name);

  test("R56: both storages are searched everywhere; -n is the release's namespace, and Tiller's narrows", async () => {
    const [scene, first, second] = await Promise.all([newScene(), newScene(), newScene()]);
    await installWithHelm2(scene, [], { name: 'a.dotted.name', tillerNamespace: first.namespace });
    await installWithHelm2(scene, [], { name: 'b', tillerNamespace: second.namespace, kind: 'Secret' });
    assert.deepEqual(await names(scene), ['a.dotted.name', 'b']);
    assert.deepEqual(await names(first), []);
    assert.deepEqual(await names(scene, ['--tiller-namespace', first.namespace]), ['a.dotted.name']);
    assert.deepEqual(await names(scene, [], { env: { TILLER_NAMESPACE: second.namespace } }), ['b']);
  });

  test('a user who may read one namespace finds the records in it', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, []);
    const as = await scene.userWith([
      { apiGroups: [''], resources: ['configmaps', 'secrets'], verbs: ['get', 'list'] },
    ]);
    assert.deepEqual(await names(scene, as), ['app']);
  });

  test('a release is held by both only under the same name in the same namespace', async () => {
    const [scene, other] = await Promise.all([newScene(), newScene()]);
    await Promise.all([installWithHelm2(scene, []), other.install(configMap())]);
    const held = async () =>
      (await scene.runJson(['list'])).json.releases.map(({ storage, heldByBoth }) => [storage, heldByBoth]);
    assert.deepEqual(await held(), [['helm2', undefined]]);
    await scene.install(configMap());
    assert.deepEqual(await held(), [
      ['helm3', true],
      ['helm2', true],
    ]);
  });

  test('drift is found, with its author', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, [configMap(), configMap('gone')]);
    await scene.edit(configMap(), ({ data }) => Object.assign(data, { colour: 'red' }));
    await scene.delete(configMap('gone'));
    const { differences } = await assertDrift(scene, ['ConfigMap/settings data.colour', 'ConfigMap/gone missing']);
    assert.equal(differences[0].by.manager, 'kubectl-edit');
  });

  test('the hooks that Tiller ran are checked, before and after a migration', async () => {
    const scene = await newScene();
    const { name } = await loadCase(scene, 'hooks');
    await scene.create(configMap(`${name}-post-install`, { hook: 'edited' }));
    const hooks = async () =>
      (await scene.runJson(['diff', name])).json.releases[0].objects
        .filter(({ note }) => note === 'a hook that stays')
        .map((hook) => `${hook.name.replace(`${name}-`, '')} ${hook.status}`);
    assert.deepEqual(await hooks(), ['pre-install-first missing', 'post-install changed']);
    await scene.run(['migrate', name]);
    assert.deepEqual(await hooks(), ['pre-install-first missing', 'post-install changed']);
  });
});
