// `plan` on a Flux checkout: bad input, safety, secrets and the report. plan-oracle.test.ts has what Flux decides.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, test } from 'node:test';
import { parse, stringify } from 'yaml';
import { ROOT } from '../../build/paths.ts';
import { applierLabels } from '../../src/declared/flux/objects.ts';
import { fluxLab, withKustomize } from '../support/flux/lab.ts';
import {
  APIS,
  chartFiles,
  fluxObject,
  helmRelease,
  IN_GIT,
  inFolder,
  kustomization,
  standInCrd,
} from '../support/flux/objects.ts';
import { playFlux } from '../support/flux/played.ts';
import { executable, fileWith, folderWith, manifestOf, newScene, tools } from '../support/lab.ts';
import { configMap, customKind, deployment, secret } from '../support/objects.ts';
import { exitsWith, pathWithOnly } from '../support/plugins.ts';
import { bindClaim, statefulSet } from '../support/stateful.ts';

const { plane, servers } = await fluxLab();
for (const version of ['1.0.0', '1.1.0']) servers.publish(chartFiles(version));
const chart = folderWith(chartFiles());
const variable = (name) => `$\{${name}}`;

/** Each release is in a folder of its own, under a Kustomization of its name. */
async function deployed({ helm = 4, names = ['web', 'other'], change = () => {} } = {}) {
  const scene = await newScene({ plane, helm });
  const { namespace } = scene;
  const files = Object.fromEntries(
    names.flatMap((name) => [
      [`cluster/${name}.yaml`, kustomization(name, `./${name}`, { targetNamespace: namespace }, { namespace })],
      [`${name}/release.yaml`, helmRelease(name)],
    ]),
  );
  await change(files, scene);
  const checkout = await playFlux(scene, servers, files, chart);
  function write(edit) {
    const edited = structuredClone(files);
    edit(edited, edited['web/release.yaml'].spec);
    checkout.write(edited);
  }
  const run = (edit, ...args) => {
    write(edit);
    return scene.run(['plan', checkout.root, ...args], withKustomize());
  };
  async function plan(edit, ...args) {
    const result = await run(edit, ...args, '-o', 'json');
    assert.ok(result.stdout, result.stderr);
    const json = JSON.parse(result.stdout);
    return { ...result, json, ...Object.fromEntries(json.releases.map((release) => [release.name, release])) };
  }
  return { scene, checkout, write, run, plan };
}
const red = (_files, web) => Object.assign(web.values, { colour: 'red' });
const risksIn = ({ attention }) => attention.map(({ id, object }) => `${id} ${object.kind}`).sort();
const countsIn = ({ plainObjects: plain }) => (plain ? { created: plain.created, changed: plain.changed } : null);
const claim = (name, storage = '2Gi') => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } },
});

