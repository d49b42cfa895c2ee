import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { killedAfterWrite } from '../support/api-proxy.ts';
import { assertGone, assertThere, claim, map, named } from '../support/delete.ts';
import { assertNoDrift } from '../support/drift.ts';
import { setNewestStatus, statusesOf } from '../support/install.ts';
import { needsKubernetes, newScene } from '../support/lab.ts';
import { configMap, service } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

const coloured = (colour) => configMap('settings', { colour });
const colourIn = async (scene) => (await scene.get(configMap())).data.colour;

async function rollBack(scene, args = [], code = 0) {
  const result = await scene.runJson(['rollback', 'app', '--yes', ...args]);
  assert.equal(result.code, code, result.output);
  return result;
}

/** Helm writes the ConfigMaps, and then fails on the Service. */
const failUpgrade = (scene, colour) =>
  assert.rejects(scene.install([coloured(colour), map(colour), service('web', { ports: [{ port: 0 }] })]));

describe('rollback', { concurrency: 3 }, () => {
  for (const helm of [3, 4]) {
    test(`goes past failed revisions to the last one that was deployed, under Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      await scene.install(coloured('blue'));
      await scene.install(coloured('green'));
      await failUpgrade(scene, 'red');
      await failUpgrade(scene, 'pink');
      const unasked = await scene.run(['rollback', 'app']);
      assert.deepEqual([unasked.code, await colourIn(scene)], [2, 'pink']);
      assert.match(unasked.output, /revision 2[\s\S]*pass --yes/);
      await rollBack(scene);
      assert.deepEqual([await colourIn(scene), (await statusesOf(scene)).at(-1)], ['green', 'deployed']);
      await assertGone(scene, [map('red'), map('pink')]);
      await rollBack(scene, ['1']);
      assert.equal(await colourIn(scene), 'blue');
    });
  }

  test('shows the fate of each drift, and is judged like any write', async () => {
    const scene = await newScene();
    await scene.install(coloured('blue'));
    await scene.install([coloured('green'), claim('data')]);
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red', added: 'yes' }));
    const { json } = await rollBack(scene, [], 2);
    assert.deepEqual(
      json.problems.map(({ id }) => id),
      ['data-loss'],
    );
    await assertThere(scene, [claim('data')]);
    const { stdout } = await scene.run(['rollback', 'app', '--dry-run', '--allow-data-loss']);
    assert.match(stdout, /data\.added.*keeps/);
    assert.match(stdout, /data\.colour.*reverts it/);
    assert.match(
      (await scene.run(['rollback', 'app', '9', '--yes'])).stderr,
      /no revision 9; it has 2 \(deployed\), 1/,
    );
  });

  test('goes to a revision whose APIs the cluster no longer serves', needsKubernetes(25), async () => {
    const scene = await newScene();
    const budget = named('policy/v1beta1', 'PodDisruptionBudget', 'web', {
      spec: { minAvailable: 1, selector: { matchLabels: { app: 'web' } } },
    });
    await scene.create(await helm3Record(scene, budget));
    await scene.create(await helm3Record(scene, '', { version: 2 }));
    await rollBack(scene);
    await assertThere(scene, [{ ...budget, apiVersion: 'policy/v1' }]);
  });

  test('health reports a release that has no deployed revision, and points here', async () => {
    const scene = await newScene();
    await scene.install(coloured('blue'));
    await scene.install(coloured('green'));
    await setNewestStatus(scene, 'failed');
    const findings = async () =>
      (await scene.runJson(['health', '--tiller-namespace', scene.namespace])).json.findings.filter(
        (finding) => finding.id === 'release-not-deployed' && JSON.stringify(finding).includes(scene.namespace),
      );
    assert.match(JSON.stringify(await findings()), /rollback app/);
    await rollBack(scene);
    assert.deepEqual(await findings(), []);
  });

  for (const write of [1, 2, 3, 4]) {
    test(`killed after write ${write}, one more run ends at the same revision`, async () => {
      const scene = await newScene({ helm: 3 + (write % 2) });
      for (const colour of ['blue', 'green', 'red']) await scene.install(coloured(colour));
      assert.ok(await killedAfterWrite(scene, ['rollback', 'app', '--yes'], write));
      await rollBack(scene);
      assert.equal(await colourIn(scene), 'green');
      await assertNoDrift(scene);
    });
  }
});
