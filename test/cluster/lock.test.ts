import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { localProcess, processSpace } from '../../src/core/local-process.ts';
import { silentLog } from '../../src/core/log.ts';
import { startProgram } from '../../src/core/program.ts';
import { leaseFor } from '../../src/run/lease.ts';
import { acquireReleaseLock } from '../../src/run/lock.ts';
import { assertThere, deleting, FINALIZER, leasesIn, map, named } from '../support/delete.ts';
import { eventually, newScene } from '../support/lab.ts';

const releaseIn = ({ namespace }) => ({ name: 'app', namespace });
const acquire = (scene, timeoutMs = 60_000, log = silentLog) =>
  acquireReleaseLock(scene.cluster, releaseIn(scene), { log, timeoutMs });
const lease = named('coordination.k8s.io/v1', 'Lease', 'tillerless.app');

describe('the lock on a release', { concurrency: 6 }, () => {
  test('of several runs, one at a time has it, and no Lease is left', async () => {
    const scene = await newScene();
    let holders = 0;
    const work = async () => {
      const lock = await acquire(scene);
      assert.equal(++holders, 1);
      await lock.addChild(process.pid);
      holders--;
      await lock.release();
    };
    await Promise.all([work(), work(), work(), work()]);
    assert.deepEqual(await leasesIn(scene), []);
  });

  test('it is renewed, and a delete does not get past it', async () => {
    const scene = await newScene();
    await scene.install(map('plain'));
    await acquire(scene);
    assert.match(
      (await deleting(scene, ['app', '--timeout', '1s'], 2)).stderr,
      new RegExp(`still locked by ${(await scene.get(lease)).spec.holderIdentity}`),
    );
    await assertThere(scene, [map('plain')]);
    await eventually(async () => {
      const { spec } = await scene.get(lease);
      return spec.renewTime > spec.acquireTime;
    }, 'a renewal');
  });

  test("a dead run's lock is taken over, but not while its child runs", async () => {
    const scene = await newScene();
    const idle = () => startProgram(process.execPath, ['-e', 'setInterval(() => {}, 1000)']);
    const [run, helm] = await Promise.all([idle(), idle()]);
    const processes = [run, helm].map(({ child }) => localProcess(child.pid));
    // Version 0.1.0 also wrote a note.
    await scene.create(
      leaseFor(releaseIn(scene), { id: 'dead', note: 'revision 4', processSpace: processSpace(), processes }),
    );
    await run.stop();
    await assert.rejects(acquire(scene, 500), /still locked by dead/);
    await helm.stop();
    assert.equal((await acquire(scene, 0)).state, 'held');
  });

  test("another machine's lock is taken over only once it has expired, and its holder finds out", async () => {
    const scene = await newScene();
    const stalled = await acquire(scene);
    const foreign = leaseFor(releaseIn(scene), { id: 'far', processSpace: 'elsewhere', processes: [{ pid: 2 ** 30 }] });
    await scene.edit(lease, (live) =>
      Object.assign(live, {
        spec: foreign.spec,
        metadata: { ...live.metadata, annotations: foreign.metadata.annotations },
      }),
    );
    await assert.rejects(acquire(scene, 500), /still locked by far/);
    await scene.edit(lease, ({ spec }) => Object.assign(spec, { renewTime: '2020-01-01T00:00:00.000000Z' }));
    assert.equal((await acquire(scene)).state, 'held');
    await eventually(() => stalled.state === 'lost', 'the first holder to notice');
    assert.throws(() => stalled.assertNotLost(), /another run took over/);
    await stalled.release();
    assert.deepEqual(await leasesIn(scene), ['tillerless.app']);
  });

  test('where Leases are forbidden, a delete warns and goes on', async () => {
    const scene = await newScene();
    await scene.install(map('plain'));
    const user = await scene.userWith([
      { apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['get', 'list', 'update', 'delete'] },
    ]);
    const { stderr, stdout } = await deleting(scene, ['app', ...user]);
    assert.match(stderr, /warning: going on without a lock/);
    assert.match(stdout, /deleted +ConfigMap\/plain/);
  });

  test('a namespace that is missing or terminating has no lock, and no warning', async () => {
    const [missing, terminating] = await Promise.all([newScene({ create: false }), newScene()]);
    await terminating.create(map('holder', { finalizers: [FINALIZER] }));
    await terminating.delete(named('v1', 'Namespace', terminating.namespace));
    await eventually(
      async () => (await terminating.get(map('holder'))).metadata.deletionTimestamp,
      'the namespace to be emptied',
    );
    for (const scene of [missing, terminating])
      assert.equal((await acquire(scene, 0, { ...silentLog, warn: assert.fail })).state, 'no-namespace');
    await terminating.edit(map('holder'), (live) => delete live.metadata.finalizers);
  });
});
