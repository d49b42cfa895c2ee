// Helm 2 marks nothing, so only the records say whose an object is.
import assert from 'node:assert/strict';
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { map } from '../support/delete.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { chartWith, folderWith, newScene } from '../support/lab.ts';
import { secret } from '../support/objects.ts';
import { needsRealHelm2 } from '../support/tiller.ts';

const COMMANDS = {
  revert: ['revert', 'a', '--yes'],
  migrate: ['migrate', 'a'],
  install: ['install', 'a', chartWith(map('own')), '--no-wait', '--recover'],
};

const writtenRecords = (status) => async (scene) => {
  await installWithHelm2(scene, map('own'), { name: 'a' });
  const unfinished = { name: 'a', revision: 2, status, live: false, ageSeconds: 1800 };
  await installWithHelm2(scene, [map('own'), map('shared')], unfinished);
  await installWithHelm2(scene, map('shared'), { name: 'b', ageSeconds: 0 });
};

async function realTiller(scene) {
  const deploy = async (name, objects, expected) => {
    const chart = chartWith(objects, { 'Chart.yaml': 'apiVersion: v1\nname: app\nversion: 1.0.0\n' });
    const folder = join(folderWith(), 'app');
    // Helm 2 wants the folder to have the chart's name.
    renameSync(chart, folder);
    const helm2 = ['upgrade', '--install', name, folder, '--namespace', scene.namespace];
    const { code, output } = await scene.run(['run', '--tiller-namespace', scene.namespace, '--', ...helm2]);
    assert.equal(code, expected, output);
  };
  await deploy('a', map('own'), 0);
  // The server refuses the Secret, which Tiller sends before the ConfigMaps.
  await deploy('a', [secret('Invalid'), map('own'), map('shared')], 1);
  // Creation times are in whole seconds.
  await sleep(2000);
  await deploy('b', map('shared'), 0);
}

const HISTORIES = [
  { state: 'FAILED', make: writtenRecords('FAILED') },
  { state: 'PENDING_UPGRADE', make: writtenRecords('PENDING_UPGRADE'), isPending: true },
  { state: 'FAILED by a real Tiller', make: realTiller, options: needsRealHelm2 },
];

describe('an unfinished revision of release a lists an object that b made later', { concurrency: 3 }, () => {
  for (const { state, make, isPending, options = {} } of HISTORIES) {
    for (const [command, args] of Object.entries(COMMANDS)) {
      test(`${command} leaves it after a revision that is ${state}, and so does the delete of a`, options, async () => {
        const scene = await newScene();
        const run = (words) => scene.run([...words, '--tiller-namespace', scene.namespace]);
        await make(scene);
        const theirs = await scene.get(map('shared'));

        const { code, output } = await run(args);
        assert.equal(code, command === 'revert' && isPending ? 2 : 0, output);
        assert.deepEqual(await scene.get(theirs), theirs, output);
        if (command === 'migrate') assert.match((await run(args)).stdout, /already/i);
        if (command === 'revert') assert.equal((await run(['delete', 'a'])).code, 0);
        else await scene.helm('uninstall', 'a');
        assert.deepEqual([await scene.get(map('own')), await scene.get(theirs)], [undefined, theirs]);
      });
    }
  }
});
