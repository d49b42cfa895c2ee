import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { check } from '../support/drift.ts';
import { chartWith, fileWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, customKind, secret } from '../support/objects.ts';

const hook = configMap('prepare', { step: 'one' }, { annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade' } });
const { crd } = customKind();
const templates = [
  configMap('settings', { colour: '{{ .Values.colour }}' }),
  secret('login', { password: '{{ .Values.password }}' }),
  hook,
];
const chart = chartWith(templates, { 'crds/widget.yaml': manifestOf(crd) });
const values = (colour, password) => ['--set', `colour=${colour},password=${password}`];
const CURRENT = values('red', 'second-Secret-22');

let scene;
before(async () => {
  scene = await newScene();
  await scene.helm('install', 'app', chart, ...values('blue', 'first-Secret-11'));
  await scene.helm('upgrade', 'app', chart, ...CURRENT);
  await scene.helm('upgrade', 'app', chart, ...CURRENT);
});

describe('diff --revision', () => {
  test('shows objects and values since that revision, with secrets masked', async () => {
    const { code, drift, release, output } = await check(scene, ['--revision', '1']);
    assert.equal(code, 1);
    assert.deepEqual(drift.toSorted(), ['ConfigMap/settings data.colour', 'Secret/login data.password']);
    assert.deepEqual(release.sides, { from: 'revision 1', to: 'revision 3' });
    assert.deepEqual(
      release.values.map(({ path, from, to }) => [path, from, to]),
      [
        ['colour', 'blue', 'red'],
        ['password', '(masked)', '(masked, changed)'],
      ],
    );
    assert.doesNotMatch(output, /Secret-\d\d/);
  });

  test('two equal revisions are the same, and the order of the sides is kept', async () => {
    assert.equal((await check(scene, ['--revision', '2', '--to-revision', '3'])).code, 0);
    const { differences } = await check(scene, ['--revision', '2', '--to-revision', '1']);
    assert.equal(differences.find(({ path }) => path === 'data.colour').to, 'blue');
  });

  test('ignore rules reach the values', async () => {
    const { code } = await check(scene, ['--revision', '1', '--ignore', 'data', '--ignore', 'Values']);
    assert.equal(code, 0);
  });

  test('a revision that is not stored names those that are', async () => {
    const { code, stderr } = await scene.run(['diff', 'app', '--revision', '9']);
    assert.equal(code, 2);
    assert.match(stderr, /has no revision 9; the stored ones are 1, 2, 3/);
  });
});

describe('diff --manifests', () => {
  test("helm template's output is the same, with or without hooks and crds/", async () => {
    const whole = await scene.helm('template', 'app', chart, '--include-crds', ...CURRENT);
    const full = await check(scene, ['--manifests', '-'], { input: whole });
    assert.deepEqual([full.code, full.expected, full.release.hooks[0].expected], [0, [], []]);

    const bare = fileWith(await scene.helm('get', 'manifest', 'app'));
    const { code, stdout } = await scene.run(['diff', 'app', '--manifests', bare]);
    assert.equal(code, 0);
    assert.match(stdout, /ConfigMap\/prepare {2}only in revision 3 .*only Helm runs it/);
    assert.match(stdout, /CustomResourceDefinition\/.*from crds\//);
  });

  test('finds changed, missing and extra objects, in any revision', async () => {
    const file = fileWith(manifestOf([configMap('settings', { colour: 'blue' }), configMap('more')]));
    const found = await check(scene, ['--manifests', file]);
    assert.deepEqual(found.drift.toSorted(), [
      'ConfigMap/more extra',
      'ConfigMap/settings data.colour',
      'Secret/login missing',
    ]);
    const allowed = ['--allow-extra', 'ConfigMap/m*', '--allow-missing', 'Secret'];
    assert.equal((await check(scene, ['--manifests', file, '--revision', '1', ...allowed])).code, 0);
  });

  test("kubectl's export of the release is the same", async () => {
    const input = await scene.kubectl('get', 'configmap/settings', 'secret/login', '-o', 'yaml');
    assert.deepEqual((await check(scene, ['--manifests', '-'], { input })).drift, []);
  });
});

describe('flags that do not go together', () => {
  const cases = [
    ['app --manifests x --to-context c', '--to-context does not go with --manifests'],
    ['app --revision 1 --to-namespace n', '--to-namespace does not go with --revision'],
    ['app --manifests x --to-revision 2', '--to-revision does not go with --manifests'],
    ['app --to-revision 2', '--to-revision needs --revision'],
    ['app --allow-extra Secret', '--allow-extra needs --manifests'],
    ['app -A --revision 1', '--all-namespaces does not go with --revision'],
    ['-A --to-namespace n', '--all-namespaces does not go with --to-namespace'],
    ['--revision 1', '--revision needs the name of a release'],
    ['--to-release other', '--to-release needs the name of a release'],
    ['app --to-context lab', 'both sides are the same place'],
  ];
  for (const [args, message] of cases) {
    test(args, async () => {
      const { code, stdout, stderr } = await scene.run(['diff', ...args.split(' ')]);
      assert.deepEqual([code, stdout], [2, '']);
      assert.ok(stderr.includes(message), stderr);
    });
  }
});
