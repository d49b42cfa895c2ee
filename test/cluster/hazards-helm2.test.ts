// Helm 2 marks nothing, so only the records say whose an object is.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { map } from '../support/delete.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { chartWith, newScene } from '../support/lab.ts';

const COMMANDS = {
  revert: ['revert', 'a', '--yes'],
  migrate: ['migrate', 'a'],
  install: ['install', 'a', chartWith(map('own')), '--no-wait', '--recover'],
};

describe('an unfinished revision of release a lists an object that b made later', { concurrency: 3 }, () => {
  for (const status of ['FAILED', 'PENDING_UPGRADE']) {
    for (const [command, args] of Object.entries(COMMANDS)) {
      test(`${command} leaves it after a revision that is ${status}, and so does the delete of a`, async () => {
        const scene = await newScene();
        const run = (words) => scene.run([...words, '--tiller-namespace', scene.namespace]);
        await installWithHelm2(scene, map('own'), { name: 'a' });
        const unfinished = { name: 'a', revision: 2, status, live: false, ageSeconds: 1800 };
        await installWithHelm2(scene, [map('own'), map('shared')], unfinished);
        await installWithHelm2(scene, map('shared'), { name: 'b', ageSeconds: 0 });
        const theirs = await scene.get(map('shared'));

        const { code, output } = await run(args);
        assert.equal(code, command === 'revert' && status !== 'FAILED' ? 2 : 0, output);
        assert.deepEqual(await scene.get(theirs), theirs, output);
        if (command === 'install') await scene.helm('uninstall', 'a');
        else assert.equal((await run(['delete', 'a'])).code, 0);
        assert.deepEqual([await scene.get(map('own')), await scene.get(theirs)], [undefined, theirs]);
      });
    }
  }
});