describe('plan', { concurrency: 3 }, () => {
  test('a value that the chart does not read is a risk', async () => {
    const { plan } = await deployed({ names: ['web'] });
    const template = JSON.stringify(configMap('web', { colour: '{{ .Values.color }}' }));
    servers.publish(chartFiles('1.0.0', { name: 'renamed', files: { 'templates/objects.yaml': template } }));
    const { code, web } = await plan(
      (_files, { chart }) => Object.assign(chart.spec, { chart: 'renamed' }),
      '--fail-on=unused-value',
    );
    const { message } = web.upgrade.attention.find(({ id }) => id === 'unused-value');
    assert.deepEqual([code, message], [1, 'you set colour, which the chart does not read; the likely key is color']);
  });

  test('what cannot be built is unchecked with its cause, never removed, and hides no other release', async () => {
    const { plan, checkout, scene } = await deployed();
    const outside = fileWith('top-secret-1');
    const marker = join(folderWith(), 'ran');
    const plugin = {
      apiVersion: 'example.test/v1',
      kind: 'Run',
      metadata: { name: 'run', annotations: { 'config.kubernetes.io/function': 'exec: {path: ./run.sh}' } },
    };
    const withFile =
      (fields, more = {}) =>
      (files) =>
        Object.assign(files, { 'web/kustomization.yaml': { resources: ['release.yaml'], ...fields }, ...more });
    const generating = (file) => withFile({ configMapGenerator: [{ name: 'c', files: [file] }] });
    symlinkSync(outside, join(checkout.root, 'link'));
    const faults = [
      [(files) => Object.assign(files, { 'web/release.yaml': 'a: [' }), /web\/release\.yaml: line \d/],
      [
        (files) => Object.assign(files, { 'web/values.yaml': 'a: b' }),
        /web\/values\.yaml: line 1: this object has no kind/,
      ],
      [(files) => delete files['web/release.yaml'], /path web does not exist/],
      [
        withFile({ resources: ['../loop'] }, { 'loop/kustomization.yaml': { resources: ['../web'] } }),
        /cycle: web > loop > web/,
      ],
      [
        withFile({ secretGenerator: [{ name: 's', literals: ['A=top-secret-1', 'DEBUG'] }] }),
        /literal sources \(not shown\): invalid literal source/,
      ],
      [generating(outside), /outside the checkout/],
      [generating(`${'../'.repeat(9)}${outside}`), /outside the checkout/],
      [generating('../link'), /link does not exist/],
      [withFile({ Components: ['../../elsewhere'] }), /outside the checkout/],
      [withFile({ resources: [`http://${servers.host}/remote.yaml`] }), /--allow-remote-bases/],
      [
        withFile({ generators: ['run.yaml'] }, { 'web/run.yaml': plugin, 'web/run.sh': `#!/bin/sh\ntouch ${marker}` }),
        /Run is a kustomize plugin/,
      ],
      [withFile({ patches: [{ Path: `http://${servers.host}/remote.yaml` }] }), /--allow-remote-bases/],
      [
        withFile(
          { transformers: ['./plugins'] },
          {
            'web/plugins/kustomization.yaml': { resources: ['patch.yaml'] },
            'web/plugins/patch.yaml': {
              apiVersion: 'builtin',
              kind: 'PatchTransformer',
              metadata: { name: 'patch' },
              path: `http://${servers.host}/remote.yaml`,
            },
          },
        ),
        /--allow-remote-bases/,
      ],
      [withFile({ resources: ['git::file:///elsewhere'] }), /outside the checkout/],
      [
        (files, web) => {
          const schema = JSON.stringify({ $ref: `file://${outside}` });
          Object.assign(files, inFolder('chart', chartFiles('2.0.0', { files: { 'values.schema.json': schema } })));
          web.chart.spec = { chart: './chart', sourceRef: IN_GIT };
        },
        /values\.schema\.json refers to file:/,
      ],
      [
        (files, web) => {
          files['web/source.yaml'] = fluxObject('HelmRepository', 'plugin', { url: 'plugin://charts' });
          Object.assign(web.chart.spec, { version: '2.0.0', sourceRef: { kind: 'HelmRepository', name: 'plugin' } });
        },
        /must start with http/,
      ],
      [(_files, web) => Object.assign(web.values, { also: 'no object' }), /render the chart app: /],
      [(_files, web) => Object.assign(web.chart.spec, { version: '9.x' }), /no chart app in version 9\.x/],
      [
        (_files, web) => Object.assign(web.chart.spec.sourceRef, { name: 'absent' }),
        /HelmRepository\/.*\/absent does not exist/,
      ],
      [
        (_files, web) => Object.assign(web, { valuesFrom: [{ kind: 'Secret', name: 'absent' }] }),
        /Secret\/.*\/absent does not exist/,
      ],
      [(_files, web) => Object.assign(web, { dependsOn: [{ name: 'web' }] }), /dependsOn leads in a cycle/],
      [
        (_files, web) =>
          Object.assign(web, {
            postRenderers: [{ kustomize: { patches: [{ patch: JSON.stringify(configMap('absent')) }] } }],
          }),
        /post-renderer 1 fails/,
      ],
      [
        (files, web) => {
          files['cluster/web.yaml'].spec.postBuild = { substitute: { A: 'a' } };
          web.values.colour = variable('B');
        },
        /variable B is not set/,
      ],
    ];
    for (const [edit, cause] of faults) {
      const { code, web, other, output } = await plan((files, spec) => {
        edit(files, spec);
        files['other/release.yaml'].spec.suspend = true;
      });
      assert.deepEqual([code, web.action, other.action], [2, 'unchecked', 'none'], output);
      assert.match(web.reason, cause);
      assert.doesNotMatch(output, /top-secret/);
    }
    assert.ok(!existsSync(marker) && !servers.requests.includes('/remote.yaml'));
    assert.equal((await scene.get(configMap('web'))).data.colour, 'blue');
  });

  test('it needs only list, works with kubectl and Helm 3, and takes a file however it was saved', async () => {
    const { scene, checkout, write } = await deployed({ helm: 3 });
    const reader = await scene.userWith([{ apiGroups: ['*'], resources: ['*'], verbs: ['list'] }], {
      clusterWide: true,
    });
    write((files, web) => {
      red(files, web);
      files['web/release.yaml'] = Buffer.from(
        `\ufeff${stringify(files['web/release.yaml']).replaceAll('\n', '\r\n')}`,
        'utf16le',
      );
    });
    const env = { PATH: pathWithOnly({ kubectl: tools.kubectl }) };
    assert.match(await exitsWith(2, scene.run(['plan', checkout.root], { env })), /no GitRepository.*--source/);
    const source = `--source=${scene.namespace}/checkout=${checkout.root}`;
    const { code, json } = await scene.runJson(['plan', checkout.root, source, ...reader], { env });
    const [{ action, file, upgrade }] = json.releases;
    assert.deepEqual([code, action, file], [1, 'upgrade', 'web/release.yaml']);
    assert.deepEqual(
      upgrade.objects[0].differences.map(({ path, to }) => [path, to]),
      [['data.colour', 'red']],
    );
  });

  test('only what the change reaches is built, and nothing is fetched for the rest', async () => {
    const { scene, checkout } = await deployed();
    const calls = join(folderWith(), 'calls');
    const spy = `#!/bin/sh\necho "$0" >>${calls}\nexit 1\n`;
    const folder = folderWith({ kustomize: spy, helm: spy });
    const env = { PATH: `${folder}:${process.env.PATH}`, HELM_BIN: join(folder, 'helm') };
    assert.match(await exitsWith(0, scene.run(['plan', checkout.root], { env })), /^2 releases: 2 unchanged$/m);
    assert.ok(!existsSync(calls));
  });

  test('an encrypted Secret is read from the cluster unless the merge changes it, and its values are masked', async () => {
    const encrypted = (text) => ({
      ...secret('given', { 'values.yaml': `ENC[AES256_GCM,data:${text},type:str]` }),
      sops: { mac: `ENC[AES256_GCM,data:mac-${text}]` },
    });
    const { scene, plan, run } = await deployed({
      change: (files) => {
        files['web/secret.yaml'] = stringify(encrypted('one'));
        files['cluster/web.yaml'].spec.decryption = { provider: 'sops' };
      },
    });
    await scene.create(secret('given', { 'values.yaml': 'greeting: hush-hello-there\npin: 4711\nn: 7' }));
    await scene.create(secret('variables', { WHERE: 'hush-far-away' }));
    function takesThem(files, web) {
      files['cluster/web.yaml'].spec.postBuild = { substituteFrom: [{ kind: 'Secret', name: 'variables' }] };
      Object.assign(web, {
        valuesFrom: [{ kind: 'Secret', name: 'given' }],
        values: { colour: 'red', place: `in ${variable('WHERE')}` },
      });
    }
    const { web, output } = await plan(takesThem);
    assert.equal(web.action, 'upgrade', output);
    assert.equal(web.values.find(({ path }) => path === 'colour').to, 'red');
    for (const text of [
      output,
      ...(await Promise.all(['text', 'markdown'].map(async (format) => (await run(takesThem, '-o', format)).output))),
    ])
      assert.doesNotMatch(text, /hush|4711/);
    assert.match((await plan(takesThem, '--show-secrets')).output, /hush-hello-there/);

    const changed = await plan((files, spec) => {
      takesThem(files, spec);
      files['web/secret.yaml'] = encrypted('two');
    });
    assert.deepEqual([changed.code, changed.web.action, changed.other.action], [2, 'unchecked', 'none']);
    assert.match(changed.web.reason, /changes web\/secret\.yaml, which is encrypted/);
    const alone = await plan((files) => Object.assign(files, { 'web/secret.yaml': encrypted('two') }));
    assert.deepEqual(
      [alone.code, alone.json.encrypted],
      [0, ['the merge changes the encrypted web/secret.yaml, whose content is unknown']],
    );
    const undecrypted = await plan((files) => delete files['cluster/web.yaml'].spec.decryption);
    assert.match(
      undecrypted.web.reason,
      /Secret\/\S+\/given is encrypted, and the Kustomization has no spec\.decryption/,
    );
  });

  test('a value that Flux decrypted stays masked once its file is plain, with or without the applied commit', async () => {
    const { scene, checkout, write, plan } = await deployed({
      names: ['web'],
      change: (files) => {
        files['cluster/web.yaml'].spec.decryption = { provider: 'sops' };
        files['web/release.yaml'].spec.values = { colour: 'hush', size: 'large' };
      },
    });
    write((files, { values }) => {
      values.colour = 'ENC[AES256_GCM,data:a,type:str]';
      files['web/old-name.yaml'] = { ...files['web/release.yaml'], sops: { mac: 'ENC[AES256_GCM,data:mac]' } };
      delete files['web/release.yaml'];
    });
    for (const [commit, size] of [
      [checkout.commit(), 'large'],
      ['0'.repeat(40), '(masked)'],
    ]) {
      await scene.edit(kustomization('web', './web'), (live) => {
        live.status.lastAppliedRevision = `main@sha1:${commit}`;
        return live;
      });
      const { web, output } = await plan((_files, spec) => Object.assign(spec, { values: {} }));
      assert.deepEqual(Object.fromEntries(web.values.map(({ path, from }) => [path, from])), {
        colour: '(masked)',
        size,
      });
      assert.doesNotMatch(output, /hush/);
    }
  });

  test('the report has a table, then the risks, then what repeats once; --fail-on decides the exit code', async () => {
    const names = ['web', 'a', 'b', 'c', 'idle'];
    const { scene, run } = await deployed({
      names,
      change: (files) => Object.assign(files['web/release.yaml'].spec.values, { claim: true }),
    });
    await scene.install(configMap('stray'), { name: 'by-hand' });
    function edit(files) {
      for (const name of ['a', 'b', 'c']) files[`${name}/release.yaml`].spec.chart.spec.version = '1.1.0';
      delete files['cluster/web.yaml'];
    }
    const text = await exitsWith(1, run(edit));
    assert.match(
      text,
      /^web +\S+ +uninstall[\s\S]*^a +\S+ +upgrade[\s\S]*^ {2}data-loss +PersistentVolumeClaim\/web of web[\s\S]*^In several releases/m,
    );
    assert.equal(text.match(/app-1\.1\.0$/gm).length, 1, text);
    assert.match(text, /by-hand +\S+ +installed by Helm/);
    assert.match(text, /^5 releases: 1 to uninstall, 3 to upgrade, 1 unchanged$/m);
    assert.doesNotMatch(await exitsWith(0, run(edit, '--fail-on', 'failure', '--summary')), /by-hand/);
    const { code, stdout } = await run(edit, '--fail-on', 'data-loss,failure', '-o', 'markdown', '--max-bytes', '1200');
    assert.ok(code === 1 && Buffer.byteLength(stdout) <= 1200 && stdout.includes('**data-loss**'), stdout);
  });

  test('a release that moves to another Kustomization or HelmRelease may be uninstalled on the way', async () => {
    const { plan } = await deployed({
      change: (files) => Object.assign(files['web/release.yaml'].spec.values, { claim: true, also: secret('login') }),
    });
    const moves = [
      (files) => Object.assign(files['cluster/web.yaml'].metadata, { name: 'site' }),
      (files, web) =>
        Object.assign(web, { releaseName: 'web' }) &&
        Object.assign(files['web/release.yaml'].metadata, { name: 'site' }),
    ];
    for (const move of moves) {
      const { web, json, output } = await plan(move);
      assert.deepEqual(
        [json.releases.length, web.action, web.upgrade.attention[0].id],
        [2, 'reinstall', 'data-loss'],
        output,
      );
      assert.ok(!risksIn(web.upgrade).includes('rotated-secret Secret'));
    }
    const generating = { files: { 'templates/note.yaml': '# {{ randAlpha 8 }}' } };
    servers.publish(chartFiles('1.0.0', { name: 'generating', ...generating }));
    const { web } = await plan((_files, { chart }) => Object.assign(chart.spec, { chart: 'generating' }));
    assert.ok(risksIn(web.upgrade).includes('rotated-secret Secret'), web.reason);
  });

  test('a release whose dependency the merge removes is stuck, unless it upgrades first', async () => {
    const { plan } = await deployed({
      change: (files) =>
        Object.assign(files['web/release.yaml'].spec, { dependsOn: [{ name: 'other' }], values: { claim: true } }),
    });
    for (const claim of [true, false]) {
      const { code, web, json, output } = await plan((files, spec) => {
        delete files['cluster/other.yaml'];
        spec.values = { claim, colour: 'red' };
      }, '--fail-on=failure');
      assert.deepEqual([code, web.action, risksIn(json)], [1, 'upgrade', ['failure HelmRelease']], output);
      assert.match(web.reason, /will not take effect; Flux may upgrade it in a race/);
      assert.equal(risksIn(web.upgrade).includes('data-loss PersistentVolumeClaim'), !claim);
    }
  });

  test('a change that is held back keeps its risks, and what comes behind its needer is no supply', async () => {
    const { plan, run, scene } = await deployed({
      names: ['web', 'other', 'first', 'last'],
      change: (files, { namespace }) => {
        for (const name of ['web', 'other']) files[`${name}/release.yaml`].spec.values.claim = true;
        Object.assign(files, { 'web/data.yaml': claim('plain'), 'web/keep.yaml': configMap('keep') });
        files['cluster/last.yaml'].spec.dependsOn = [{ name: 'first' }];
        delete files['cluster/first.yaml'].spec.targetNamespace;
        files['first/release.yaml'].metadata.namespace = namespace;
      },
    });
    for (const object of [kustomization('web'), helmRelease('other')]) {
      const patch = ['--type=merge', '--field-manager=flux', '-p', '{"spec":{"suspend":true}}'];
      await scene.kubectl('patch', object.kind, object.metadata.name, ...patch);
    }
    await exitsWith(
      0,
      run(() => {}),
    );
    const late = `${scene.namespace}-late`;
    const { json, web, other, output } = await plan((files) => {
      delete files['web/data.yaml'];
      delete files['web/release.yaml'];
      files['other/release.yaml'].spec.values.claim = false;
      files['first/early.yaml'] = configMap('early', {}, { namespace: late });
      delete files['cluster/last.yaml'].spec.targetNamespace;
      files['last/release.yaml'].metadata.namespace = scene.namespace;
      files['last/late.yaml'] = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: late } };
    });
    assert.deepEqual(
      risksIn(json),
      ['data-loss PersistentVolumeClaim', 'deleted PersistentVolumeClaim', 'failure ConfigMap'],
      output,
    );
    assert.match(json.waiting.join(), /\/web will not take effect yet: .* is suspended/);
    for (const { action, upgrade } of [web, other]) {
      assert.equal(action, 'none');
      assert.match(upgrade.attention.find(({ id }) => id === 'data-loss').message, /^once Flux goes on/);
    }
  });

  test('a pruned Namespace takes a suspended release along, also for a user who may not read Namespaces', async () => {
    const { plan, scene } = await deployed({
      change: (files) => Object.assign(files['web/release.yaml'].spec, { suspend: true, values: { claim: true } }),
    });
    const root = await scene.edit(kustomization('root'), ({ status }) =>
      status.inventory.entries.push({ id: `_${scene.namespace}__Namespace`, v: 'v1' }),
    );
    await scene.edit({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace } }, ({ metadata }) =>
      Object.assign(metadata.labels, applierLabels(root)),
    );
    const verbs = ['get', 'list'];
    const reader = await scene.userWith(
      [
        { apiGroups: [''], resources: ['secrets', 'configmaps', 'persistentvolumeclaims'], verbs },
        { apiGroups: Object.values(APIS).map((api) => api.split('/')[0]), resources: ['*'], verbs },
      ],
      { clusterWide: true },
    );
    for (const flags of [[], reader]) {
      const { web, output } = await plan(
        (files) => Object.assign(files['cluster/web.yaml'].spec, { timeout: '1m' }),
        ...flags,
      );
      const lost = web.upgrade?.attention.flatMap(({ id, object }) => (id === 'data-loss' ? object.kind : []));
      assert.deepEqual([web.action, lost?.sort()], ['uninstall', ['Namespace', 'PersistentVolumeClaim']], output);
    }
  });

  test('data that a Kustomization prunes itself is a risk of the report', async () => {
    const { run, scene } = await deployed({
      change: (files, { namespace }) =>
        Object.assign(files, {
          'web/space.yaml': { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${namespace}-data` } },
          'cluster/spaces.yaml': kustomization('spaces', './spaces', {}, { namespace }),
          'spaces/kept.yaml': { ...configMap('kept'), metadata: { name: 'kept', namespace } },
          'spaces/shared.yaml': { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${namespace}-shared` } },
          'cluster/shared.yaml': { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${namespace}-shared` } },
        }),
    });
    await scene.kubectl(
      'annotate',
      'namespace',
      `${scene.namespace}-data`,
      'kustomize.toolkit.fluxcd.io/prune=disabled',
    );
    const text = await exitsWith(
      1,
      run((files) => delete files['web/space.yaml'], '--fail-on', 'data-loss'),
    );
    assert.match(
      text,
      /data-loss +Namespace\/\S+-data: Kustomization\/\S+\/web no longer has it, .* set by hand; .*\n.*prune: disabled in Git/,
    );
    for (const name of ['spaces', 'cluster']) {
      const dropped = run((files) => delete files[`${name}/shared.yaml`], '--fail-on', 'data-loss');
      assert.match(await exitsWith(1, dropped), /data-loss +Namespace\/\S+-shared: .* has it too/);
    }
  });

  test('the plain objects of a Kustomization are judged', async () => {
    const set = deployment({
      name: 'db',
      kind: 'StatefulSet',
      spec: {
        replicas: 2,
        serviceName: 'db',
        volumeClaimTemplates: [claim('data')],
        persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete', whenScaled: 'Delete' },
      },
    });
    const { plan } = await deployed({
      names: ['web'],
      change: async (files, scene) => {
        Object.assign(files, { 'web/claim.yaml': claim('files'), 'web/set.yaml': set });
        files['web/plain.yaml'] = [
          deployment({ name: 'site' }),
          configMap('site', { a: 'b' }),
          secret('site', { a: 'b' }),
        ];
        for (const name of ['data-db-0', 'data-db-1']) await scene.create(claim(name));
      },
    });
    const shrinks = (files) => Object.assign(files, { 'web/claim.yaml': claim('files', '1Gi') });
    const inSet = (fields) => (files) => Object.assign(files['web/set.yaml'].spec, fields);
    function encrypted(files) {
      inSet({ serviceName: 'new' })(files);
      files['web/set.yaml'].spec.template.spec.containers[0].image = 'ENC[AES256_GCM,data:a,type:str]';
      files['web/set.yaml'].sops = { mac: 'ENC[AES256_GCM,data:mac]' };
    }
    function moves(files) {
      const { metadata, spec } = files['cluster/web.yaml'];
      files['cluster/site.yaml'] = kustomization(
        'site',
        './site',
        { ...spec, path: './site' },
        { namespace: metadata.namespace },
      );
      files['site/plain.yaml'] = files['web/plain.yaml'];
      delete files['web/plain.yaml'];
    }
    const rows = [
      [true, inSet({ replicas: 3 }), []],
      [false, shrinks, ['failure PersistentVolumeClaim']],
      [true, shrinks, ['data-loss PersistentVolumeClaim', 'recreated PersistentVolumeClaim']],
      [true, inSet({ serviceName: 'new' }), ['data-loss StatefulSet', 'recreated StatefulSet']],
      [false, inSet({ replicas: 1 }), ['data-loss StatefulSet', 'scale-down StatefulSet']],
      [true, encrypted, ['data-loss StatefulSet', 'recreated StatefulSet']],
      [
        false,
        (files) => delete files['web/plain.yaml'],
        ['deleted ConfigMap', 'deleted Deployment', 'deleted Secret'],
        null,
      ],
      [false, moves, ['deleted ConfigMap', 'deleted Deployment', 'deleted Secret'], { created: 0, changed: 3 }],
      [false, (files) => files['web/plain.yaml'].push(configMap('new')), [], { created: 1, changed: 0 }],
    ];
    for (const [force, edit, risks, counts = { created: 0, changed: 1 }] of rows) {
      const { code, json, output } = await plan((files) => {
        files['cluster/web.yaml'].spec.force = force;
        edit(files);
      });
      assert.deepEqual([code, risksIn(json), countsIn(json)], [Math.sign(risks.length), risks, counts], output);
    }
  });

  test("plain objects are predicted as a chart's are, and Git is their record", async () => {
    const env = (...values) => ({ env: values.map((value) => ({ name: 'A', value })) });
    const { plan, scene } = await deployed({
      change: (files) =>
        Object.assign(files, {
          'web/plain.yaml': [deployment({ name: 'twice' }), deployment({ name: 'typo' }), claim('files')],
          'web/login.yaml': secret('login-1', { password: 'Gen11secretAa' }),
        }),
    });
    const { crd, make } = customKind({ type: 'object', properties: { size: { type: 'integer', minimum: 1 } } });
    const { json, output } = await plan((files) => {
      files['other/crd.yaml'] = crd;
      files['web/login.yaml'] = secret('login-2', { password: 'Gen22secretAa' });
      files['web/plain.yaml'] = [
        deployment({ name: 'twice', container: env('a', 'b') }),
        // Flux drops the fields that a built-in kind lacks.
        deployment({ name: 'typo', container: { resource: { limits: { cpu: 1 } } } }),
        claim('files', '3Gi'),
        make({ size: 0 }),
        configMap('Bad_Name', {}, { namespace: scene.namespace }),
      ];
    });
    const refused = ['ConfigMap', 'Deployment', 'PersistentVolumeClaim', 'Widget'];
    assert.deepEqual(risksIn(json), ['deleted Secret', ...refused.map((kind) => `failure ${kind}`)], output);
  });

  test('a dropped password, a checkout that is behind and a new branch are each told plainly', async () => {
    const reader = deployment({ name: 'reader' });
    reader.spec.template.spec.containers[0].envFrom = [{ secretRef: { name: 'login' } }];
    const login = (data) => (files) => Object.assign(files, { 'web/login.yaml': [secret('login', data), reader] });
    const password = 'Yk29dkq8Lm71';
    const { plan, run, checkout, scene } = await deployed({ names: ['web'], change: login({ password, user: 'x' }) });
    const dropped = await run(login({ user: 'x' }), '--fail-on=credential');
    assert.equal(dropped.code, 1, dropped.output);
    assert.match(dropped.stdout, /^Context .*credential +Secret\/login .*data\.password.*would next start without/s);
    assert.match(dropped.stdout, /^Plain objects to change: Secret\/login \(/m);
    assert.doesNotMatch(dropped.output, /rollout restart|Yk29/);

    execFileSync('git', ['checkout', '--quiet', '--orphan', 'stale'], { cwd: checkout.root });
    checkout.write({ README: 'other' });
    checkout.commit();
    const moved = await run(login({ passphrase: password, user: 'x' }));
    assert.match(moved.stdout, /^This checkout lacks commit \w{7} of branch main, .*rebase/);
    assert.doesNotMatch(moved.stdout, /credential/);

    const { namespace } = scene;
    const root = kustomization('root', './cluster', {}, { namespace });
    const url = `http://${servers.host}/git/${namespace}`;
    const source = fluxObject('GitRepository', 'checkout', { url, ref: { branch: 'other' } }, { namespace });
    await scene.edit(source, ({ metadata }) => Object.assign(metadata, { labels: applierLabels(root) }));
    await scene.edit(root, ({ status }) =>
      status.inventory.entries.push({ id: `${namespace}_checkout_source.toolkit.fluxcd.io_GitRepository`, v: 'v1' }),
    );
    const { web } = await plan((files) => Object.assign(files, { 'cluster/source.yaml': source }));
    assert.match(web.reason, /^\S+root could not be built: the merge points GitRepository\S+ at branch other, which/);
  });

  test('an object that exists and moves to an API version that is not served is a failure', async () => {
    const budget = {
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'web' },
      spec: { minAvailable: 1 },
    };
    const { plan } = await deployed({
      names: ['web'],
      change: (files) => Object.assign(files, { 'web/budget.yaml': budget }),
    });
    const { json } = await plan((files) => Object.assign(files['web/budget.yaml'], { apiVersion: 'policy/v2' }));
    assert.deepEqual(risksIn(json), ['failure PodDisruptionBudget']);
  });

  test('hand edits, rival Kustomizations and ignored files are risks; a label or a new hash is none', async () => {
    const pod = { restartPolicy: 'Never', containers: [{ name: 'app', image: 'migrate:1' }] };
    const job = (labels, template) => ({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: 'job', labels },
      spec: { template: { ...template, spec: pod } },
    });
    const workloads = (image) => ['hot', 'calm'].map((name) => deployment({ name, container: { image } }));
    const { plan, scene } = await deployed({
      change: (files) =>
        Object.assign(files, {
          // Flux sends the empty metadata, whether or not Git has it.
          'web/plain.yaml': [...workloads('web:1'), job({}, { metadata: {} }), configMap('made-2456789bcd')],
          'web/claim.yaml': claim('files'),
          'other/plain.yaml': [configMap('shared'), configMap('alike')],
        }),
    });
    await Promise.all([
      scene.kubectl('set', 'env', 'deployment/hot', 'HOTFIX=1'),
      scene.kubectl('rollout', 'restart', 'deployment/calm'),
      scene.create(configMap('adopted', { only: 'copy' }), 'kubectl-create'),
    ]);
    const { json, output } = await plan((files) => {
      const maps = ['made-fghkmt2456', 'adopted', 'shared'].map((name) => configMap(name, { size: 'small' }));
      files['web/plain.yaml'] = [...workloads('web:2'), job({ team: 'a' }), ...maps, configMap('alike')];
      files['.gitignore'] = 'data/';
      files['web/data/claim.yaml'] = files['web/claim.yaml'];
      delete files['web/claim.yaml'];
    });
    const risks = json.attention.map(({ id, object }) => `${id} ${object.name}`).sort();
    assert.deepEqual(
      risks,
      ['data-loss files', 'deleted files', 'overwrite adopted', 'overwrite hot', 'overwrite shared'],
      output,
    );
  });

  test('Flux removes what kubectl wrote and Git lacks, also a keep policy before Helm prunes', async () => {
    const { plan, scene } = await deployed({
      change: (files) => Object.assign(files['web/release.yaml'].spec.values, { claim: true }),
    });
    const annotated = (object, annotations) => ({ ...object, metadata: { ...object.metadata, annotations } });
    const withSpec = (object, spec) => ({ ...object, spec: { ...object.spec, ...spec } });
    const logins = ['emptied', 'merged', 'theirs', 'same'].map((name) => secret(name, { password: 'OnlyCopy81xq' }));
    const [scaled, steady] = ['scaled', 'steady'].map((name) =>
      withSpec(deployment({ name }), { replicas: undefined }),
    );
    const service = { apiVersion: 'v1', kind: 'Service', metadata: { name: 'same' }, spec: { ports: [{ port: 80 }] } };
    const same = [steady, service, claim('same'), logins[3]];
    const edited = [withSpec(scaled, { replicas: 5 }), withSpec(claim('classed'), { storageClassName: 'fast' })];
    const keep = { 'helm.sh/resource-policy': 'keep' };
    await Promise.all([
      ...[...logins.slice(0, 2), ...edited, ...same].map((object) => scene.create(object, 'kubectl-create')),
      scene.create(logins[2], 'operator'),
      scene.kubectl('annotate', 'pvc', 'web', 'helm.sh/resource-policy=keep'),
    ]);
    const moved = (annotations) => (files, web) => {
      web.values.claim = false;
      files['web/claim.yaml'] = annotated(claim('web', '1Gi'), annotations);
    };
    const risksOf = ({ attention }) => attention.map(({ id, object }) => `${id} ${object.name}`).sort();
    const lost = await plan((files, web) => {
      moved()(files, web);
      const [emptied, merged, theirs] = logins.map(({ data: _data, stringData: _strings, ...bare }) => bare);
      const merging = annotated(merged, { 'kustomize.toolkit.fluxcd.io/ssa': 'merge' });
      files['other/plain.yaml'] = [emptied, merging, theirs, scaled, claim('classed'), ...same];
    });
    assert.deepEqual(risksOf(lost.json), [
      'credential emptied',
      'failure classed',
      'overwrite emptied',
      'overwrite scaled',
      'overwrite web',
      'protection web',
      'scale-down scaled',
    ]);
    assert.doesNotMatch(lost.output, /OnlyCopy81xq/);
    assert.match(lost.web.upgrade.attention.find(({ id }) => id === 'data-loss').remedy, /keep in Git/);
    const kept = await plan(moved(keep), '--fail-on', 'data-loss,failure,deleted,protection');
    assert.equal(kept.code, 0, kept.output);
  });

  test('hand edits that Flux will undo are pending, also where Git shows no change', async () => {
    const { plan, scene } = await deployed({
      change: (files) => {
        files['web/release.yaml'].spec.values.claim = true;
        files['web/release.yaml'].spec.valuesFrom = [{ kind: 'ConfigMap', name: 'values' }];
        files['web/values.yaml'] = configMap('values', { 'values.yaml': 'size: small' });
        files['other/plain.yaml'] = [deployment({ name: 'scaled', spec: { replicas: 1 } }), configMap('gone')];
      },
    });
    await Promise.all([
      scene.kubectl('patch', 'configmap', 'values', '-p', '{"data":{"values.yaml":"{}"}}'),
      scene.kubectl('scale', 'deployment/scaled', '--replicas=9'),
      scene.kubectl('delete', 'configmap', 'gone'),
    ]);
    const { json, web, other, output } = await plan(() => {});
    assert.deepEqual([web.action, web.pending, other.action], ['upgrade', true, 'none'], output);
    assert.deepEqual(countsIn(json), { created: 1, changed: 2 });
    assert.deepEqual(json.attention.map(({ id, object, pending }) => `${id} ${object.name} ${pending}`).sort(), [
      'overwrite scaled true',
      'overwrite values true',
      'scale-down scaled true',
    ]);
  });

  test('a hand edit that only removes a field is found, though it has no author', async () => {
    const { plan, scene } = await deployed({
      names: ['web', 'other', 'third'],
      change: async (files, scene) => {
        await scene.create(configMap('variables', { COLOUR: 'green' }));
        files['cluster/third.yaml'].spec.postBuild = {
          substitute: { SIZE: 'small' },
          substituteFrom: [{ kind: 'ConfigMap', name: 'variables' }],
        };
        files['third/plain.yaml'] = configMap('filled', { colour: variable('COLOUR:=grey') });
        files['web/release.yaml'].spec.timeout = '1m';
        files['other/plain.yaml'] = configMap('plain', { a: 'b', c: 'd' });
      },
    });
    const remove = (object, path) =>
      scene.kubectl('patch', object, '--type=json', '-p', JSON.stringify([{ op: 'remove', path }]));
    await Promise.all([
      remove('helmrelease/web', '/spec/timeout'),
      remove('configmap/plain', '/data/c'),
      remove('configmap/variables', '/data/COLOUR'),
    ]);
    const { json, web, output } = await plan(() => {});
    assert.match(web.reason, /the HelmRelease changes/, output);
    assert.deepEqual(countsIn(json), { created: 0, changed: 2 });
  });

  test('a release is unchecked where the merge changes what its chart makes of a lookup', async () => {
    const template = `{{- $found := lookup "v1" "ConfigMap" (.Values.in | default .Release.Namespace) .Values.of }}
${JSON.stringify(configMap('{{ .Release.Name }}-copy', { size: '{{ dig `data` `size` `none` $found }}' }))}`;
    servers.publish(chartFiles('1.0.0', { name: 'looking', files: { 'templates/copy.yaml': template } }));
    const { plan, scene } = await deployed({
      change: (files, { namespace }) => {
        files['other/space.yaml'] = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: `${namespace}-b` } };
        for (const name of ['pruned', 'changed', 'widened', 'untouched'])
          files[`other/${name}.yaml`] = configMap(name, { size: 'small' });
      },
    });
    const elsewhere = `${scene.namespace}-b`;
    await scene.create(configMap('lost', { size: 'small' }, { namespace: elsewhere }));
    const { json, output } = await plan((files, web) => {
      for (const name of ['pruned', 'changed', 'widened', 'untouched', 'web', 'lost']) {
        files[`web/of-${name}.yaml`] = helmRelease(`of-${name}`, { values: { of: name } });
        files[`web/of-${name}.yaml`].spec.chart.spec.chart = 'looking';
      }
      files['web/of-lost.yaml'].spec.values.in = elsewhere;
      delete files['other/space.yaml'];
      delete files['other/pruned.yaml'];
      files['other/changed.yaml'].data.size = 'large';
      files['other/widened.yaml'].data.more = 'keys';
      web.values.size = 'large';
    });
    const named = (wanted) => json.releases.filter(({ action }) => action === wanted).map(({ name }) => name);
    assert.deepEqual(named('install'), ['of-untouched', 'of-widened'], output);
    assert.deepEqual(named('unchecked'), ['of-changed', 'of-lost', 'of-pruned', 'of-web']);
    assert.match(json.releases[0].reason, /looks up ConfigMap\/\S+\/changed, which the merge/);
  });

  test('the merge is judged whole: a chart strands the claim of a plain StatefulSet, and a CRD changes a render', async () => {
    const { crd } = customKind();
    const asking = `{{ if and .Values.asks (.Capabilities.APIVersions.Has "${crd.spec.group}/v1") }}${JSON.stringify(configMap('extra'))}{{ end }}`;
    const set = JSON.stringify(statefulSet('{{ .Release.Name }}', '{{ .Values.image }}', '/{{ .Release.Name }}'));
    const templates = { 'templates/objects.yaml': set, 'templates/asking.yaml': asking };
    servers.publish(chartFiles('1.0.0', { name: 'stateful', files: templates }));
    const { plan, scene } = await deployed({
      change: (files) => Object.assign(files, { 'other/db.yaml': statefulSet('db') }),
    });
    await bindClaim(scene, 'data-db-0');
    const { successor, stranger, output } = await plan((files) => {
      delete files['other/db.yaml'];
      files['other/crd.yaml'] = crd;
      const wanted = { successor: { image: 'bitnami/postgresql:17' }, stranger: { image: 'redis:8', asks: true } };
      for (const [name, values] of Object.entries(wanted)) {
        files[`web/${name}.yaml`] = helmRelease(name, { values });
        files[`web/${name}.yaml`].spec.chart.spec.chart = 'stateful';
      }
    });
    assert.deepEqual(
      [successor, stranger].map(({ action, upgrade }) => [action, risksIn(upgrade).includes('data-loss StatefulSet')]),
      [
        ['install', true],
        ['unchecked', false],
      ],
      output,
    );
    assert.match(stranger.reason, /asks \.Capabilities for /);
  });

  test('an upgrade that only a variable of the cluster causes is pending', async () => {
    const { plan, scene } = await deployed({
      names: ['web'],
      change: async (files, scene) => {
        await scene.create(configMap('variables', { COLOUR: 'green' }));
        files['cluster/web.yaml'].spec.postBuild = { substituteFrom: [{ kind: 'ConfigMap', name: 'variables' }] };
        files['web/release.yaml'].spec.values.colour = variable('COLOUR');
      },
    });
    await scene.edit(configMap('variables'), (live) => Object.assign(live.data, { COLOUR: 'pink' }));
    const [{ web: alone }, { web: edited }] = [await plan(() => {}), await plan(red)];
    assert.deepEqual([alone.action, alone.pending, edited.pending], ['upgrade', true, undefined]);
  });

  test('plain objects are judged together, and what stalls Flux is a failure', async () => {
    const user = (name, fields) => {
      const object = deployment({ name });
      Object.assign(object.spec.template.spec.containers[0], fields);
      return object;
    };
    const reader = (name, from) => user(name, { envFrom: [{ configMapRef: { name: from } }] });
    const { plan } = await deployed({
      change: (files) =>
        Object.assign(files, {
          'web/keys.yaml': configMap('keys', { old: 'a' }),
          'web/user.yaml': user('user', {
            env: [{ name: 'A', valueFrom: { configMapKeyRef: { name: 'keys', key: 'old' } } }],
          }),
        }),
    });
    const { json, output } = await plan((files, web) => {
      files['web/keys.yaml'] = configMap('keys', { new: 'a' });
      files['web/new.yaml'] = [reader('typo', 'conf'), reader('served', 'config')];
      files['other/new.yaml'] = configMap('config', { a: 'b' });
      files['cluster/other.yaml'].spec.decryption = { provider: 'sops', secretRef: { name: 'absent' } };
      files['cluster/loop.yaml'] = kustomization(
        'loop',
        './loop',
        { dependsOn: [{ name: 'loop' }] },
        { namespace: files['cluster/web.yaml'].metadata.namespace },
      );
      files['loop/kustomization.yaml'] = { resources: [] };
      web.serviceAccountName = 'absent';
      const { namespace } = files['cluster/web.yaml'].metadata;
      const url = 'https://charts.test';
      files['cluster/sources.yaml'] = [
        fluxObject('HelmRepository', 'locked', { url, secretRef: { name: 'absent' } }, { namespace }),
        fluxObject('HelmRepository', 'homeless', { url }, { namespace: 'absent' }),
        {
          ...fluxObject('HelmRepository', 'old', { url }, { namespace }),
          apiVersion: 'source.toolkit.fluxcd.io/v1beta1',
        },
        kustomization(
          'waits',
          './loop',
          { healthChecks: [{ kind: 'Deployment', name: 'absent', namespace }] },
          { namespace },
        ),
      ];
    });
    assert.deepEqual(
      json.attention.map(({ id, object, message }) => `${id} ${object?.name ?? /need (\S+),/.exec(message)[1]}`).sort(),
      [
        ...['homeless', 'locked', 'loop', 'old', 'other', 'waits', 'web'].map((name) => `failure ${name}`),
        'in-use keys',
        'missing-reference ConfigMap/conf',
      ],
      output,
    );
  });

  test('a new plain object that the server will refuse is a failure, unless the merge brings what it lacks', async () => {
    const { plan, scene } = await deployed();
    const [absent, declared, made] = ['absent', 'declared', 'made'].map((name) => `${scene.namespace}-${name}`);
    const custom = (kind) => ({ apiVersion: 'plan.test/v1', kind, metadata: { name: 'a' } });
    const spec = {
      group: 'plan.test',
      names: { kind: 'Defined' },
      versions: [{ name: 'v1', served: true, schema: { openAPIV3Schema: { type: 'object' } } }],
    };
    const adds = (release) => (files) => {
      files['other/crd.yaml'] = {
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: 'defineds.plan.test' },
        spec,
      };
      files['cluster/new.yaml'] = [
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: declared } },
        ...[absent, declared, made].map((namespace) => configMap(namespace.split('-').at(-1), {}, { namespace })),
      ];
      files['web/new.yaml'] = [
        deployment({ name: 'typed', spec: { replicas: 'two' } }),
        { ...deployment({ name: 'old' }), apiVersion: 'apps/v1beta1' },
        custom('Defined'),
        custom('Unknown'),
      ];
      if (release)
        files['other/new.yaml'] = helmRelease('new', { targetNamespace: made, install: { createNamespace: true } });
    };
    const always = ['ConfigMap/absent', 'Deployment/old', 'Deployment/typed'];
    for (const [release, refused] of [
      [false, [...always, 'ConfigMap/made', 'Unknown/a']],
      [true, always],
    ]) {
      const { code, json, output } = await plan(adds(release), '--fail-on', 'failure');
      const found = json.attention.map(({ id, object }) => `${id} ${object.kind}/${object.name}`);
      assert.deepEqual([code, found.sort()], [1, refused.map((name) => `failure ${name}`).sort()], output);
      assert.equal(json.attention.find(({ object }) => object.name === 'typed').remedy, 'correct it in Git');
    }
  });

  test('data is at risk where Flux may act on half of a commit', async () => {
    const renamed = chartFiles('1.1.0');
    renamed['templates/objects.yaml'] = renamed['templates/objects.yaml'].replace('.Values.claim', '.Values.disk');
    const { plan } = await deployed({
      change: (files) => {
        const web = files['web/release.yaml'].spec;
        Object.assign(files, inFolder('chart', chartFiles()));
        Object.assign(web, { chart: { spec: { chart: './chart', sourceRef: IN_GIT } }, values: { claim: true } });
        files['other/variables.yaml'] = configMap('variables', { OLD: 'true' });
        files['cluster/web.yaml'].spec.postBuild = { substituteFrom: [{ kind: 'ConfigMap', name: 'variables' }] };
      },
    });
    const unbumped = { ...renamed, 'Chart.yaml': chartFiles()['Chart.yaml'] };
    const changing = (chart, values) => (files, web) =>
      Object.assign(files, inFolder('chart', chart)) && Object.assign(web, { values });
    function renamesVariable(files, web) {
      files['other/variables.yaml'].data = { NEW: 'true' };
      web.values.claim = variable('NEW:=false');
    }
    const rows = [
      [changing(renamed, { disk: true }), /in a race, Flux may first upgrade with the old chart/],
      [changing(renamed, { disk: true, claim: true }), /in a race, Flux may first upgrade with the old HelmRelease/],
      [changing(chartFiles('1.1.0'), { claim: true, colour: 'red' })],
      [changing(unbumped, { claim: true, colour: 'red' }), /in a race, Flux may first upgrade with the edited chart/],
      [changing(unbumped, { claim: true })],
      [
        changing(
          { ...chartFiles('1.1.0'), 'templates/a.yaml': '# {{ .Values.more.a }}' },
          { claim: true, more: { a: 1 } },
        ),
      ],
      [renamesVariable, /in a race, .*the old ConfigMap\/\S+\/variables/],
    ];
    for (const [edit, race] of rows) {
      const { code, web, output } = await plan(edit, '--fail-on=data-loss');
      assert.equal(code, race ? 1 : 0, output);
      if (race) assert.match(web.upgrade.attention[0].message, race);
    }
  });

  test('a race is a change though it ends where it began, and shows no recorded value of unknown origin', async () => {
    const { plan, scene } = await deployed({
      names: ['web'],
      change: (files) => {
        files['cluster/web.yaml'].spec.postBuild = { substitute: { OTHER: 'a' } };
        files['web/release.yaml'].spec.values.also = configMap('worker');
      },
    });
    const { code, web, output } = await plan((files, spec) => {
      files['cluster/web.yaml'].spec.postBuild.substitute.NAME = 'worker';
      spec.values.also.metadata.name = variable('NAME:=idle');
    });
    assert.deepEqual([code, web.action, risksIn(web.upgrade)], [1, 'upgrade', ['deleted ConfigMap']], output);
    assert.match(web.reason, /in a race/);

    await scene.helm('upgrade', 'web', chart, '--reuse-values', '--set=greeting=hush-hello-there');
    const dropping = await plan(() => {});
    assert.match(dropping.output, /greeting/);
    assert.doesNotMatch(dropping.output, /hush/);
  });

  test('turning on driftDetection undoes drift, and an install that may fail takes along what it adopts', async () => {
    const { plan, scene } = await deployed({ names: ['web'] });
    await scene.edit(configMap('web'), ({ data }) => Object.assign(data, { colour: 'edited' }));
    const detecting = (ignore) => (_files, web) => Object.assign(web, { driftDetection: { mode: 'enabled', ignore } });
    const { code, web, output } = await plan(detecting());
    assert.deepEqual(
      [code, web.upgrade.operation, risksIn(web.upgrade)],
      [1, 'correction', ['overwrite ConfigMap']],
      output,
    );

    await scene.create(claim('new', '1Gi'));
    const adopting = await plan((files, spec) => {
      detecting([{ paths: ['/data/colour'] }])(files, spec);
      files['web/new.yaml'] = helmRelease('new', { values: { claim: true }, install: { remediation: { retries: 3 } } });
    });
    assert.equal(adopting.web.result, 'same', adopting.output);
    assert.match(adopting.new.upgrade.attention[0].message, /install\.remediation uninstalls/);
    const rolledBack = await plan((_files, spec) => {
      spec.values.also = claim('new', '1Gi');
      spec.upgrade.remediation = { retries: 1 };
    });
    const [{ id, message }] = rolledBack.web.upgrade.attention;
    assert.match(`${id}: ${message}`, /^data-loss: if the upgrade fails, upgrade\.remediation rolls it back/);
  });

  test('what Flux took from Secrets is masked by the other commands', async () => {
    const { scene } = await deployed({
      names: ['web'],
      change: async (files, scene) => {
        await scene.create(secret('variables', { WHERE: 'hush-far-away' }));
        await scene.create(secret('given', { 'values.yaml': 'greeting: hush-hello-there\nbig: 83920174' }));
        files['cluster/web.yaml'].spec.postBuild = { substituteFrom: [{ kind: 'Secret', name: 'variables' }] };
        files['web/plain.yaml'] = configMap('plain', { place: 'hush-far-away', earlier: 'at hush-before-rotation' });
        Object.assign(files['web/release.yaml'].spec, {
          valuesFrom: [{ kind: 'Secret', name: 'given' }],
          values: { place: 'in hush-far-away', greeting: 'hush-hello-there', big: 83920174, colour: 'blue' },
        });
      },
    });
    await scene.edit(configMap('web'), (live) => Object.assign(live, { data: {} }));
    const conditions = [{ type: 'Ready', status: 'False', message: 'cannot parse hush-hello-there' }];
    await scene.edit(helmRelease(), (live) => Object.assign(live, { status: { conditions } }));
    const plain = fileWith(
      manifestOf([configMap('plain', { place: variable('WHERE'), earlier: `at ${variable('WHERE')}` })]),
    );
    const commands = [
      [['diff', 'web'], /blue/],
      [['diff', 'web', chart], /blue/],
      [['revert', 'web', '--dry-run'], /blue/],
      [['health', '-n', scene.namespace], /cannot parse/],
      [['diff', '--live', '--manifests', plain], /data\.place/],
    ];
    for (const [args, shown] of commands) {
      const { output } = await scene.run(args, withKustomize());
      assert.match(output, shown);
      assert.doesNotMatch(output, /hush|3920174|--trust-manager/);
    }
  });

  test('a change that reaches a release by a way which cannot be followed is never "unchanged"', async () => {
    const sealed = {
      apiVersion: 'bitnami.com/v1',
      kind: 'SealedSecret',
      metadata: { name: 'given' },
      spec: { encryptedData: { a: 'x', b: 'y' } },
    };
    const set = {
      apiVersion: 'fluxcd.controlplane.io/v1',
      kind: 'ResourceSet',
      metadata: { name: 'set' },
      spec: { resources: [helmRelease('made')] },
    };
    const { plan, checkout } = await deployed({
      names: ['web', 'other', 'far'],
      change: async (files, scene) => {
        for (const { kind, apiVersion } of [sealed, set]) await scene.create(standInCrd(kind, apiVersion));
        await scene.create(secret('given', { 'values.yaml': '{}' }));
        Object.assign(files, {
          'web/sealed.yaml': sealed,
          'web/set.yaml': set,
          'far/release.yaml': configMap('far-away'),
        });
        files['web/release.yaml'].spec.valuesFrom = [{ kind: 'Secret', name: 'given' }];
        files['cluster/far.yaml'].spec.kubeConfig = { secretRef: { name: 'far' } };
      },
    });
    const harmless = await plan((_files, web) => Object.assign(web, { timeout: '1m' }));
    assert.equal(harmless.code, 0, harmless.output);
    const fromSource = (spec) => (files, web) => {
      files['web/source.yaml'] = fluxObject('HelmRepository', 'second', spec);
      Object.assign(web.chart.spec, { version: '1.1.0', sourceRef: { kind: 'HelmRepository', name: 'second' } });
    };
    const changes = [
      [() => {}, /--source chekout names no source/, `--source=chekout=${chart}`],
      [(files) => Object.assign(files['web/sealed.yaml'].spec.encryptedData, { a: 'z' }), /changes SealedSecret/],
      [(files) => delete files['web/sealed.yaml'].spec.encryptedData.b, /changes SealedSecret/],
      [(files) => files['web/set.yaml'].spec.resources.pop(), /reaches ResourceSet/],
      [(files) => delete files['web/set.yaml'], /reaches ResourceSet/],
      [fromSource({ url: `oci://${servers.host}` }), /both "type: oci" and a URL/],
      [fromSource({ url: `http://${servers.host}`, suspend: true }), /second is suspended, so Flux may deploy another/],
      [(_files, web) => Object.assign(web, { later: true }), /changes spec\.later of HelmRelease/],
      [(files) => Object.assign(files['far/release.yaml'], { data: { a: 'new' } }), /kubeConfig leads to another/],
      [(_files, web) => Object.assign(web.values, { also: helmRelease('child') }), /changes HelmRelease\/\S+\/child/],
      [
        (_files, web) => Object.assign(web.chart.spec, { version: '1.1.0' }),
        /1\.1\.0 of app is asked for/,
        `--chart=app=${chart}`,
      ],
    ];
    for (const [edit, cause, ...flags] of changes) {
      const { code, output } = await plan(edit, ...flags);
      assert.equal(code, 2, output);
      assert.match(output, cause);
    }
    checkout.write({ 'helmfile.yaml': 'releases: []' });
    assert.match(
      await exitsWith(2, (await newScene({ plane })).run(['plan', checkout.root])),
      /helmfile too; pass --flux/,
    );
  });

  test('a secret variable stays masked in another form, and where the merge gives it up', async () => {
    const { run } = await deployed({
      change: async (files, scene) => {
        await scene.create(secret('variables', { WHERE: 'hush-far-away' }));
        files['cluster/web.yaml'].spec.postBuild = { substituteFrom: [{ kind: 'Secret', name: 'variables' }] };
        files['web/release.yaml'].spec.values.place = 'in hush-far-away';
      },
    });
    const edits = [
      (_files, web) => Object.assign(web.values, { place: variable('WHERE^^') }),
      (files, web) => delete files['cluster/web.yaml'].spec.postBuild && delete web.values.place,
    ];
    for (const edit of edits) {
      const text = await exitsWith(1, run(edit));
      assert.match(text, /data\.place/);
      assert.doesNotMatch(text, /hush/i);
    }
  });

  test('a new release may rely on what the same merge declares, and a chart may be given as a folder', async () => {
    const { plan, scene } = await deployed();
    const namespace = `${scene.namespace}-new`;
    await scene.helm('install', 'again', chart);
    await scene.helm('uninstall', 'again', '--keep-history');
    const pod = {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'p' },
      spec: { containers: [{ name: 'c', image: 'i', envFrom: [{ secretRef: { name: 'login' } }] }] },
    };
    const planned = await plan((files) => {
      const source = fluxObject(
        'OCIRepository',
        'far',
        { url: 'oci://127.0.0.1:1/app', ref: { tag: '1.0.0' } },
        { namespace },
      );
      const release = helmRelease(
        'new',
        { chart: undefined, chartRef: { kind: 'OCIRepository', name: 'far' }, values: { also: pod } },
        { namespace },
      );
      files['web/again.yaml'] = helmRelease('again');
      files['cluster/new.yaml'] = [
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
        secret('login', undefined, { namespace }),
        source,
        release,
        helmRelease(
          'homeless',
          {
            chart: undefined,
            chartRef: { kind: 'OCIRepository', name: 'far', namespace },
            install: { createNamespace: true },
          },
          { namespace: 'absent' },
        ),
      ];
    }, `--chart=app=${chart}`);
    assert.equal(planned.again.upgrade.attention[0].remedy, 'set install.replace');
    assert.equal(planned.homeless.upgrade.attention[0].message, 'the namespace absent does not exist');
    assert.deepEqual(
      [planned.code, planned.new.action, planned.new.upgrade.attention.map(({ id }) => id)],
      [1, 'install', ['image']],
      planned.output,
    );
  });

  test('the example workflow posts the report, and the keys for k9s run', async () => {
    const { scene, checkout, write } = await deployed();
    const example = (path) => parse(readFileSync(join(ROOT, 'examples', path), 'utf8'));
    // These stand in for GitHub's program and for the pager.
    const folder = folderWith({ gh: '#!/bin/sh\ncat "$5"\n', less: '#!/bin/sh\ncat\n' });
    const env = {
      PATH: [folder, pathWithOnly({ tillerless: executable }), withKustomize().env.PATH].join(delimiter),
      ...{ RUNNER_TEMP: folder, GITHUB_WORKSPACE: checkout.root, GITHUB_STEP_SUMMARY: join(folder, 'summary') },
      KUBECONFIG_TEXT: readFileSync(scene.env.KUBECONFIG, 'utf8'),
    };
    write(red);
    const { run } = example('ci/plan.yml').jobs.plan.steps.at(-1);
    assert.match(await exitsWith(0, scene.exec('bash', ['-e', '-c', run], { env })), /^## 2 releases: 1 to upgrade/);

    const names = { $NAME: 'web', $NAMESPACE: scene.namespace, $CONTEXT: 'lab' };
    for (const { command, args } of Object.values(example('k9s/plugins.yaml').plugins)) {
      const { stdout } = await scene.exec(
        command,
        args.map((arg) => names[arg] ?? arg),
        { env, cwd: checkout.root },
      );
      assert.match(stdout, /No drift|othing to revert|1 to upgrade/);
    }
  });

  test('the other commands read a live HelmRelease', async () => {
    const postRenderers = [
      {
        kustomize: {
          patches: [
            { target: { kind: 'ConfigMap' }, patch: '[{"op": "add", "path": "/data/patched", "value": "yes"}]' },
          ],
        },
      },
    ];
    const driftDetection = { mode: 'enabled', ignore: [{ paths: ['/data/size'], target: { kind: 'ConfigMap' } }] };
    const { scene } = await deployed({
      change: (files) => Object.assign(files['web/release.yaml'].spec, { postRenderers, driftDetection }),
    });
    await scene.edit(configMap('web'), ({ data }) => Object.assign(data, { size: 'tuned' }));
    await exitsWith(0, scene.run(['diff', 'web']));
    await scene.edit(configMap('web'), ({ data }) => Object.assign(data, { colour: 'edited' }));

    const preview = await exitsWith(0, scene.run(['diff', 'web', chart, '--fail-on', 'failure'], withKustomize()));
    assert.match(preview, /as Flux will do it[\s\S]*\+ data\.patched[\s\S]*the upgrade reverts it/);

    await scene.delete(configMap('other'));
    for (const name of ['web', 'other']) await exitsWith(0, scene.run(['revert', name, '--yes']));
    assert.deepEqual((await scene.get(configMap('web'))).data, { colour: 'blue', size: 'tuned' });
    const { managedFields } = (await scene.get(configMap('other'))).metadata;
    assert.deepEqual(
      managedFields.map(({ manager, operation }) => `${manager} ${operation}`),
      ['helm-controller Apply'],
    );

    await exitsWith(0, scene.run(['health', '-n', scene.namespace]));
    const conditions = [{ type: 'Ready', status: 'False', reason: 'InstallFailed', message: 'no such chart' }];
    await scene.create({ ...helmRelease('broken'), status: { conditions } });
    assert.match(
      await exitsWith(1, scene.run(['health', '-n', scene.namespace])),
      /helmrelease-failed +HelmRelease\/broken[\s\S]*no such chart/,
    );
  });
});
