import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { startProgram } from '../../src/core/program.ts';
import { eventually, fileWith, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, configMap, customKind, secret } from '../support/objects.ts';
import { startWatch } from '../support/watch.ts';

const OFTEN = ['--every', '300ms'];
const told = ({ events }) => events.map(({ event, object }) => `${event} ${object.kind}`);
const counts = (watch) =>
  Promise.all(['release_drifted_objects', 'release_unchecked_objects', 'last_check_success'].map(watch.metric));

describe('diff --watch', { concurrency: 3 }, () => {
  test('tells what appeared, changed and went, and serves no value', async () => {
    const scene = await newScene();
    await scene.install([configMap(), secret()]);
    const watch = await startWatch(scene, [...OFTEN, '--ignore', 'data.note']);
    await watch.nextCheck();
    assert.deepEqual([told(watch), await counts(watch)], [[], [0, 0, 1]]);
    assert.match(watch.url, /^http:\/\/127\.0\.0\.1:/);
    assert.deepEqual(
      await Promise.all(['/healthz', '/'].map(async (path) => (await fetch(watch.url + path)).status)),
      [200, 404],
    );

    for (const change of [{ password: 'first-Edit-77' }, { password: 'other-Edit-88' }, { note: 'ignored' }]) {
      const [[key, value]] = Object.entries(change);
      await scene.edit(secret(), (live) => Object.assign(live.data, { [key]: base64(value) }));
      await watch.nextCheck();
    }
    assert.deepEqual(
      [told(watch), await counts(watch)],
      [
        ['appeared Secret', 'changed Secret'],
        [1, 0, 1],
      ],
    );
    assert.deepEqual(
      [watch.events[0].context, watch.events[0].namespace, watch.events[0].release],
      ['lab', scene.namespace, 'app'],
    );
    assert.doesNotMatch(
      JSON.stringify(watch.events) + (await watch.metrics()),
      new RegExp(`Edit-|${base64('first-Edit-77')}`),
    );

    await scene.helm('uninstall', 'app');
    await watch.nextCheck();
    assert.deepEqual(told(watch).slice(2), ['went Secret']);
    assert.doesNotMatch(await watch.metrics(), /release="app"/);
    watch.child.kill('SIGINT');
    assert.equal(await watch.exited, 130);
  });

  test('upgrades by real Helm are no event', async () => {
    const scene = await newScene({ helm: 4 });
    const objects = (round) =>
      Array.from({ length: 15 }, (_, index) => configMap(`c${index + round}`, { round: `${round}` }));
    await scene.install(objects(0));
    const watch = await startWatch(scene, ['--every', '20ms']);
    for (let round = 1; round < 5; round++) await scene.install(objects(round));
    await watch.nextCheck();
    assert.deepEqual([told(watch), await counts(watch)], [[], [0, 0, 1]]);
    await watch.stop();
  });

  test('it outlives an expired token and a restart of the API server', async () => {
    const plane = await ownControlPlane({ controllerManager: undefined });
    const scene = await newScene({ plane });
    const { crd, make } = customKind();
    await scene.create(crd);
    await scene.resource(make());
    await scene.install([configMap(), make({ size: 1 })]);
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
    const tokenFile = fileWith(plane.token);
    const watch = await startWatch(scene, [...OFTEN, '--request-timeout', '2s'], {
      env: { KUBECONFIG: scene.kubeconfig({ user: { tokenFile } }) },
    });
    const until = (expected) =>
      eventually(async () => String(await counts(watch)) === String(expected), `the counts ${expected}`);
    await until([1, 0, 1]);

    writeFileSync(tokenFile, 'no-longer-valid');
    const [, apiserver] = plane.pids;
    const [program, ...flags] = readFileSync(`/proc/${apiserver}/cmdline`, 'utf8').split('\0').slice(0, -1);
    writeFileSync(`${plane.folder}/tokens.csv`, 'renewed-token-1234,admin,admin,system:masters\n');
    process.kill(apiserver, 'SIGKILL');
    await until([1, 2, 0]);
    await startProgram(program, flags, { stdio: 'ignore', killSignal: 'SIGKILL' });
    await eventually(() => watch.notices.join().includes('(forbidden)'), 'the old token to be refused');
    writeFileSync(tokenFile, 'renewed-token-1234');
    await until([1, 0, 1]);
    await watch.nextCheck();
    assert.deepEqual(told(watch), ['appeared ConfigMap']);
    assert.match(watch.notices.join('\n'), /not checked: context lab .*context lab is checked again/s);
    await watch.stop();
  });
});
