import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { corpusControlPlane, corpusNames, installFromCorpus } from '../support/corpus.ts';
import { SEED } from '../support/random.ts';
import { sweep } from '../support/sweep.ts';

const folder = process.env.CORPUS;
const rounds = Number(process.env.TEST_ROUNDS ?? 10);
assert.ok(folder, 'usage: npm run corpus -- DIR');

for (const helm of [3, 4]) {
  describe(`the corpus, installed by Helm ${helm}`, () => {
    let plane;
    const scenes = new Map();
    before(async () => {
      plane = await corpusControlPlane();
    });
    after(() => plane.stop());

    for (const name of corpusNames(folder)) {
      test(`${name} shows no drift`, async () => {
        const { scene } = await installFromCorpus(plane, folder, name, helm);
        scenes.set(name, scene);
        const { code, output } = await scene.run([name, '--strict']);
        assert.equal(code, 0, output);
      });
    }
    for (const name of corpusNames(folder)) {
      test(`${name}: a sweep of changes is caught`, async (context) => {
        const stored = await sweep(scenes.get(name), name, { rounds, seed: SEED + helm });
        context.diagnostic(`${stored} stored changes`);
        assert.ok(stored > 0);
      });
    }
  });
}
