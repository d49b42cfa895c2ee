import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { fileWith, folderWith, manifestOf, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';

const scene = await newScene();
const NO_CLUSTER = { KUBECONFIG: join(folderWith(), 'absent') };
const file = (content) => fileWith(manifestOf(content));
const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

async function compare(args, input) {
  const { code, json, output } = await scene.runJson(['compare', ...args], { env: NO_CLUSTER, input });
  const [{ objects, notes }] = json.releases;
  const found = objects.flatMap(({ kind, name, status, differences }) =>
    (status === 'changed' ? differences.map(({ path }) => path) : status === 'same' ? [] : [status]).map(
      (what) => `${kind}/${name} ${what}`,
    ),
  );
  return { code, found, objects, notes, output };
}

async function assertSame(args, input) {
  const { code, found } = await compare(args, input);
  assert.deepEqual([code, found], [0, []]);
}

describe('compare', { concurrency: 3 }, () => {
  test('names changed fields, and objects on one side', async () => {
    const { code, found } = await compare([
      file([deployment(), configMap()]),
      file([service(), deployment({ container: { image: 'shop/web:2' } })]),
    ]);
    assert.deepEqual(
      [code, found],
      [
        1,
        [
          'Deployment/web spec.template.spec.containers[name=app].image',
          'ConfigMap/settings missing',
          'Service/web extra',
        ],
      ],
    );
  });

  test('reads a folder as people really save one', async () => {
    const yaml = 'apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: settings}\r\ndata:\r\n  colour: blue';
    const folder = folderWith({
      'my app/SETTINGS.YML': Buffer.from(`\ufeff${yaml}`, 'utf16le'),
      'list.JSON': `\ufeff${JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [service(), deployment()] })}`,
      'empty.yaml': '# nothing yet\n---\n',
      'kustomization.yaml': 'resources: [list.JSON]\n',
      'README.md': 'Not a manifest',
      '.github/ci.yaml': 'on: push\n',
    });
    symlinkSync(folder, join(folder, 'loop'));
    const { code, objects, notes } = await compare(['-', folder], manifestOf([configMap(), deployment(), service()]));
    assert.deepEqual([code, objects.length], [0, 3]);
    assert.match(notes.join(), /kustomization.yaml is not applied/);
  });

  test('-n is the namespace of objects that name none, and cluster-wide kinds have none', async () => {
    const sides = [file(configMap()), file(configMap('settings', undefined, { namespace: 'shop' }))];
    await assertSame([...sides, '-n', 'shop']);
    assert.deepEqual((await compare(sides)).found, ['ConfigMap/settings missing', 'ConfigMap/settings extra']);
    const { crd, make } = customKind();
    crd.spec.scope = 'Cluster';
    await assertSame([file([crd, make()]), file([crd, make({}, { namespace: 'shop' })])]);
  });

  test("only the release's own Namespace may be extra, and it is reported", async () => {
    const { code, objects } = await compare([file(configMap()), file([configMap(), namespace('shop')]), '-n', 'shop']);
    assert.deepEqual([code, objects[1].expected], [0, [{ path: '', reason: 'allowed', note: 'extra' }]]);
    assert.deepEqual(
      (await compare([file(configMap()), file([configMap(), namespace('other')]), '-n', 'shop'])).found,
      ['Namespace/other extra'],
    );
    assert.deepEqual((await compare([file([configMap(), namespace('shop')]), file(configMap()), '-n', 'shop'])).found, [
      'Namespace/shop missing',
    ]);
  });

  test('--allow-extra and --allow-missing each excuse one direction, and never a change', async () => {
    const sides = [file([configMap(), secret()]), file([configMap('settings', { colour: 'red' }), service()])];
    const right = await compare([
      ...sides,
      '--allow-missing',
      'secret/log*',
      '--allow-extra',
      'v1|Service|default|web',
      '--allow-extra',
      'ConfigMap',
    ]);
    assert.deepEqual(right.found, ['ConfigMap/settings data.colour']);
    assert.equal((await compare([...sides, '--allow-extra', 'Secret', '--allow-missing', 'Service'])).found.length, 3);
  });

  test("kubectl's export equals what was written, on either side, until it is changed", async () => {
    const objects = [deployment(), service('web', { type: 'NodePort' }), secret()];
    await scene.install(objects);
    const exported = fileWith(
      await scene.kubectl('get', 'deployment/web', 'service/web', 'secret/login', '-o', 'yaml'),
    );
    await assertSame([file(objects), exported, '-n', scene.namespace]);
    await assertSame([exported, file(objects), '-n', scene.namespace]);
    const changed = await compare([
      exported,
      file(objects.with(0, deployment({ spec: { minReadySeconds: 5 } }))),
      '-n',
      scene.namespace,
    ]);
    assert.deepEqual(changed.objects[0].differences, [{ path: 'spec.minReadySeconds', change: 'added', to: 5 }]);
  });

  test('a secret of either side is masked wherever it appears', async () => {
    const first = [configMap('settings', { note: 'was second-Horse-22' }), secret('login', { key: 'first-Horse-11' })];
    const second = [configMap('settings', { note: 'was first-Horse-11' }), secret('login', { key: 'second-Horse-22' })];
    const { found, output } = await compare([file(first), file(second)]);
    assert.equal(found.length, 2);
    assert.ok(!output.includes('Horse') && !output.includes(base64('first-Horse-11')), output);
  });

  test('an object that is there twice is noted, and objects with generated names are told apart', async () => {
    const unnamed = (colour) => ({ ...configMap('', { colour }), metadata: { generateName: 'run-' } });
    const { found, notes } = await compare([
      file([configMap(), configMap(), unnamed('a'), unnamed('z')]),
      file([configMap(), unnamed('b'), unnamed('z')]),
    ]);
    assert.deepEqual(found, ['ConfigMap/run-(generated 1) data.colour']);
    assert.match(notes.join(), /ConfigMap\/settings \(default\) twice/);
  });

  const refusals = [
    [['-', '-'], /only one side can come from standard input/],
    [['-', file('# nothing')], /standard input holds no Kubernetes objects/],
    [[folderWith({ 'notes.txt': 'x' }), file(configMap())], /holds no Kubernetes objects/],
    [[folderWith({ 'Chart.yaml': 'name: web' }), file(configMap())], /belongs to a chart/],
    [['absent.yaml', file(configMap())], /cannot read absent.yaml: no such file/],
    [[file('kind: Secret\ndata: [\n'), file(configMap())], /file.yaml: line \d/],
    [[file(configMap()), file(configMap()), '--allow-extra', 'a/b/c'], /does not name objects/],
  ];
  for (const [args, message] of refusals) {
    test(`exit 2: ${message.source}`, async () => {
      const { code, stdout, stderr } = await scene.run(['compare', ...args], { env: NO_CLUSTER, input: '' });
      assert.deepEqual([code, stdout], [2, '']);
      assert.match(stderr, message);
    });
  }
});
