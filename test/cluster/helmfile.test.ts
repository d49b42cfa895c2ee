// Real helmfile, through the plugin `diff`.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { stringify } from 'yaml';
import { helmDiffIn, helmfile, pathWithHelmfile } from '../support/helm-diff.ts';
import { chartWith, fileWith, folderWith, namesIn, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { exitsWith } from '../support/plugins.ts';
import { bindClaim, statefulSet } from '../support/stateful.ts';

describe('helmfile', { concurrency: 2 }, () => {
  for (const helm of [3, 4]) {
    test(`Helm ${helm}: a new release, no change, a change, a broken chart and drift`, async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      const [settings, widget] = [configMap('settings', { colour: '{{ .Values.colour }}' }), make({ size: 1 })];
      await scene.create(crd);
      await scene.resource(widget);
      const chart = chartWith([settings, secret(), widget]);
      function run(args, { colour = 'blue', env = {}, ...release } = {}) {
        const releases = [{ name: 'web', namespace: scene.namespace, chart, values: [{ colour }], ...release }];
        return helmfile(scene, { releases }, [...args, '--skip-deps'], { env });
      }
      const revision = async () => JSON.parse(await scene.helm('status', 'web', '-o', 'json')).version;
      const colour = async () => (await scene.get(settings)).data.colour;

      const added = await exitsWith(2, run(['diff', '--detailed-exitcode']));
      assert.match(added, new RegExp(`^${scene.namespace}, settings, ConfigMap \\(v1\\) has been added:$`, 'm'));
      assert.doesNotMatch(added, /correct-horse|Y29ycmVjd/);
      assert.equal(await scene.get(settings), undefined);
      await exitsWith(0, run(['apply']));

      await exitsWith(0, run(['diff', '--detailed-exitcode']));
      await exitsWith(0, run(['apply']));
      assert.equal(await revision(), 1);

      // helmfile reads plugin.yaml's version before it passes this.
      const green = { colour: 'green', suppressOutputLineRegex: ['^kind:'] };
      const changed = await exitsWith(0, run(['diff'], green));
      assert.match(changed, /^- {3}colour: blue\n\+ {3}colour: green\n {2}metadata:$/m);
      await exitsWith(0, run(['apply'], green));
      assert.deepEqual([await revision(), await colour()], [2, 'green']);

      const broken = { chart: chartWith('{{ fail "no such colour" }}') };
      assert.match(await exitsWith(1, run(['diff'], broken)), /no such colour/);
      assert.doesNotMatch(await exitsWith(1, run(['apply'], broken)), /Upgrading release/);

      await scene.edit(settings, (live) => Object.assign(live.data, { colour: 'red' }));
      await scene.edit(widget, (live) => Object.assign(live.spec, { size: 9 }));
      await exitsWith(0, run(['diff', '--detailed-exitcode'], green));
      const live = { ...green, env: { HELM_DIFF_THREE_WAY_MERGE: 'true' } };
      const healing = await exitsWith(
        0,
        run(['apply', ...(helm === 4 ? ['--sync-args=--force-conflicts'] : [])], live),
      );
      assert.match(healing, /^- {3}colour: red\n\+ {3}colour: green$/m);
      // Helm 3 patches a custom resource without looking at it.
      assert.match(
        healing,
        helm === 4 ? /^- {3}size: 9\n\+ {3}size: 1$/m : /Widget\/one has drifted, and Helm will leave that: spec.size/,
      );
      assert.deepEqual([await colour(), (await scene.get(widget)).spec.size], ['green', helm === 4 ? 1 : 9]);
      await exitsWith(0, run(['diff', '--detailed-exitcode'], live));
      assert.equal(await revision(), 3);
    });
  }
});

const CLAIM = `{{ if .Values.claim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{ end }}`;

