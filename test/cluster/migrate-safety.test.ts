import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { CONFIG_MAPS, SECRETS } from '../../src/cluster/resource.ts';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { installWithHelm2, messageOf, recordOf } from '../support/helm2.ts';
import { folderWith, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment } from '../support/objects.ts';
import { createAll, initObjects, newCertificates } from '../support/tiller.ts';

async function withHistory(scene, options = {}) {
  const first = await installWithHelm2(scene, configMap(), { status: 'SUPERSEDED', live: false, ...options });
  return [first, await installWithHelm2(scene, configMap('settings', { colour: 'red' }), { revision: 2, ...options })];
}

async function statuses(scene, resource, labelSelector) {
  const records = await scene.cluster.list(resource, scene.namespace, { labelSelector });
  return records.map(({ metadata: { labels } }) => labels.status ?? labels.STATUS);
}
const helm2Records = (scene) => statuses(scene, CONFIG_MAPS, 'OWNER=TILLER');
const helm3Records = (scene) => statuses(scene, SECRETS, 'owner=helm');

async function assertRefused(scene, args, message) {
  const { env, calls } = await startProxy(scene);
  const { code, stderr } = await scene.run(['migrate', ...args], { env, cwd: folderWith() });
  assert.match(stderr, message);
  assert.deepEqual([code, calls.filter(({ isWrite }) => isWrite).map(({ url }) => url)], [2, []]);
}

