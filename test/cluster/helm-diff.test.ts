// `helm diff`, as Ansible, Helmsman and scripts call it.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { VERSION } from '../../src/core/version.ts';
import { startProxy } from '../support/api-proxy.ts';
import { changesIn, helmDiffIn, ourPlugins } from '../support/helm-diff.ts';
import { chartWith, fileWith, folderWith, helm3IsBefore, newScene } from '../support/lab.ts';
import { configMap, deployment, job, secret } from '../support/objects.ts';
import { exitsWith, hostsOf } from '../support/plugins.ts';

const settings = configMap('settings', { colour: '{{ .Values.colour }}' });
const chart = chartWith([settings, secret()], { 'values.yaml': 'colour: blue' });
const JSON_OUTPUT = ['--output', 'json'];

async function installed(helm = 3, reference = chart, ...args) {
  const scene = await newScene({ helm });
  await scene.helm('install', 'web', reference, ...args);
  return { scene, diff: helmDiffIn(scene) };
}

async function stdoutOf(running, expected = 0) {
  const { code, stdout, stderr } = await running;
  assert.equal(code, expected, stdout + stderr);
  return stdout;
}

describe('helm diff', { concurrency: 2 }, () => {
  for (const helm of [3, 4]) {
    test(`Helm ${helm}: Ansible's and Helmsman's calls print something only where there are changes`, async () => {
      const { scene, diff } = await installed(helm);
      const list = await stdoutOf(
        scene.exec(scene.helmProgram, ['plugin', 'list'], { env: { HELM_PLUGINS: ourPlugins() } }),
      );
      assert.match(list, /^diff\s*\t3\.15\.11\s*\t/m);

      const { server, token, caFile } = scene.plane;
      const env = {
        KUBECONFIG: fileWith(''),
        HELM_NAMESPACE: scene.namespace,
        HELM_KUBEAPISERVER: server,
        HELM_KUBETOKEN: token,
        HELM_KUBECAFILE: caFile,
      };
      const ansible = (colour, ...more) =>
        diff(
          [
            'upgrade',
            'web',
            chart,
            '--version=1.0.0',
            ...more,
            `--values=${fileWith('{}')}`,
            `-f=${fileWith(`colour: ${colour}`, 'v.yml')}`,
          ],
          { env },
        );
      const rare = [
        '--set-string',
        'a=1',
        '--reuse-values',
        '--reset-then-reuse-values',
        '--plain-http',
        // Helm 3.14 lacks the second, and refuses the first before any plugin sees it.
        ...(helm === 3 && helm3IsBefore(16) ? [] : ['--insecure-skip-tls-verify', '--skip-schema-validation']),
      ];
      assert.equal(await stdoutOf(ansible('blue', '--reset-values=False', ...rare)), '');
      assert.match(await stdoutOf(ansible('red', '--reset-values=True')), /^\+ {3}colour: red$/m);

      const helmsman = (colour) =>
        diff([
          '--suppress-secrets',
          '--no-color',
          '--context',
          '0',
          'upgrade',
          'web',
          chart,
          '--namespace',
          scene.namespace,
          '--version',
          '1.0.0',
          '-f',
          fileWith('{}'),
          '--set',
          `colour=${colour}`,
          ...(helm === 4 ? ['--dry-run=server'] : []),
        ]);
      assert.equal(await stdoutOf(helmsman('blue')), '');
      assert.equal(
        await stdoutOf(helmsman('red')),
        `${scene.namespace}, settings, ConfigMap (v1) has changed:\n...\n-   colour: blue\n+   colour: red\n...\n`,
      );
    });
  }

  test('revision, rollback, release and local, with nothing written by any subcommand', async () => {
    const { scene } = await installed();
    await scene.helm('upgrade', 'web', chart, '--set', 'colour=red');
    const other = await newScene();
    await other.helm('install', 'twin', chart);
    await other.install(configMap('unrelated'), {
      files: { 'Chart.yaml': 'apiVersion: v2\nname: else\nversion: 1.0.0' },
    });
    const { env, calls } = await startProxy(scene);
    const diff = (...args) => helmDiffIn(scene)([...args, '--detailed-exitcode'], { env });
    const [toRed, toBlue] = [/^- {3}colour: blue\n\+ {3}colour: red$/m, /^- {3}colour: red\n\+ {3}colour: blue$/m];

    assert.match(await stdoutOf(diff('revision', 'web', '1'), 2), toRed);
    assert.match(await stdoutOf(diff('revision', 'web', '2', '1'), 2), toRed);
    assert.match(await stdoutOf(diff('rollback', 'web', '1'), 2), toBlue);
    assert.equal(await stdoutOf(diff('rollback', 'web', '2')), '');
    assert.match(
      await stdoutOf(diff('release', 'web', `${other.namespace}/twin`), 2),
      /^app\/templates\/objects.yaml( 2)? has changed:/,
    );
    // Without values of its own, an upgrade keeps the last ones.
    assert.equal(await stdoutOf(diff('web', chart)), '');
    assert.match(await stdoutOf(diff('upgrade', 'web', chart, '--reset-values', '--three-way-merge'), 2), toBlue);
    for (const [args, message] of [
      [['revision', 'web', '7'], /no revision 7/],
      [['release', 'web', `${other.namespace}/app`], /two releases of one chart/],
      [['upgrade', 'absent', chart], /release: not found.*--allow-unreleased/],
      [['upgrade', 'web', chart, '--yes'], /unknown flag: --yes/],
      [['install', 'web', chart], /too many arguments/],
      [['delete', 'web'], /release: not found/],
      [['setup'], /missing required argument/],
    ])
      assert.match(await exitsWith(1, diff(...args)), message);
    assert.deepEqual(
      calls.filter(({ method }) => method !== 'GET'),
      [],
    );

    const offline = (...args) =>
      helmDiffIn(scene)([...args, ...JSON_OUTPUT], { env: { KUBECONFIG: join(folderWith(), 'absent') } });
    const crds = {
      'crds/one.yaml': JSON.stringify({
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: 'a.b.c' },
      }),
    };
    assert.deepEqual(
      changesIn(
        await offline('local', chart, chartWith(configMap('settings', { colour: 'red' }), crds), '--include-crds'),
      ),
      ['MODIFY ConfigMap/settings', 'REMOVE Secret/login', 'ADD CustomResourceDefinition/a.b.c'],
    );
    assert.deepEqual(changesIn(await offline('upgrade', '--dry-run', 'web', chart)), [
      'ADD Secret/login',
      'ADD ConfigMap/settings',
    ]);
  });

  test('what a chart makes up is never shown, and hooks count unless they are tests or left out', async () => {
    const hook = (event, name) => job({ name, metadata: { annotations: { 'helm.sh/hook': event } } });
    const random = chartWith([
      secret('login', { password: '{{ randAlphaNum 20 }}' }),
      configMap('sums', { sum: '{{ randAlphaNum 20 | sha256sum }}' }),
      hook('pre-delete', 'migrate-{{ randAlpha 8 | lower }}'),
      hook('test', 'try-{{ randAlpha 8 | lower }}'),
    ]);
    const { diff } = await installed(4, random);
    const [once, again] = await Promise.all([1, 2].map(() => stdoutOf(diff(['upgrade', 'web', random]))));
    assert.equal(once, again);
    assert.match(
      once,
      /password: \(masked, changed\)[\s\S]*sum: \(random\)[\s\S]*migrate-\(random\), Job \(batch\) has been added/,
    );
    assert.doesNotMatch(once, /try-/);
    assert.equal(changesIn(await diff(['upgrade', 'web', random, '--no-hooks', ...JSON_OUTPUT])).length, 2);
  });

  test('--three-way-merge with read rights alone: missing objects, owners, a failed release and what will fail', async () => {
    const web = (app) => deployment({ spec: { selector: { matchLabels: { app } }, replicas: 0 }, pod: {} });
    const first = chartWith([configMap(), web('web')]);
    const { scene, diff } = await installed(3, first);
    const [, user] = await scene.userWith([{ apiGroups: ['', 'apps'], resources: ['*'], verbs: ['list'] }]);
    const live = (reference, ...args) =>
      diff(['upgrade', 'web', reference, '--three-way-merge', '--kube-as-user', user, ...args]);
    assert.equal(await stdoutOf(live(first, '--detailed-exitcode')), '');

    const failing = chartWith([configMap(), web('other')]);
    assert.match(
      await stdoutOf(diff(['upgrade', 'web', failing])),
      /^warning: the upgrade will fail: Deployment\/web: spec.selector/m,
    );
    await exitsWith(1, scene.exec(scene.helmProgram, ['upgrade', 'web', failing]));
    assert.deepEqual(changesIn(await live(first, ...JSON_OUTPUT)), ['MODIFY Release/web']);
    const retry = ['upgrade', 'web', failing, '--detailed-exitcode'];
    assert.match(await exitsWith(2, diff(retry)), /revision 2 is failed/);
    assert.match(await exitsWith(1, diff([...retry, '--fail-on', 'failure'])), /will fail: Deployment\/web/);

    await scene.delete(configMap());
    await scene.create(configMap('found'));
    const adopting = chartWith([configMap(), configMap('found'), web('web')]);
    assert.deepEqual(changesIn(await live(adopting, '--take-ownership', ...JSON_OUTPUT)), [
      'OWNERSHIP ConfigMap/found',
      'MODIFY ConfigMap/found',
      'MODIFY Release/web',
      'ADD ConfigMap/settings',
    ]);
  });

  test('--three-way-merge counts an edited hook that the upgrade makes anew, and warns of one that it leaves', async () => {
    const hooks = Object.entries({ again: 'pre-install,pre-upgrade', once: 'pre-install' }).map(([name, events]) =>
      configMap(name, { colour: 'blue' }, { annotations: { 'helm.sh/hook': events } }),
    );
    const envFrom = hooks.map(({ metadata: { name } }) => ({ configMapRef: { name } }));
    const chart = chartWith([...hooks, deployment({ spec: { replicas: 0 }, container: { envFrom } })]);
    const { scene, diff } = await installed(3, chart);
    for (const hook of hooks) await scene.edit(hook, (live) => Object.assign(live.data, { colour: 'red' }));
    const answer = await diff(['upgrade', 'web', chart, '--three-way-merge', ...JSON_OUTPUT]);
    assert.deepEqual(changesIn(answer), ['MODIFY ConfigMap/again']);
    assert.match(answer.stderr, /ConfigMap\/once has drifted, and Helm will leave that: data.colour/);
    assert.doesNotMatch(answer.stderr, /again/);
  });

  test("--kube-version counts with --disable-validation, and is otherwise named as not the cluster's", async () => {
    const capable = chartWith(
      configMap('settings', { minor: '{{ .Capabilities.KubeVersion.Minor }}', colour: '{{ .Values.colour }}' }),
    );
    const { diff } = await installed(4, capable, '--set', 'colour=red');
    const args = ['upgrade', 'web', capable, '--kube-version', '1.99.0'];
    const { stdout, stderr } = await diff(args);
    assert.deepEqual([stdout, /--kube-version does not describe this cluster/.test(stderr)], ['', true]);
    assert.match(await stdoutOf(diff([...args, '--disable-validation'])), /^ {4}colour: red\n-.*\n\+ {3}minor: "99"$/m);
  });

  test('setup installs the plugin, and removes helm-diff only when told to', async () => {
    const scene = await newScene({ helm: 4, create: false });
    const plugins = (await scene.helm('env', 'HELM_PLUGINS')).trim();
    mkdirSync(join(plugins, 'helm-diff'), { recursive: true });
    writeFileSync(join(plugins, 'helm-diff', 'plugin.yaml'), 'name: diff\nversion: 3.9.0\ncommand: echo theirs\n');
    assert.match(
      await exitsWith(1, scene.run(['helm-diff', 'setup'])),
      /holds the plugin "diff" 3.9.0; pass --replace/,
    );
    assert.equal(await scene.helm('diff'), 'theirs\n');
    await exitsWith(0, scene.run(['helm-diff', 'setup', '--replace']));
    await exitsWith(0, scene.run(['helm-diff', 'setup']));
    assert.deepEqual(readdirSync(plugins), ['diff']);
    assert.equal(await scene.helm('diff', 'version'), `3.15.11 (tillerless ${VERSION}, standing in for helm-diff)\n`);

    // A copy of the plugin "parity" that was merely renamed has no word in front of its arguments.
    const manifest = join(plugins, 'diff', 'plugin.yaml');
    writeFileSync(manifest, readFileSync(manifest, 'utf8').replace(/ helm-diff$/m, ''));
    assert.match(
      await exitsWith(1, scene.exec(scene.helmProgram, ['diff', 'upgrade', 'web', chart])),
      /release: not found/,
    );
  });

  test("helm parity names its own spelling of helm-diff's words", async () => {
    const { helm } = hostsOf(await newScene());
    const said = await exitsWith(2, helm(['parity', 'diff', 'upgrade', 'web', chart, '--detailed-exitcode']));
    assert.match(said, /upgrade: write diff RELEASE CHART\n {2}--detailed-exitcode: .*\n.*"helm parity helm-diff"/);
    assert.match(await exitsWith(1, helm(['parity', 'helm-diff', 'rollback', 'web', '1'])), /release: not found/);
  });
});
