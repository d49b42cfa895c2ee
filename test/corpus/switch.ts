// npm run switch -- DIR: public charts under Helm 3, then switched to server-side apply as `health` foretold.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { chartPairsIn, corpusControlPlane, installOlder } from '../support/corpus.ts';
import { disagreement, foretold, switchToServerSide } from '../support/switch.ts';

const folder = process.env.CORPUS;
assert.ok(folder, 'usage: npm run switch -- DIR');

test('public charts', async (t) => {
  const plane = await corpusControlPlane({ controllerManager: undefined });
  const totals = { upgrades: 0, failed: 0 };
  for (const pair of chartPairsIn(folder)) {
    await t.test(pair.name, async () => {
      const scene = await installOlder(plane, pair, 3);
      const upgradeAsForetold = async (what) => {
        const { faultsOf, errors } = await foretold(scene, '--server-side');
        const upgrade = await switchToServerSide(scene, pair.name, pair.older, ['--no-hooks', ...pair.args]);
        await scene.kubectl('delete', 'apiservice', '-l', 'app.kubernetes.io/managed-by=Helm');
        assert.deepEqual([...disagreement(what, faultsOf(pair.name), upgrade), ...errors], []);
        totals.upgrades++;
        totals.failed += Number(upgrade.code !== 0);
      };
      const workloads = await scene.kubectl('get', 'deployment,statefulset,daemonset', '-o', 'name');
      await scene.kubectl('set', 'image', workloads.split('\n')[0], '*=shop/hotfix:1');
      await upgradeAsForetold('after a hotfix');
      // The remedy. The APIService that was deleted above stays away.
      await scene.run(['revert', pair.name, '--yes', '--no-wait', '--by', 'kubectl-set']);
      await upgradeAsForetold('after its revert');
    });
  }
  t.diagnostic(`${totals.upgrades} upgrades as foretold, of which ${totals.failed} failed`);
  await plane.stop();
});
