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
        // Nothing here answers them, and this server does not call webhooks.
        const unanswered = 'apiservice,validatingwebhookconfiguration,mutatingwebhookconfiguration';
        await scene.kubectl('delete', unanswered, '-l', 'app.kubernetes.io/managed-by=Helm');
        const { faultsOf, errors } = await foretold(scene, '--server-side');
        const upgrade = await switchToServerSide(scene, pair.name, pair.older, ['--no-hooks', ...pair.args]);
        assert.deepEqual([...disagreement(what, faultsOf(pair.name), upgrade), ...errors], []);
        if (upgrade.code !== 0) t.diagnostic(`${pair.name} fails ${what}: ${faultsOf(pair.name)[0].message}`);
        totals.upgrades++;
        totals.failed += Number(upgrade.code !== 0);
      };
      const workloads = await scene.kubectl('get', 'deployment,statefulset,daemonset', '-o', 'name');
      await upgradeAsForetold('as it was installed');
      await scene.kubectl('set', 'image', workloads.split('\n')[0], '*=shop/hotfix:1');
      await upgradeAsForetold('after a hotfix');
    });
  }
  t.diagnostic(`${totals.upgrades} upgrades as foretold, of which ${totals.failed} failed`);
  await plane.stop();
});
