import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { startProxy } from '../support/api-proxy.ts';
import { hookFor, preview, setNewestStatus } from '../support/install.ts';
import { chartWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment, secret, service } from '../support/objects.ts';

const coloured = configMap('settings', { colour: '{{ .Values.colour }}' });

for (const helm of [3, 4]) {
  describe(`diff RELEASE CHART with Helm ${helm}`, { concurrency: 2 }, () => {
    test('shows changed values, and objects that change, come and go; it only reads', async () => {
      const scene = await newScene({ helm });
      await scene.install([coloured, service('old')], { args: ['--set', 'colour=blue'] });
      const proxy = await startProxy(scene);
      const found = await preview(scene, [coloured, service('new')], ['--set', 'colour=red'], { env: proxy.env });
      assert.deepEqual(found.changes, ['ConfigMap/settings data.colour', 'Service/old missing', 'Service/new extra']);
      assert.deepEqual(found.release.values, [{ path: 'colour', change: 'modified', from: 'blue', to: 'red' }]);
      assert.equal(found.code, 1);
      assert.deepEqual(
        proxy.calls.filter(({ method }) => method !== 'GET'),
        [],
      );
      // With no values given, an upgrade keeps the earlier ones.
      assert.equal((await preview(scene, [coloured, service('old')])).code, 0);
    });

    test('R13: generated values and their checksums are unstable, with a warning', async () => {
      const scene = await newScene({ helm });
      const chart = [
        '{{ $password := randAlphaNum 20 }}',
        secret('login', { password: '{{ $password }}', user: 'admin' }),
        configMap('sum', { sum: '{{ sha256sum $password }}' }),
      ];
      await scene.install(chart);
      const found = await preview(scene, chart);
      assert.deepEqual(found.changes, ['Secret/login data.password unstable', 'ConfigMap/sum data.sum unstable']);
      assert.match(
        found.release.notes.join(),
        /Secret\/login differs on each render, so the upgrade will rotate data\.password/,
      );
      assert.equal(found.code, 0);
    });

    test("R14, R15: it renders with lookup and the cluster's own capabilities", async () => {
      const scene = await newScene({ helm });
      const { crd, group } = customKind();
      await scene.create(crd);
      await scene.resource({ apiVersion: `${group}/v1`, kind: 'Widget' });
      const chart = `{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: abilities}
data:
  kind: "{{ .Capabilities.APIVersions.Has "${group}/v1/Widget" }}"
  removed: "{{ .Capabilities.APIVersions.Has "policy/v1beta1/PodSecurityPolicy" }}"
  version: {{ .Capabilities.KubeVersion.Version }}`;
      await scene.install(chart);
      assert.equal((await scene.get(configMap('abilities'))).data.kind, 'true');
      const found = await preview(scene, chart);
      assert.deepEqual([found.changes, found.code], [[], 0]);
    });

    test('R17: a release that does not exist is all new, even with a CRD that the cluster lacks', async () => {
      const scene = await newScene({ helm, create: false });
      const { crd, make } = customKind();
      crd.spec.scope = 'Cluster';
      const found = await preview(scene, [make(), configMap()], [], { files: { 'crds/widget.yaml': manifestOf(crd) } });
      assert.deepEqual(found.changes, ['ConfigMap/settings extra', 'Widget/one extra']);
      assert.deepEqual(found.crds, [`CustomResourceDefinition/${crd.metadata.name} extra`]);
      assert.equal(found.release.upgrade.objects[1].namespace, '');
      assert.equal(found.code, 1);
    });

    test("R17: a subchart's crds/ are compared with the cluster, unless it is switched off", async () => {
      const scene = await newScene({ helm });
      const { crd } = customKind();
      const filesWith = (definition) => ({
        'Chart.yaml':
          'apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]',
        'charts/sub/Chart.yaml': 'apiVersion: v2\nname: sub\nversion: 1.0.0',
        'charts/sub/crds/widget.yaml': manifestOf(definition),
      });
      await scene.install(configMap(), { files: filesWith(crd) });
      assert.equal((await preview(scene, configMap(), [], { files: filesWith(crd) })).code, 0);
      crd.spec.names.shortNames = ['wd'];
      const found = await preview(scene, configMap(), [], { files: filesWith(crd) });
      assert.deepEqual(found.crds, [`CustomResourceDefinition/${crd.metadata.name} spec.names.shortNames`]);
      assert.equal(found.code, 1);
      assert.deepEqual(
        (await preview(scene, configMap(), ['--set', 'sub.enabled=false'], { files: filesWith(crd) })).crds,
        [],
      );
    });
  });
}