describe('before helmfile applies', { concurrency: 2 }, () => {
  test('--fail-on, also from the environment, stops it from deleting a claim', async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith([configMap(), CLAIM]);
    await scene.helm('install', 'web', chart, '--set', 'claim=true');
    const apply = (env, ...args) =>
      helmfile(
        scene,
        { releases: [{ name: 'web', namespace: scene.namespace, chart }] },
        ['apply', '--skip-deps', ...args],
        { env },
      );
    const stopped = await exitsWith(1, apply({ HELM_DIFF_FAIL_ON: 'data-loss, failure' }));
    assert.match(stopped, /--fail-on stops this upgrade: data will be lost: PersistentVolumeClaim\/web/);
    assert.match(await exitsWith(1, apply({ HELM_DIFF_FAIL_ON: 'dataloss' })), /Choose from/);
    assert.deepEqual(await namesIn(scene, 'pvc'), ['persistentvolumeclaim/web']);
    await exitsWith(0, apply({}, '--diff-args=--fail-on=failure'));
  });

  test('a rollback that deletes a claim is warned of, and --fail-on stops it', async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith([configMap(), CLAIM]);
    await scene.helm('install', 'web', chart);
    await scene.helm('upgrade', 'web', chart, '--set', 'claim=true');
    const rollback = (ids) => helmDiffIn(scene)(['rollback', 'web', '1'], { env: { HELM_DIFF_FAIL_ON: ids } });
    assert.match(await exitsWith(1, rollback('data-loss')), /stops this rollback: data will be lost: Pers\w+\/web/);
    assert.match(await exitsWith(0, rollback('')), /warning: data will be lost/);
  });

  test('plan names the data that a move to another namespace leaves behind, unless the old release is declared', async () => {
    const scene = await newScene({ helm: 4 });
    const [chart, name] = [chartWith(CLAIM), `db-${scene.namespace}`];
    await scene.helm('install', name, chart, '--set', 'claim=true');
    const [old, moved] = [scene.namespace, `${scene.namespace}-new`].map((namespace) => ({
      name,
      namespace,
      chart,
      values: [{ claim: true }],
    }));
    const state = (...releases) => stringify({ helmDefaults: { skipDeps: true }, releases });
    const config = JSON.parse(readFileSync(scene.env.KUBECONFIG, 'utf8'));
    config.contexts.push({ ...config.contexts[0], name: 'far' });
    async function leftBy(files) {
      const { json, output } = await scene.runJson(['plan', folderWith(files)], {
        env: { PATH: pathWithHelmfile(scene), KUBECONFIG: fileWith(JSON.stringify(config)) },
      });
      const { attention } = json.releases.find(({ action }) => action === 'install')?.upgrade ?? assert.fail(output);
      // A claim is `unexpected` while another test has a StorageClass.
      const risks = attention.filter(({ id }) => id !== 'unexpected');
      return risks.map(({ id, object }) => `${id} ${object.namespace}/${object.name}`);
    }
    const byEnvironment = state({ ...old, namespace: '{{ .Values.home }}' });
    const environments = {
      default: { values: [{ home: moved.namespace }] },
      live: { values: [{ home: old.namespace }] },
    };
    const plans = [
      { 'helmfile.yaml': state(moved) },
      { 'helmfile.yaml': state(moved, old) },
      { 'helmfile.yaml': state(moved), 'live/helmfile.yaml': state(old) },
      { 'helmfile.yaml.gotmpl': `${stringify({ environments })}---\n${byEnvironment}` },
      {
        'helmfile.yaml': state(moved, { name: 'broken', chart: './broken' }),
        'broken/kustomization.yaml': 'resources: [absent.yaml]',
      },
      { 'helmfile.yaml': state({ ...moved, kubeContext: 'far' }) },
    ];
    const loss = `data-loss ${old.namespace}/${name}`;
    // Both contexts lead to one cluster, so the last plan finds the old release in each.
    assert.deepEqual(await Promise.all(plans.map(leftBy)), [[loss], [], [], [], [loss], [loss, loss]]);
  });

  test('a hook or an undo that deletes a claim is seen, whatever the diff is told', async () => {
    const scene = await newScene({ helm: 4 });
    const hook = 'annotations: {helm.sh/hook: "pre-install,pre-upgrade"}';
    const settings = configMap('{{ .Release.Name }}', { colour: '{{ .Values.colour }}' });
    const [plain, hooked] = [CLAIM, CLAIM.replace('{name:', `{${hook}, name:`)].map((claim) =>
      chartWith([settings, claim]),
    );
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await Promise.all([
      scene.helm('install', 'hooked', hooked, '--set', 'claim=true,colour=hush-given-up'),
      scene.create({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'adopting' }, spec }),
    ]);
    const releases = [
      { name: 'adopting', chart: plain, takeOwnership: true, atomic: true },
      { name: 'hooked', chart: hooked },
    ].map((release) => ({ ...release, namespace: scene.namespace, values: [{ claim: true, colour: 'red' }] }));
    const state = { helmDefaults: { skipDeps: true }, releases };
    const folder = folderWith({ 'helmfile.yaml': stringify(state) });
    const { json, output } = await scene.runJson(['plan', folder], { env: { PATH: pathWithHelmfile(scene) } });
    const [undone, remade] = json.releases.map(({ upgrade }) => upgrade.attention.find(({ id }) => id === 'data-loss'));
    assert.match(undone.message, /^if the install fails, atomic uninstalls the release/);
    assert.match(remade.remedy, /add --no-hooks to syncArgs/);
    assert.doesNotMatch(output, /hush/);

    const env = { HELM_DIFF_FAIL_ON: 'data-loss' };
    for (const { name } of releases) {
      const stopped = await exitsWith(1, helmfile(scene, state, ['apply', '--no-hooks', `-lname=${name}`], { env }));
      assert.match(stopped, new RegExp(`stops this upgrade: data will be lost: PersistentVolumeClaim/${name}`));
    }
  });

  test('forceConflicts, which helmfile gives to the upgrade alone, is read from the state, or else asked for', async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith(configMap('{{ .Release.Name }}', { colour: '{{ .Values.colour }}' }));
    for (const name of ['forced', 'unforced']) {
      await scene.helm('install', name, chart, '--set', 'colour=blue');
      await scene.edit(configMap(name), (live) => Object.assign(live.data, { colour: 'green' }));
    }
    const forced = { name: 'forced', namespace: scene.namespace, chart, values: [{ colour: 'red' }] };
    const helmDefaults = { skipDeps: true, forceConflicts: true };
    await scene.helm('install', 'replaced', chart, '--set', 'colour=blue,dropped=hush-given-up');
    const releases = [
      forced,
      { ...forced, name: 'unforced', forceConflicts: false },
      {
        ...forced,
        name: 'replaced',
        forceConflicts: false,
        force: true,
        values: [{ colour: `ref+file://${fileWith('hush-hello-there')}` }],
      },
    ];
    const folder = folderWith({ 'helmfile.yaml': stringify({ helmDefaults, releases }) });
    const { json, output } = await scene.runJson(['plan', folder], { env: { PATH: pathWithHelmfile(scene) } });
    assert.doesNotMatch(output, /hush/);
    assert.deepEqual(
      json.releases.map(({ name, upgrade }) => `${name} ${upgrade.attention.map(({ id }) => id)}`).sort(),
      ['forced overwrite', 'replaced failure', 'unforced failure'],
      output,
    );

    const env = { HELM_DIFF_FAIL_ON: 'failure' };
    const stopped = await exitsWith(
      1,
      helmfile(scene, { helmDefaults, releases }, ['diff', '-lname!=unforced'], { env }),
    );
    assert.match(stopped, /Helm refuses to force a replacement/);
    assert.doesNotMatch(stopped, /--force-conflicts/);
    const inheriting = {
      helmDefaults,
      templates: { all: { wait: false } },
      releases: [{ ...forced, inherit: [{ template: 'all' }] }],
    };
    const apply = (...args) => helmfile(scene, inheriting, ['apply', ...args], { env });
    const [, advised] = /--diff-args="(.*?)"/.exec(await exitsWith(1, apply()));
    assert.equal(advised, '--force-conflicts --fail-on=failure');
    await exitsWith(0, apply(`--diff-args=${advised}`));
    assert.equal((await scene.get(configMap('forced'))).data.colour, 'red');
  });

  test('plan weighs the releases against each other, and against what only the upgrade is given', async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith(configMap('{{ .Values.name }}', { colour: '{{ .Values.colour }}' }));
    await scene.helm('install', 'old', chart, '--set', 'name=moved,colour=blue');
    const release = (name, object, more) => ({
      name,
      namespace: scene.namespace,
      chart,
      values: [{ name: object, colour: '{{ requiredEnv `DB_PASSWORD` }}' }],
      ...more,
    });
    async function plan(syncArgs, ...releases) {
      const state = stringify({ helmDefaults: { skipDeps: true, syncArgs }, releases }, { lineWidth: 0 });
      const env = { PATH: pathWithHelmfile(scene), DB_PASSWORD: 'hush-hello' };
      const { json, output } = await scene.runJson(['plan', folderWith({ 'helmfile.yaml.gotmpl': state })], { env });
      assert.doesNotMatch(output, /hush/);
      const failures = ({ upgrade }) => upgrade?.attention.filter(({ id }) => id === 'failure').length ?? 0;
      return json.releases.map((planned) => `${planned.name} ${planned.action} ${failures(planned)}`).sort();
    }
    const quiet = { suppressDiff: true, values: [{ name: 'moved', colour: 'hushed' }] };
    const renamed = [release('old', 'moved', { installed: false }), release('new', 'moved', quiet)];
    assert.deepEqual(await plan(['--atomic'], ...renamed, release('one', 'shared'), release('two', 'shared')), [
      'new install 0',
      'old uninstall 0',
      'one install 1',
      'two install 1',
    ]);
    assert.deepEqual(await plan(['--set=name=hush'], release('old', 'moved')), ['old unchecked 0']);
    const handedOn = [release('old', 'other'), release('new', 'moved', { needs: ['old'] }), release('rash', 'moved')];
    assert.deepEqual(await plan([], ...handedOn), ['new install 0', 'old upgrade 0', 'rash install 1']);
  });

  test('plan judges all releases together, and takes a release with data for renamed where Git cannot tell', async () => {
    const scene = await newScene({ helm: 4 });
    const { namespace } = scene;
    const stateful = chartWith(statefulSet('{{ .Release.Name }}'));
    const recreated = chartWith(
      deployment({ spec: { strategy: { type: 'Recreate' } }, container: { image: 'web:{{ .Values.tag }}' } }),
    );
    await Promise.all([
      bindClaim(scene, 'data-old-0'),
      scene.helm('install', 'old', stateful),
      scene.helm('install', 'web', recreated, '--set', 'tag=1'),
    ]);
    const release = (name, chart, more) => ({ name, namespace, chart, ...more });
    async function plan(...releases) {
      const folder = folderWith({ 'helmfile.yaml': stringify({ helmDefaults: { skipDeps: true }, releases }) });
      const { json } = await scene.runJson(['plan', folder], { env: { PATH: pathWithHelmfile(scene) } });
      return json.releases
        .flatMap(({ name, reason, upgrade }) => [
          ...(/asks|looks up/.exec(reason) ?? []).map((question) => `${name} ${question}`),
          ...(upgrade?.attention ?? []).flatMap(({ id, object }) =>
            ['data-loss', 'failure'].includes(id) ? `${name} ${id} ${object.kind}` : [],
          ),
        ])
        .sort();
    }
    const { crd } = customKind();
    const apiVersion = `${crd.spec.group}/v1`;
    const widget = (name) => chartWith({ apiVersion, kind: 'Widget', metadata: { name } });
    const port = chartWith(
      service('{{ .Release.Name }}', { type: 'NodePort', ports: [{ port: 80, nodePort: 30017 }] }),
    );
    const only = (condition) =>
      chartWith(`{{ if not (${condition}) }}${JSON.stringify(configMap('{{ .Release.Name }}'))}{{ end }}`);
    const asking = only(`.Capabilities.APIVersions.Has "${apiVersion}/Widget"`);
    const limits = {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'strict' },
      spec: { hard: { 'limits.cpu': '9' } },
    };
    const web = release('web', recreated, { values: [{ tag: 2 }], needs: ['rule'] });
    const plans = await Promise.all([
      plan(
        release('new', stateful),
        release('rule', chartWith(limits, { 'Chart.yaml': 'apiVersion: v2\nname: rule\nversion: 1.0.0' })),
        web,
      ),
      plan(
        release('old', stateful, { installed: false }),
        release('new', stateful),
        release('one', port),
        release('two', port),
        release('early', widget('early')),
        release('asks-early', asking),
        release('crd', chartWith(crd), { needs: ['early', 'asks-early'] }),
        release('late', widget('late'), { needs: ['crd'] }),
        release('asks-late', asking, { needs: ['crd'] }),
        release('looks', only('lookup "v1" "Service" .Release.Namespace "one"')),
      ),
    ]);
    assert.deepEqual(plans, [
      ['new data-loss PersistentVolumeClaim', 'web failure Deployment'],
      ['asks-late asks', 'early failure Widget', 'looks looks up', 'new data-loss StatefulSet', 'two failure Service'],
    ]);
  });

  test('plan knows that reinstallIfForbidden deletes claims, and calls no value of a chart that helmfile renders unused', async () => {
    const scene = await newScene({ helm: 4 });
    const frozen = { ...configMap('frozen', { colour: '{{ .Values.colour }}' }), immutable: true };
    const chart = chartWith([frozen, CLAIM]);
    await scene.helm('install', 'web', chart, '--set', 'claim=true,colour=red');
    const values = [{ claim: true, colour: 'blue' }];
    const release = { name: 'web', namespace: scene.namespace, chart, values, forceNamespace: scene.namespace };
    const folder = folderWith({
      'helmfile.yaml': stringify({ releases: [{ ...release, updateStrategy: 'reinstallIfForbidden' }] }),
    });
    const { json, output } = await scene.runJson(['plan', folder], { env: { PATH: pathWithHelmfile(scene) } });
    assert.deepEqual(
      json.releases[0].upgrade?.attention.map(({ id }) => id),
      ['failure', 'data-loss'],
      output,
    );
    const env = { HELM_DIFF_FAIL_ON: 'data-loss' };
    const diff = (more) =>
      helmfile(
        scene,
        { templates: { all: { wait: false } }, releases: [{ ...release, ...more }] },
        ['diff', '--skip-deps'],
        { env },
      );
    const [stopped] = await Promise.all([exitsWith(1, diff({ inherit: [{ template: 'all' }] })), exitsWith(0, diff())]);
    assert.match(stopped, /data will be lost: PersistentVolumeClaim\/web.*updateStrategy, if it is set/);
  });

  test('the plugin reads syncArgs and ref+ addresses from the helmfile.yaml that it is called beside', async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith(
      configMap('settings', { a: '{{ .Values.a }}', b: '{{ .Values.b }}', c: '{{ .Values.c }}' }),
    );
    await scene.helm('install', 'web', chart, '--set', 'a=hush-one,b=hush-given-up,c=blue');
    const values = [{ a: `ref+file://${fileWith('hush-two')}`, c: 'written-out-here' }];
    const state = {
      helmDefaults: { skipDeps: true, syncArgs: ['--set=claim=false'] },
      releases: [{ name: 'web', namespace: scene.namespace, chart, values }],
    };
    const said = await exitsWith(1, helmfile(scene, state, ['diff'], { env: { HELM_DIFF_FAIL_ON: 'data-loss' } }));
    assert.match(said, /syncArgs and diffArgs do not give --set/);
    const shown = await exitsWith(0, helmfile(scene, state, ['diff']));
    assert.match(shown, /c: blue\n(.*\n)*.*c: written-out-here/);
    const offline = await exitsWith(0, helmfile(scene, state, ['diff', '--diff-args=--dry-run=client']));
    assert.match(offline, /a: \(masked\)/);
    assert.doesNotMatch(shown + offline, /hush/);
  });

  test('plan takes a helmfile.d with several files', async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith(configMap('{{ .Release.Name }}'));
    const state = (name) => stringify({ releases: [{ name, namespace: scene.namespace, chart }] });
    const folder = folderWith({ 'helmfile.d/a.yaml': state('a'), 'helmfile.d/b.yaml': state('b') });
    const { json } = await scene.runJson(['plan', folder], { env: { PATH: pathWithHelmfile(scene) } });
    assert.deepEqual(json.releases.map(({ action, file }) => `${action} ${file}`).sort(), [
      'install helmfile.d/a.yaml',
      'install helmfile.d/b.yaml',
    ]);
  });

  test("plan looks for a release that is to go in the context of helmfile's environment, and in that one's namespace", async () => {
    const scene = await newScene({ helm: 4 });
    const chart = chartWith(configMap());
    await scene.helm('install', 'web', chart);
    const config = JSON.parse(readFileSync(scene.env.KUBECONFIG, 'utf8'));
    const [current] = config.contexts;
    config.contexts.push({ name: 'production', context: { ...current.context, namespace: scene.namespace } });
    current.context.namespace = 'elsewhere';
    const parts = [
      { environments: { production: { kubeContext: 'production' } } },
      {
        releases: [
          { name: 'web', chart, installed: false },
          { name: 'new', chart },
        ],
      },
    ];
    const env = { PATH: pathWithHelmfile(scene), KUBECONFIG: fileWith(JSON.stringify(config)) };
    const folder = folderWith({ 'helmfile.yaml': parts.map((part) => stringify(part)).join('---\n') });
    const { json, output } = await scene.runJson(['plan', folder, '-e', 'production'], { env });
    assert.deepEqual(
      json.releases.map(({ action, context, namespace }) => [action, context, namespace]),
      ['uninstall', 'install'].map((action) => [action, 'production', scene.namespace]),
      output,
    );
    assert.deepEqual(json.contexts, [{ name: 'production', status: 'read' }]);
  });

  for (const helm of [3, 4]) {
    test(`Helm ${helm}: plan reports every release, with no plugin installed`, async () => {
      const scene = await newScene({ helm });
      const name = '{{ .Release.Name }}';
      const chart = chartWith([
        configMap(name, { colour: '{{ .Values.colour }}' }),
        secret(name, { password: '{{ .Values.colour }}-horse-1' }),
        CLAIM,
      ]);
      await Promise.all(
        ['same', 'changed', 'dropped'].map((release) =>
          scene.helm('install', release, chart, '--set', 'colour=blue,claim=true'),
        ),
      );
      const releases = Object.entries({
        same: {},
        changed: { values: [{ colour: 'red' }] },
        dropped: { installed: false },
        fresh: { values: [{ colour: 'blue', claim: true, stray: 1 }] },
        broken: { chart: chartWith('{{ fail "no such colour" }}') },
        lost: { chart: './absent' },
      }).map(([release, own]) => ({
        name: release,
        namespace: scene.namespace,
        chart,
        values: [{ colour: 'blue', claim: true }],
        ...own,
      }));
      const folder = folderWith({ 'helmfile.yaml': stringify({ helmDefaults: { skipDeps: true }, releases }) });
      const { code, json, output } = await scene.runJson(['plan', folder], { env: { PATH: pathWithHelmfile(scene) } });
      const found = Object.fromEntries(json.releases.map((release) => [release.name, release]));
      assert.deepEqual(
        [code, Object.fromEntries(json.releases.map((release) => [release.name, release.action]))],
        [
          2,
          {
            broken: 'unchecked',
            lost: 'unchecked',
            dropped: 'uninstall',
            fresh: 'install',
            changed: 'upgrade',
            same: 'none',
          },
        ],
        json.releases.map(({ reason }) => reason).join('\n'),
      );
      assert.match(found.broken.reason, /no such colour/);
      assert.match(found.lost.reason, /absent/);
      assert.match(found.fresh.upgrade.attention.at(-1).message, /^you set stray, which the chart does not read/);
      for (const { upgrade, file } of [found.changed, found.dropped])
        assert.deepEqual([upgrade.attention[0].id, file], ['data-loss', 'helmfile.yaml']);
      assert.doesNotMatch(output, /horse/);
    });
  }
});
