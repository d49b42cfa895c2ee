// A delete that is killed, or that meets a fault, at each of its writes in turn.
import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { withMarks } from '../../src/manifest/marks.ts';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { annotated, assertThere, deleting, existing, hook, KEEP, leasesIn, map, recordsIn } from '../support/delete.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { manifestOf, newScene } from '../support/lab.ts';
import { customKind, deployment } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

const { crd, make } = customKind();
const objects = [make(), deployment({ spec: { replicas: 0 } }), map('plain')];
const kept = annotated(map('kept'), KEEP);
const hooks = ['pre-delete', 'post-delete'].map((event) => hook(map(event), event, { policy: 'hook-succeeded' }));
const everything = [...objects, map('left'), ...hooks];

/** Both generations hold it, and only a failed revision lists one of its objects. */
async function stage() {
  const scene = await newScene();
  const stored = hooks.map((object) => ({
    name: object.metadata.name,
    kind: 'ConfigMap',
    events: [object.metadata.name],
    delete_policies: ['hook-succeeded'],
    manifest: manifestOf(object),
  }));
  await Promise.all([
    ...[...objects, kept, map('left')].map((object) =>
      scene.create(withMarks(object, { name: 'app', namespace: scene.namespace })),
    ),
    installWithHelm2(scene, objects, { live: false }),
    scene.create(helm3Record(scene, map('left'), { status: 'failed' })),
    scene.create(helm3Record(scene, [...objects, kept], { version: 2, hooks: stored })),
  ]);
  return scene;
}

async function assertNothingOrphaned(scene) {
  const records = await recordsIn(scene);
  const left = await existing(scene, everything);
  assert.ok(records.length === 3 || left.length === 0, `${left} remain, with the records ${records}`);
}

async function assertFinished(scene) {
  assert.deepEqual(
    [...(await existing(scene, everything)), ...(await recordsIn(scene)), ...(await leasesIn(scene))],
    [],
  );
  await assertThere(scene, [kept]);
}

/** Renewals of the Lease come by the clock, so they are not counted. */
const counts = ({ isWrite, method, url }) => isWrite && !(method === 'PUT' && url.includes('/leases/'));
const WRITES = 15;
const reset = ({ request }) => void request.stream.session.destroy();

describe('delete under faults', { concurrency: 4 }, () => {
  before(async () => {
    const scene = await newScene();
    await scene.create(crd);
    await scene.resource(make());
  });

  test(`an undisturbed run makes ${WRITES} writes`, async () => {
    const scene = await stage();
    const proxy = await startProxy(scene);
    await deleting(scene, ['app'], 0, proxy);
    assert.equal(proxy.calls.filter(counts).length, WRITES);
    await assertFinished(scene);
  });

  for (let write = 1; write <= WRITES; write++) {
    test(`killed after write ${write}, one more run finishes`, async () => {
      const scene = await stage();
      let seen = 0;
      const proxy = await startProxy(scene, async (call) => {
        const number = counts(call) ? ++seen : 0;
        if (number > write) return undefined;
        const answer = await call.forward();
        return number === write ? void run.child.kill('SIGKILL') : answer;
      });
      const run = await scene.start(['delete', 'app'], { env: proxy.env, stdio: 'ignore' });
      assert.equal(await run.exited, 137);
      await assertNothingOrphaned(scene);
      await deleting(scene);
      await assertFinished(scene);
    });
  }

  const PASSING = {
    'a 429': () => kubeStatus(429, 'TooManyRequests'),
    'a 500': () => kubeStatus(500, 'InternalError'),
    'a 503 for a write that got through': (call) => call.forward().then(() => kubeStatus(503, 'ServiceUnavailable')),
    'a reset for a write that got through': (call) => call.forward().then(() => reset(call)),
  };
  for (const [name, fault] of Object.entries(PASSING)) {
    test(`${name}, once at every write, does not stop it`, async () => {
      const scene = await stage();
      const struck = new Set();
      const proxy = await startProxy(scene, (call) => {
        const key = `${call.method} ${call.url} ${call.method === 'POST' ? JSON.parse(call.body).metadata.name : ''}`;
        return counts(call) && !struck.has(key) && struck.add(key) ? fault(call) : call.forward();
      });
      await deleting(scene, ['app'], 0, proxy);
      await assertFinished(scene);
    });
  }

  const isTheDelete = ({ method, url }) => method === 'DELETE' && url.includes('/deployments/');
  const LASTING = {
    'R46: a DELETE that never gets an answer': [
      (call) => (isTheDelete(call) ? undefined : call.forward()),
      2,
      '--request-timeout=4s',
    ],
    'a server that is lost midway, under --ignore-unreachable': [
      (call) => (isTheDelete(call) ? reset(call) : call.forward()),
      2,
      '--ignore-unreachable',
    ],
    'a DELETE that is forbidden': [(call) => (isTheDelete(call) ? kubeStatus(403, 'Forbidden') : call.forward()), 2],
    'a DELETE that is acknowledged and lost': [
      (call) => (isTheDelete(call) ? kubeStatus(200, 'Success') : call.forward()),
      1,
    ],
    'a DELETE that is said to find nothing': [
      (call) => (isTheDelete(call) ? kubeStatus(404, 'NotFound') : call.forward()),
      1,
    ],
    "a gateway's 404 for a custom resource": [
      (call) => (call.url.includes('/widgets/') ? { status: 404, headers: {}, body: 'Not Found' } : call.forward()),
      2,
    ],
    'a failing discovery': [
      (call) => (call.url === '/apis' ? kubeStatus(503, 'ServiceUnavailable') : call.forward()),
      2,
    ],
  };
  for (const [name, [handle, code, ...flags]] of Object.entries(LASTING)) {
    test(`${name} keeps every record, and the next run finishes`, async () => {
      const scene = await stage();
      await deleting(scene, ['app', '--timeout', '1s', ...flags], code, await startProxy(scene, handle));
      assert.equal((await recordsIn(scene)).length, 3);
      await deleting(scene);
      await assertFinished(scene);
    });
  }

  test('Ctrl-C frees the lock, and nothing more is deleted', async () => {
    const scene = await stage();
    const proxy = await startProxy(scene, (call) =>
      isTheDelete(call) ? void run.child.kill('SIGINT') : call.forward(),
    );
    const run = await scene.start(['delete', 'app'], { env: proxy.env, stdio: 'ignore' });
    assert.equal(await run.exited, 130);
    assert.deepEqual(await leasesIn(scene), []);
    await assertThere(scene, [map('plain')]);
    await assertNothingOrphaned(scene);
  });
});
