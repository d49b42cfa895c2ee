import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { startProxy } from '../support/api-proxy.ts';
import { newScene } from '../support/lab.ts';
import { deployment as workload } from '../support/objects.ts';
import { createAll, health, initObjects, newCertificates } from '../support/tiller.ts';

const certificates = await newCertificates();
const FIX = ['--fix', '--yes'];

async function stage(options = {}, change = () => {}) {
  const scene = await newScene();
  const objects = initObjects(scene, { certificates, ...options });
  const created = structuredClone(objects);
  change(created);
  await createAll(scene, created);
  return { scene, ...objects };
}

async function writesOf(scene, args) {
  const { env, calls } = await startProxy(scene);
  const result = await scene.run(['health', '--tiller-namespace', scene.namespace, ...args], { env });
  return { ...result, writes: calls.filter(({ isWrite }) => isWrite).map(({ method, url }) => `${method} ${url}`) };
}

describe('health --fix', { concurrency: 3 }, () => {
  test('R54: a Service under another name is a warning, and tiller-deploy is created beside it', async () => {
    const { scene, service } = await stage({}, (objects) =>
      Object.assign(objects.service.metadata, { name: 'tiller' }),
    );
    const { severity, message } = (await health(scene)).finding('tiller-service-missing');
    assert.equal(severity, 'warning');
    assert.match(message, /called tiller\).*no such host/);
    const { ids, json } = await health(scene, FIX);
    assert.deepEqual([ids.includes('tiller-service-missing'), json.fixed.length], [false, 1]);
    assert.partialDeepStrictEqual((await scene.get(service)).spec, {
      selector: service.spec.selector,
      ports: [{ port: 44134, targetPort: 44134 }],
    });
    assert.deepEqual((await writesOf(scene, FIX)).writes, []);
  });

  test('it shows the plan and writes nothing under --dry-run, or with nobody to ask', async () => {
    const { scene } = await stage({}, (objects) => delete objects.service);
    const [dry, unasked] = [await writesOf(scene, [...FIX, '--dry-run']), await writesOf(scene, ['--fix'])];
    assert.deepEqual([dry.code, dry.writes, unasked.code, unasked.writes], [1, [], 2, []]);
    for (const { stdout } of [dry, unasked]) assert.match(stdout, /create Service\/tiller-deploy/);
    assert.match(unasked.stderr, /--yes/);
  });

  for (const [fault, spec, message] of [
    ['port', { ports: [{ port: 80 }] }, /no TCP port 44134/],
    ['target', { ports: [{ port: 44134, targetPort: 'http' }] }, /leads to http/],
    ['selector', { selector: { app: 'old-tiller' } }, /selector \(app=old-tiller\)/],
  ]) {
    test(`a wrong ${fault} is corrected in place`, async () => {
      const { scene, service } = await stage({}, (objects) => Object.assign(objects.service.spec, spec));
      const { uid } = (await scene.get(service)).metadata;
      assert.match((await health(scene)).finding('tiller-service-missing').message, message);
      assert.equal((await health(scene, FIX)).finding('tiller-service-missing'), undefined);
      assert.equal((await scene.get(service)).metadata.uid, uid);
    });
  }

  test('a Tiller on localhost never gets a Service, and an unauthenticated one only when allowed', async () => {
    const local = await stage(
      { container: { command: ['/tiller', '--listen=localhost:44134'] } },
      (objects) => delete objects.service,
    );
    assert.deepEqual((await writesOf(local.scene, [...FIX, '--allow-unauthenticated'])).writes, []);
    const { scene, service } = await stage({ certificates: undefined }, (objects) => delete objects.service);
    assert.match((await health(scene, FIX)).finding('tiller-service-missing').remedy, /--allow-unauthenticated/);
    assert.equal(await scene.get(service), undefined);
    await health(scene, [...FIX, '--allow-unauthenticated']);
    assert.ok(await scene.get(service));
  });

  test('an orphaned Service is reported before it bites, and removed', async () => {
    const { scene, service } = await stage({}, (objects) => delete objects.deployment);
    assert.deepEqual((await health(scene)).ids, ['tiller-not-found', 'tiller-service-orphaned']);
    assert.deepEqual((await health(scene, FIX)).ids, ['tiller-not-found']);
    assert.equal(await scene.get(service), undefined);
  });

  test('a tiller-deploy that leads to something else is neither removed nor redirected', async () => {
    const { scene, deployment } = await stage({}, (objects) => {
      objects.deployment = workload({ name: 'gateway' });
      objects.service.spec.selector = { app: 'gateway' };
    });
    assert.deepEqual((await writesOf(scene, FIX)).writes, []);
    await scene.create(deployment);
    const { writes, stdout } = await writesOf(scene, FIX);
    assert.deepEqual(writes, []);
    assert.match(stdout, /it now leads to Deployment\/gateway/);
  });

  test('a missing Secret is blamed on the older Service, and made only from files that fit', async () => {
    const { scene, secret } = await stage({}, (objects) => delete objects.secret);
    const { message, remedy } = (await health(scene, FIX)).finding('tiller-secret-missing');
    assert.match(message, /ContainerCreating.*tiller-service-orphaned/);
    assert.match(remedy, /--tiller-tls-cert FILE --tiller-tls-key FILE --tls-ca-cert FILE/);
    const wrongKey = await writesOf(scene, [
      ...FIX,
      ...certificates.serverFlags,
      '--tiller-tls-key',
      (await newCertificates()).files.key,
    ]);
    assert.deepEqual([wrongKey.code, wrongKey.writes], [2, []]);
    assert.match(wrongKey.stderr, /does not match/);

    const { output, finding } = await health(scene, [...FIX, ...certificates.serverFlags, '--debug']);
    assert.equal(finding('tiller-secret-missing'), undefined);
    assert.deepEqual((await scene.get(secret)).data, certificates.data);
    assert.ok(!output.includes(certificates.data['tls.key'].slice(60, 100)));
    assert.deepEqual((await writesOf(scene, [...FIX, ...certificates.serverFlags])).writes, []);
  });

  test('a mounted tiller-secret is needed even where the settings do not show its use', async () => {
    const { scene, secret } = await stage({ container: { env: [] } }, (objects) => delete objects.secret);
    assert.ok((await health(scene)).finding('tiller-secret-missing'));
    await health(scene, [...FIX, ...certificates.serverFlags]);
    assert.deepEqual((await scene.get(secret)).data, certificates.data);
  });

  test('a Secret that lacks a key is completed, and never overwritten', async () => {
    const { scene, secret } = await stage({}, (objects) => delete objects.secret.data['ca.crt']);
    assert.deepEqual((await writesOf(scene, [...FIX, ...(await newCertificates()).serverFlags])).writes, []);
    await health(scene, [...FIX, ...certificates.serverFlags]);
    assert.deepEqual((await scene.get(secret)).data, certificates.data);
  });
});
