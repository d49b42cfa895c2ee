import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { answersOfCase, caseNames, loadCase } from '../support/helm2.ts';
import { newScene } from '../support/lab.ts';

describe('records that a real Tiller wrote', { concurrency: 3 }, () => {
  for (const caseName of caseNames()) {
    test(`${caseName} is listed, and has no drift if it is deployed`, async () => {
      const [scene, tiller] = await Promise.all([newScene(), newScene()]);
      const places = { tillerNamespace: tiller.namespace, elsewhere: tiller.namespace };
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