describe('diff RELEASE CHART', { concurrency: 2 }, () => {
  test('R16: hooks are apart, and one that only a first install runs changes nothing', async () => {
    const scene = await newScene();
    const chart = (setup, migrate) => [
      configMap(),
      configMap('setup', { v: setup }, hookFor('pre-install')),
      configMap('migrate', { v: migrate }, hookFor('pre-upgrade')),
    ];
    await scene.install(chart('1', '1'));
    const [first, second] = [await preview(scene, chart('2', '1')), await preview(scene, chart('1', '2'))];
    assert.deepEqual([first.changes, first.hooks, first.code], [[], ['ConfigMap/setup data.v'], 0]);
    assert.deepEqual([second.hooks, second.code], [['ConfigMap/migrate data.v'], 1]);
  });

  test('R39: a change to an immutable field is marked', async () => {
    const scene = await newScene();
    await scene.install(deployment());
    const { stdout } = await scene.run([
      'diff',
      'app',
      chartWith(deployment({ spec: { selector: { matchLabels: { app: 'web', v: '2' } } } })),
    ]);
    assert.match(stdout, /\+ spec\.selector\.matchLabels\.v: "2" +immutable: the object must be recreated/);
  });

  test('a pending release can be previewed, with the revision and values that the upgrade would have', async () => {
    const scene = await newScene();
    const chart = configMap('settings', {
      at: '{{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Values.a }} {{ .Values.b }}',
    });
    await scene.install(chart, { args: ['--set', 'a=1'], files: { 'values.yaml': 'b: old' } });
    await setNewestStatus(scene, 'pending-upgrade');
    const rendered = async (...args) =>
      (await preview(scene, chart, args, { files: { 'values.yaml': 'b: new' } })).release.upgrade.objects[0]
        .differences[0].to;
    assert.deepEqual(
      [await rendered(), await rendered('--reuse-values'), await rendered('--reset-values')],
      ['2 true 1 new', '2 true 1 old', '2 true  new'],
    );
    const [first] = (await preview(scene, chart)).release.upgrade.attention;
    assert.deepEqual([first.id, first.message], ['failure', 'Helm refuses to upgrade a pending release']);
  });

  test('the flags of a chart need one, and go with no other mode', async () => {
    const scene = await newScene({ create: false });
    assert.match((await scene.run(['diff', 'app', '--version', '1'])).stderr, /--version needs a chart/);
    assert.match(
      (await scene.run(['diff', 'app', './chart', '--revision', '1'])).stderr,
      /--revision does not go with a chart/,
    );
  });
});

test("the user's own values never pass for the chart's defaults, under --reuse-values or after it", async () => {
  const scene = await newScene();
  const withSize = (size) => ({ files: { 'values.yaml': `look: {colour: blue, size: ${size}}` } });
  const defaults = async (args) =>
    (await preview(scene, configMap(), args, withSize(2))).release.upgrade.defaults.map(({ path }) => path);
  await scene.install(configMap(), { ...withSize(1), args: ['--set', 'look.colour=red,own.key=1'] });
  assert.deepEqual(await defaults(['--reuse-values']), []);
  await scene.install(configMap(), { ...withSize(1), args: ['--reuse-values'] });
  assert.deepEqual(await defaults([]), ['look.size']);
});