describe('migrate, under bad conditions', { concurrency: 3 }, () => {
  test('R57: killed after any write, one more run finishes the job', async () => {
    for (let writes = 1; ; writes++) {
      const [scene, cwd] = [await newScene(), folderWith()];
      const originals = await withHistory(scene);
      let [seen, running] = [0, undefined];
      const { env } = await startProxy(scene, async (call) => {
        const answer = await call.forward();
        if (!call.isWrite || call.url.includes('/leases') || ++seen < writes) return answer;
        running.child.kill('SIGKILL');
      });
      running = await scene.start(['migrate', 'app', '--cleanup'], { env, cwd, stdio: 'ignore' });
      if ((await running.exited) === 0) return assert.equal(writes, 6);
      const { code, output } = await scene.run(['migrate', 'app', '--cleanup'], { cwd });
      assert.equal(code, 0, output);
      assert.deepEqual([await helm3Records(scene), await helm2Records(scene)], [['superseded', 'deployed'], []]);
      const backups = readdirSync(cwd)
        .map((file) => readFileSync(join(cwd, file), 'utf8'))
        .join();
      for (const { data } of originals) assert.ok(backups.includes(data.release));
    }
  });

  test('R57: a different release of the name is refused, by the dry run too', async () => {
    const scene = await newScene();
    await withHistory(scene);
    await scene.install(configMap('another'));
    for (const flag of ['--dry-run', '--cleanup'])
      await assertRefused(scene, ['app', flag], /different release of that name/);
  });

  test('the history of a deleted release whose name Helm 3 has reused is cleaned up, and the new release stays', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, configMap(), { status: 'DELETED', live: false });
    await scene.install(configMap('another'));
    const { code, stdout } = await scene.run(['migrate', 'app', '--cleanup'], { cwd: folderWith() });
    assert.match(stdout, /installed anew[\s\S]*Backed up 1 Helm 2 record/);
    assert.deepEqual([code, await helm3Records(scene), await helm2Records(scene)], [0, ['deployed'], []]);
    assert.ok(await scene.get(configMap('another')));
  });

  test("a crd-install hook does not take in the live CRD's schema, and .Release.Time is warned of", async () => {
    const scene = await newScene();
    const { crd } = customKind({ type: 'object', description: 'only live' });
    await scene.create(crd);
    const metadata = { ...crd.metadata, annotations: { 'helm.sh/hook': 'crd-install' } };
    const hooks = [{ apiVersion: 'apiextensions.k8s.io/v1beta1', kind: crd.kind, metadata }];
    const message = messageOf({ namespace: scene.namespace, objects: [], hooks });
    const templates = [{ name: 'templates/a.yaml', data: Buffer.from('{{ .Release.Time.Seconds }}') }];
    await scene.create(recordOf({ ...message, chart: { ...message.chart, templates } }));
    const { code, stderr } = await scene.run(['migrate', 'app']);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /templates\/a\.yaml uses \.Release\.Time/);
    const stored = await scene.helm('get', 'hooks', 'app');
    assert.ok(stored.includes(crd.metadata.name) && !stored.includes('only live'), stored);
  });

  test('what Tiller did after a migration is carried over, unless Helm 3 has moved on too', async () => {
    const scene = await newScene();
    const first = messageOf({ namespace: scene.namespace, objects: [] });
    const upgradeWithTiller = async (previous) => {
      const superseded = recordOf({ ...previous, info: { ...previous.info, status: { code: 3 } } });
      await scene.edit(superseded, (live) =>
        Object.assign(live, superseded, { metadata: { ...live.metadata, ...superseded.metadata } }),
      );
      const next = { ...previous, version: previous.version + 1 };
      await scene.create(recordOf(next));
      return next;
    };
    await scene.create(recordOf(first));
    await scene.run(['migrate']);
    const second = await upgradeWithTiller(first);
    await scene.run(['migrate']);
    assert.deepEqual(await helm3Records(scene), ['superseded', 'deployed']);
    await scene.install(configMap());
    await upgradeWithTiller(second);
    await assertRefused(scene, ['app', '--cleanup'], /each made a revision 3/);
  });

  test('a release is still known as migrated once Helm 3 has pruned what they shared', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, configMap());
    await scene.run(['migrate']);
    for (const colour of ['red', 'green'])
      await scene.install(configMap('settings', { colour }), { args: ['--history-max=2'] });
    assert.equal((await scene.run(['migrate', 'app', '--cleanup'], { cwd: folderWith() })).code, 0);
    assert.deepEqual([await helm3Records(scene), await helm2Records(scene)], [['superseded', 'deployed'], []]);
  });

  test('a write that the server did not keep is noticed, and nothing is cleaned up', async () => {
    const scene = await newScene();
    await withHistory(scene);
    const { env } = await startProxy(scene, (call) =>
      call.isWrite && call.url.endsWith('/secrets') ? { ...kubeStatus(201, ''), body: call.body } : call.forward(),
    );
    const { code, stderr } = await scene.run(['migrate', 'app', '--cleanup'], { env, cwd: folderWith() });
    assert.match(stderr, /does not read back/);
    assert.deepEqual([code, await helm2Records(scene)], [2, ['SUPERSEDED', 'DEPLOYED']]);
  });

  test('a missing permission, or a record that outgrows the limit, is refused before any write', async () => {
    const scene = await newScene();
    await withHistory(scene);
    const as = await scene.userWith([
      { apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['get', 'list', 'create'] },
    ]);
    await assertRefused(scene, ['app', ...as], /cannot patch resource "configmaps"/);
    const large = messageOf({ name: 'large', namespace: scene.namespace });
    large.chart.files = [{ name: 'blob', data: randomBytes(785_500) }];
    await scene.create(recordOf(large));
    await assertRefused(scene, ['large'], /over the limit of 1 MiB/);
  });

  test('R56: an unreadable old revision is named and left out; an unreadable deployed one stops only its release', async () => {
    const [scene, tiller] = await Promise.all([newScene(), newScene()]);
    const place = { tillerNamespace: tiller.namespace, kind: 'Secret' };
    const [old] = await withHistory(scene, place);
    const [, deployed] = await withHistory(scene, { ...place, name: 'broken', live: false });
    for (const record of [old, deployed])
      await scene.edit(record, ({ data }) => Object.assign(data, { release: data.release.slice(0, 80) }));
    const { code, stderr } = await scene.run(['migrate', '-A', '--tiller-namespace', tiller.namespace]);
    assert.match(stderr, /warning: .*Secret\/app\.v1 .* left out/);
    assert.match(stderr, /error: broken .* Secret\/broken\.v2/);
    assert.deepEqual([code, await helm3Records(scene)], [2, ['deployed']]);
    await assertRefused(scene, ['absent'], /ConfigMaps and Secrets in every namespace/);
  });

  test('R59: --cleanup removes records only, after a private backup that kubectl restores', async () => {
    const [scene, cwd] = [await newScene(), folderWith({ 'backup.json': 'an earlier backup' })];
    const originals = await withHistory(scene, { kind: 'Secret' });
    const unwritable = await scene.run(['migrate', '--cleanup', '--backup', join(cwd, 'absent', 'backup.json')]);
    assert.deepEqual([unwritable.code, await scene.get(originals[0])], [2, originals[0]]);
    assert.equal((await scene.run(['migrate', '--cleanup', '--backup', 'backup.json'], { cwd })).code, 0);
    assert.equal(await scene.get(originals[1]), undefined);
    assert.ok(await scene.get(configMap()));
    assert.equal(readFileSync(join(cwd, 'backup.json'), 'utf8'), 'an earlier backup');
    assert.equal(statSync(join(cwd, 'backup-2.json')).mode & 0o777, 0o600);
    await scene.kubectl('create', '-f', join(cwd, 'backup-2.json'));
    const essence = ({ data, metadata }) => [data, metadata.labels];
    for (const record of originals) assert.deepEqual(essence(await scene.get(record)), essence(record));
  });

  test("--remove-tiller refuses while a release remains, then removes all that is only Tiller's", async () => {
    const scene = await newScene();
    const objects = initObjects(scene, { certificates: await newCertificates() });
    const remaining = async () =>
      (await Promise.all(Object.values(objects).map((object) => scene.get(object)))).filter(Boolean).length;
    await createAll(scene, objects);
    await installWithHelm2(scene, configMap());
    await installWithHelm2(scene, configMap('other'), { name: 'other' });
    const refused = await scene.run(['migrate', 'app', '--remove-tiller']);
    assert.match(refused.stderr, /not migrated: other/);
    assert.deepEqual([refused.code, await remaining()], [2, 5]);

    const [{ env, calls }, cwd] = [await startProxy(scene), folderWith()];
    const dry = await scene.run(['migrate', '--remove-tiller', '--cleanup', '--dry-run'], { env, cwd });
    assert.equal(dry.stdout.match(/^Would remove [A-Z]/gm).length, 5, dry.output);
    assert.deepEqual([calls.filter(({ isWrite }) => isWrite), readdirSync(cwd)], [[], []]);
    assert.deepEqual([(await scene.run(['migrate', '--remove-tiller'])).code, await remaining()], [0, 0]);
  });

  test('--remove-tiller keeps an account that something else uses, and a Tiller whose releases it cannot see', async () => {
    const scene = await newScene();
    const objects = initObjects(scene, { container: { args: ['--storage=memory'] } });
    await createAll(scene, {
      ...objects,
      neighbour: deployment({ spec: { replicas: 0 }, pod: { serviceAccountName: 'tiller' } }),
    });
    const args = ['--remove-tiller', '--tiller-namespace', scene.namespace];
    await assertRefused(scene, ['--remove-tiller'], /which Tiller to remove/);
    await assertRefused(scene, args, /cannot be checked/);
    await scene.edit(objects.deployment, ({ spec }) => delete spec.template.spec.containers[0].args);
    assert.match((await scene.run(['migrate', ...args])).stdout, /ServiceAccount\/tiller .* stays: Deployment\/web/);
    const exists = async (object) => Boolean(await scene.get(object));
    assert.deepEqual(await Promise.all([objects.account, objects.binding, objects.deployment].map(exists)), [
      true,
      true,
      false,
    ]);
  });
});
