import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { withMarks } from '../../src/manifest/marks.ts';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { assertDrift, assertNoDrift, check } from '../support/drift.ts';
import { chartWith, eventually, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, configMap } from '../support/objects.ts';
import { helm3Record, recordRef } from '../support/records.ts';

let plane;
let shop;
let blog;
const results = ({ json }) => json.releases.map(({ namespace, name, result }) => `${namespace}/${name} ${result}`);

describe('a whole cluster', () => {
  before(async () => {
    plane = await ownControlPlane({ controllerManager: undefined });
    [shop, blog] = [
      await newScene({ plane, namespace: 'shop' }),
      await newScene({ plane, namespace: 'blog', helm: 4 }),
    ];
    for (let revision = 1; revision <= 11; revision++)
      await shop.install(configMap('settings', { revision: `${revision}` }));
    await blog.install(configMap(), { name: 'my.blog' });
    await blog.exec(blog.helmProgram, ['install', 'maps', chartWith(configMap('maps'))], {
      env: { HELM_DRIVER: 'configmap' },
    });
    await blog.install(configMap('old'), { name: 'old' });
    await blog.helm('uninstall', 'old', '--keep-history');
  });

  test('list shows the newest revision of every release, under either driver', async () => {
    const { json } = await shop.runJson(['list', '-A']);
    assert.deepEqual(
      json.releases.map(({ namespace, name, revision, status, chart, storage }) =>
        [namespace, name, revision, status, chart, storage].join(' '),
      ),
      [
        'blog maps 1 deployed app-1.0.0 helm3',
        'blog my.blog 1 deployed app-1.0.0 helm3',
        'blog old 1 uninstalled app-1.0.0 helm3',
        'shop app 11 deployed app-1.0.0 helm3',
      ],
    );
    assert.match(
      (await shop.run(['list'])).stdout,
      /^NAME +NAMESPACE +REVISION.*\napp +shop +11 +deployed +app-1\.0\.0 .*client-side +secret\n$/,
    );
  });

  test('diff checks a namespace or all of them, and leaves out what is uninstalled', async () => {
    await blog.edit(configMap('maps'), (live) => Object.assign(live.data, { colour: 'red' }));
    assert.deepEqual(results(await shop.runJson([])), ['shop/app same']);
    const all = await shop.runJson(['-A']);
    assert.deepEqual([all.code, ...results(all)], [1, 'blog/maps different', 'blog/my.blog same', 'shop/app same']);
    assert.match((await blog.run(['old'])).stderr, /release old \(blog\) is uninstalled/);
    assert.match((await blog.run(['app'])).stderr, /no release "app" in namespace blog .*there is one in shop/);
  });

  test('a clean release costs no read of its superseded revisions', async () => {
    const { env, calls } = await startProxy(shop);
    await assertNoDrift(shop, [], [], { env });
    const lists = calls
      .filter(({ headers }) => !headers.accept.includes('PartialObjectMetadata'))
      .map(({ url }) => decodeURIComponent(url))
      .filter((url) => url.includes('owner=helm'));
    assert.ok(lists.length > 0 && lists.every((url) => url.includes('status!=superseded')), lists.join('\n'));
  });

  test('one unreadable record does not stop the others', async () => {
    await blog.edit(recordRef('my.blog'), (live) => Object.assign(live.data, { release: base64('H4sIAAAA') }));
    const all = await shop.runJson(['-A']);
    assert.deepEqual(
      [all.code, ...results(all)],
      [2, 'blog/maps different', 'blog/my.blog incomplete', 'shop/app same'],
    );
    assert.match(
      all.json.releases[1].error,
      /Secret\/sh\.helm\.release\.v1\.my\.blog\.v1 in blog cannot be read: its gzip data is damaged/,
    );
    const listed = await shop.runJson(['list', '-A']);
    assert.deepEqual([listed.code, listed.json.releases.length], [2, 4]);
  });

  test('namespaces that a user may not read are named, and never count as clean', async () => {
    const user = await shop.userWith([{ apiGroups: [''], resources: ['*'], verbs: ['get', 'list'] }]);
    await shop.kubectl('create', 'clusterrole', 'namespaces', '--verb=list', '--resource=namespaces');
    await shop.kubectl('create', 'clusterrolebinding', 'namespaces', '--clusterrole=namespaces', `--user=${user[1]}`);
    const all = await eventually(() => shop.runJson(['-A', ...user]));
    assert.deepEqual([all.code, ...results(all)], [2, 'shop/app same']);
    assert.match(all.json.errors[0], /not allowed to list secrets in: blog/);
  });

  test('an aggregated API that is down leaves only its own objects unchecked', async () => {
    const spec = {
      group: 'down.example.com',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      insecureSkipTLSVerify: true,
      service: { name: 'absent', namespace: 'shop' },
    };
    await shop.create({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: { name: 'v1.down.example.com' },
      spec,
    });
    await eventually(async () => (await shop.kubectl('get', '--raw', '/apis')).includes('down.example.com'));
    await assertNoDrift(shop);
    const user = await newScene({ plane });
    await user.create(
      helm3Record(user, [{ apiVersion: 'down.example.com/v1', kind: 'Thing', metadata: { name: 'one' } }, configMap()]),
    );
    const found = await eventually(async () => {
      const result = await check(user);
      return result.code === 2 && result;
    });
    assert.deepEqual(found.drift, ['Thing/one unchecked', 'ConfigMap/settings missing']);
  });

  test('many releases are read in pages and by a few lists, and an expired page starts the list again', async () => {
    const many = await newScene({ plane });
    await Promise.all(
      Array.from({ length: 130 }, async (_, index) => {
        const [name, object] = [`r${index}`, configMap(`map-${index}`)];
        // Helm writes its record last. A later write would be the sign of a lost revision.
        if (index !== 99) await many.create(withMarks(object, { name, namespace: many.namespace }), 'helm');
        await many.create(helm3Record(many, object, { name }));
      }),
    );
    let expired = false;
    const { env, calls } = await startProxy(many, (call) => {
      if (expired || !call.url.includes('continue=')) return call.forward();
      expired = true;
      return kubeStatus(410, 'Expired');
    });
    const all = await many.runJson([], { env });
    assert.deepEqual([expired, all.json.releases.length], [true, 130]);
    assert.deepEqual(
      results(all).filter((line) => !line.endsWith('same')),
      [`${many.namespace}/r99 different`],
    );
    // The search for leftovers takes one list for each of its 14 kinds.
    assert.ok(calls.length < 20 + 14, `${calls.length} requests`);
  });

  test('a release whose newest record was deleted by hand is still checked', async () => {
    await shop.delete(recordRef('app', 11));
    await shop.edit(configMap(), (live) => Object.assign(live.data, { revision: 'by hand' }));
    await assertDrift(shop, ['ConfigMap/settings data.revision']);
  });
});
