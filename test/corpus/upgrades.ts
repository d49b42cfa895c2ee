// npm run upgrades -- DIR: a year's upgrade of public charts under Helm 3 and 4, each held against its prediction.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chartPairsIn, corpusControlPlane, installOlder } from '../support/corpus.ts';
import { upgradeAsForetold } from '../support/prediction.ts';

const folder = process.env.CORPUS;
assert.ok(folder, 'usage: npm run upgrades -- DIR');

for (const helm of [3, 4]) {
  test(`Helm ${helm}`, async (t) => {
    const totals = { charts: 0, stored: 0, failed: 0 };
    const plane = await corpusControlPlane({ controllerManager: undefined });
    for (const pair of chartPairsIn(folder)) {
      await t.test(pair.name, async () => {
        const scene = await installOlder(plane, pair, helm);
        const { wrong, stored, failed, stderr } = await upgradeAsForetold(scene, pair.name, pair.newer, {
          args: pair.args,
        });
        assert.deepEqual(wrong, [], `${wrong.join('\n')}\n${stderr.slice(-1500)}`);
        Object.assign(totals, {
          charts: totals.charts + 1,
          stored: totals.stored + stored,
          failed: totals.failed + failed,
        });
      });
    }
    t.diagnostic(`${totals.charts} charts: ${totals.stored} objects stored and ${totals.failed} failed as foretold`);
    await plane.stop();
  });
}
