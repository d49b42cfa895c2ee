// From drift to the values that produce it, with real Helm.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { parseYaml } from '../../src/manifest/yaml/documents.ts';
import { startProxy } from '../support/api-proxy.ts';
import { chartWith, fileWith, folderWith, newScene } from '../support/lab.ts';
import { base64 } from '../support/objects.ts';

const SHOP = join(import.meta.dirname, '../fixtures/charts/shop');
const named = (apiVersion, kind, name) => ({ apiVersion, kind, metadata: { name } });
const [WEB, CACHE] = ['web', 'cache'].map((name) => named('apps/v1', 'Deployment', name));
const [CONFIG, SECRET, SERVICE] = ['ConfigMap', 'Secret', 'Service'].map((kind) => named('v1', kind, 'web'));
const podOf = (live) => live.spec.template.spec;
const editPod = (scene, change, object = WEB) =>
  scene.edit(object, (live) => change(podOf(live), podOf(live).containers[0], live));
const editText = (scene, key, from, to) =>
  scene.edit(CONFIG, ({ data }) => Object.assign(data, { [key]: data[key].replace(from, to) }));

async function shop(values = {}, helm = 3) {
  const scene = await newScene({ helm });
  const file = fileWith(Object.keys(values).length > 0 ? JSON.stringify(values) : '');
  await scene.helm('install', 'shop', SHOP, '-f', file, '--disable-openapi-validation');
  const accept = (...args) => scene.runJson(['accept', 'shop', '--into-values', file, ...args]);
  return { scene, file, accept, written: () => structuredClone(parseYaml(readFileSync(file, 'utf8'), file)) };
}

const HOTFIXES = [
  {
    name: 'scalars, parts of a text, and what is passed through',
    edit: (scene) =>
      editPod(scene, (pod, app, live) => {
        live.spec.replicas = 3;
        app.image = 'example.test/shop/patched:1.10';
        app.resources.limits = { memory: '1Gi' };
        app.env.unshift({ name: 'DEBUG', value: '1' });
        pod.tolerations = [{ key: 'spot', operator: 'Exists' }];
      }),
    values: {
      replicas: 3,
      image: { repository: 'shop/patched', tag: '1.10' },
      resources: { limits: { memory: '1Gi' } },
      extraEnv: [{ name: 'DEBUG', value: '1' }],
      tolerations: [{ key: 'spot', operator: 'Exists' }],
    },
  },
  {
    name: 'a switch with a value under it, a further flag, and a list whose items the chart reshapes',
    edit: (scene) =>
      editPod(scene, (pod, app) => {
        app.livenessProbe = { tcpSocket: { port: 9000 } };
        app.args.push('--fast');
        pod.hostAliases = [{ ip: '192.0.2.1', hostnames: ['db'] }];
      }),
    values: {
      probe: { enabled: true, port: 9000 },
      extraArgs: ['--fast'],
      hosts: [{ address: '192.0.2.1', name: 'db' }],
    },
  },
  {
    name: 'keys inside configuration files',
    async edit(scene) {
      await editText(scene, 'app.yaml', 'timeout: 30', 'timeout: 60\ncache: true');
      await editText(scene, 'app.ini', 'workers = 2', 'queue = long\nworkers = 4');
      await editText(scene, 'motd', 'Welcome', 'Closed\nuntil noon');
    },
    values: {
      config: { server: { timeout: 60 }, cache: true },
      tuning: { queue: 'long', workers: 4 },
      motd: 'Closed\nuntil noon\n',
    },
  },
  {
    name: 'removals of a default, a key, an item and an object',
    installed: {
      nodeSelector: { disk: 'ssd', zone: 'a' },
      extraEnv: [
        { name: 'A', value: 'a' },
        { name: 'B', value: 'b' },
      ],
    },
    async edit(scene) {
      await scene.delete(SERVICE);
      await editPod(scene, (pod, app) => {
        delete pod.nodeSelector.disk;
        app.resources = {};
        app.env.splice(1, 1);
      });
    },
    values: {
      nodeSelector: { zone: 'a' },
      extraEnv: [{ name: 'B', value: 'b' }],
      resources: { requests: { cpu: null } },
      service: { enabled: false },
    },
  },
  {
    name: 'a list that lost one item and had another changed',
    installed: { extraEnv: ['A', 'B', 'C'].map((name) => ({ name, value: 'old' })) },
    edit: (scene) => editPod(scene, (_, app) => app.env.splice(1, 3, app.env[2], { name: 'C', value: 'new' })),
    values: {
      extraEnv: [
        { name: 'B', value: 'old' },
        { name: 'C', value: 'new' },
      ],
    },
  },
  {
    name: 'the narrow value for one workload, and the value of a subchart',
    installed: { cache: { enabled: true } },
    async edit(scene) {
      await editPod(scene, (pod) => Object.assign(pod, { nodeSelector: { disk: 'ssd' } }));
      await editPod(scene, (_, cache) => cache.command.splice(2, 1, 'cache -m 128 -v'), CACHE);
    },
    values: { cache: { enabled: true, memory: 128 }, nodeSelector: { disk: 'ssd' } },
  },
  {
    name: 'one wide value for an edit that was made everywhere',
    installed: { cache: { enabled: true } },
    async edit(scene) {
      for (const object of [WEB, CACHE])
        await editPod(scene, (pod) => Object.assign(pod, { nodeSelector: { disk: 'ssd' } }), object);
    },
    values: { cache: { enabled: true }, global: { nodeSelector: { disk: 'ssd' } } },
  },
];

for (const [index, { name, installed, edit, values }] of HOTFIXES.entries()) {
  test(`accept --into-values finds ${name}`, async () => {
    const { scene, accept, written } = await shop(installed, 3 + (index % 2));
    await edit(scene);
    const { code, output } = await accept(...(installed?.cache ? ['--chart', SHOP] : []));
    assert.equal(code, 0, output);
    assert.deepEqual(written(), values);
  });
}

test('after an install with the file, the check is clean and the next upgrade meets no conflict', async () => {
  const { scene, file, accept } = await shop({}, 4);
  await HOTFIXES[0].edit(scene);
  for (const run of [
    accept,
    () => scene.run(['install', 'shop', SHOP, '-f', file, '--no-wait']),
    () => scene.run(['diff', 'shop', '--strict']),
  ]) {
    const { code, output } = await run();
    assert.equal(code, 0, output);
  }
  const further = 'image.tag=2,replicas=4,resources.limits.memory=2Gi,extraEnv[0].value=b,tolerations[0].key=gpu';
  await scene.helm('upgrade', 'shop', SHOP, '-f', file, '--set', further);
  assert.equal(podOf(await scene.get(WEB)).containers[0].image, 'example.test/shop/patched:2');
});

test('a removal holds over another file, and what the file would deploy besides is listed', async () => {
  const { scene, file, written } = await shop({ nodeSelector: { pool: 'prod' }, motd: 'Hello' }, 4);
  writeFileSync(file, 'nodeSelector: {pool: prod}\nreplicas: 2\n');
  await editPod(scene, (pod) => delete pod.nodeSelector);
  const { json } = await scene.runJson(['accept', 'shop', '--into-values', file, '--dry-run']);
  const { keys, changes } = json.notDeployed;
  assert.deepEqual([keys, changes.flatMap(({ differences }) => differences.map(({ to }) => to))], [['replicas'], [2]]);
  const { stdout } = await scene.run(['accept', 'shop', '--into-values', file]);
  assert.match(stdout, /not deployed yet \(replicas\).*spec\.replicas.*lacks \(motd\); pass them too\n/s);
  assert.deepEqual(written(), { nodeSelector: null, replicas: 2 });
  await scene.helm('upgrade', 'shop', SHOP, '-f', fileWith('nodeSelector: {pool: base}'), '-f', file);
  assert.equal(podOf(await scene.get(WEB)).nodeSelector, undefined);
});

test('a value is not written that costs a live field, keeps nothing, or copies other values', async () => {
  const scene = await newScene();
  const chart = chartWith(
    `apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  {{- if .Values.both }}
  first: a
  second: b
  {{- end }}
  {{- range $key, $value := .Values.more }}
  {{ $key }}: {{ $value }}
  {{- end }}
  flags: {{ join " " .Values.flags }}`,
    { 'values.yaml': 'both: true\nmore: {}' },
  );
  await scene.helm('install', 'app', chart, '--set', 'flags={tangerine,info},more.old=x');
  await scene.edit(CONFIG, ({ data }) =>
    Object.assign(data, {
      first: undefined,
      old: undefined,
      on: 'x',
      size: 'large',
      flags: data.flags.replace('info', 'debug'),
    }),
  );
  const file = fileWith('');
  const { code, stdout } = await scene.run(['accept', 'app', '--into-values', file]);
  assert.deepEqual([code, readFileSync(file, 'utf8')], [1, 'more:\n  size: large\n'], stdout);
  const other = await scene.run(['accept', 'app', '--into-values', fileWith('flags: [plum, warn]')]);
  assert.match(other.stdout, /also changes:\n.*\n.*data\.flags/);
  assert.doesNotMatch(other.stdout, /tangerine/);
  assert.match(stdout, /both=\S+ would set ConfigMap\/web data\.first, but is not written: .* data\.second/);
  assert.match(stdout, /flags is not written: it holds what another file or --set gives the release/);
  assert.match(stdout, /more\.old has to go, and this file does not set it; take it out of the values that do/);
  assert.doesNotMatch(stdout, /tangerine/);
});

test('what the file holds and is not deployed yet is merged with an edit, or left alone', async () => {
  const { scene, file, accept, written } = await shop({ motd: 'one\ntwo\n', extraArgs: ['--a=1', '--b=2'] });
  const undeployed = {
    motd: 'one\ntwo\nthree\n',
    extraArgs: ['--a=1', '--b=3'],
    config: { cache: true },
    image: { repository: 'shop/next' },
  };
  writeFileSync(file, JSON.stringify(undeployed));
  await editText(scene, 'motd', 'two', 'second');
  await editText(scene, 'app.yaml', 'timeout: 30', 'timeout: 60');
  await editPod(scene, (_, app) => app.args.splice(-1, 1, '--b=9'));
  const { code, json, output } = await accept();
  const merged = { motd: 'one\nsecond\nthree\n', config: { cache: true, server: { timeout: 60 } } };
  assert.deepEqual(written(), { ...undeployed, ...merged }, output);
  assert.deepEqual(
    [code, json.notKept.map(({ reason, keys }) => [reason, keys])],
    [1, [['not-deployed', ['extraArgs']]]],
  );
});

test('two runs on one file keep both edits of one list', async () => {
  const { scene, accept, written } = await shop();
  await editPod(scene, (_, app) => app.env.push({ name: 'A', value: 'a' }, { name: 'B', value: 'b' }));
  const only = (name) => accept('--only', `spec.template.spec.containers[name=app].env[name=${name}]`);
  await Promise.all(['A', 'B'].map(only));
  assert.deepEqual(
    written()
      .extraEnv.map(({ name }) => name)
      .sort(),
    ['A', 'B'],
  );
});

test('flags that would be passed over and files that it cannot edit are refused', async () => {
  const { scene, file } = await shop();
  await scene.edit(WEB, (live) => Object.assign(live.spec, { replicas: 2 }));
  const into = (path, ...args) => ['shop', '--into-values', path, ...args];
  for (const [args, message] of [
    [into(file, '--ignore-file', file), /cannot be used with option '--ignore-file/],
    [into(file, '--reason', 'sale'), /cannot be used with option '--reason/],
    [into(file, '--for', '1d'), /cannot be used with option '--for/],
    [into(file, '-A'), /cannot be used with option '-A/],
    [into(file, '--version', '1.0.0'), /--version needs --chart/],
    [['shop', '--ignore-file', file, '--chart', SHOP], /--chart needs --into-values/],
    [into(file, '--only', 'Deployment/wbe'), /matches no object/],
    [into(fileWith('replicas: ENC[x]\nsops: {mac: x}')), /is encrypted by SOPS/],
    [into(fileWith('apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease')), /is a Kubernetes object/],
    [into(join(folderWith(), 'absent/values.yaml')), /cannot write beside .*no such file or folder/],
  ]) {
    const { code, stderr } = await scene.run(['accept', ...args]);
    assert.equal(code, 2, stderr);
    assert.match(stderr, message);
  }
  assert.equal(readFileSync(file, 'utf8'), '');
});

test('a post-renderer that drops comments does not hide which template made an object', async () => {
  const scene = await newScene();
  const flags = ['--post-renderer', fileWith("#!/bin/sh\nsed '/^#/d'", 'strip')];
  await scene.helm('install', 'shop', SHOP, ...flags);
  await scene.edit(WEB, (live) => Object.assign(live.spec, { replicas: 2 }));
  const { json } = await scene.runJson(['accept', 'shop', '--into-values', fileWith(''), '--chart', SHOP, ...flags]);
  assert.deepEqual(
    json.values.map(({ key }) => key),
    ['replicas'],
  );
});

test('it keeps the file as it is, only reads, and names what else changes and what it cannot keep', async () => {
  const { scene } = await shop({ motd: 'Hello' });
  await editPod(scene, (_, app, live) => {
    Object.assign(live.spec, { progressDeadlineSeconds: 7, replicas: 9 });
    Object.assign(app, { image: 'example.test/shop/web:hotfix', args: ['--log-level=debug'] });
  });
  const before = '\ufeff# production\r\nimage:\r\n  tag: "2.0" # next\r\n';
  const file = fileWith(Buffer.from(before, 'utf16le'));
  const proxy = await startProxy(scene);
  const { code, stdout } = await scene.run(['accept', 'shop', '--into-values', file], { env: proxy.env });
  await proxy.stop();
  assert.equal(code, 1, stdout);
  assert.deepEqual(
    proxy.calls.filter(({ method }) => method !== 'GET'),
    [],
  );
  assert.equal(readFileSync(file, 'utf8'), '# production\r\nimage:\r\n  tag: "hotfix" # next\r\nlogLevel: debug\r\n');
  assert.match(
    stdout,
    /^image\.tag: hotfix \(in place of "2\.0"\) +Deployment\/web {2}containers\[name=app\]\.image$/m,
  );
  assert.match(stdout, /No value sets Deployment\/web spec\.progressDeadlineSeconds; revert it/);
  assert.match(stdout, /replicas would set Deployment\/web spec\.replicas, but the chart refuses that: .*schema/);
  assert.match(stdout, /also change:\n.*Deployment\/web\n.*log-level.*info.*debug/s);
  assert.match(stdout, /also has values that .* lacks \(motd\)/);
});

test('it names what a failed revision left, what a later file may override, and what a changed chart removes', async () => {
  const scene = await newScene();
  const web = `apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data: {a: "{{ .Values.a }}", b: "{{ .Values.b }}"}`;
  const chart = chartWith(
    `${web}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: {{ .Values.port }}}]}`,
  );
  await scene.helm('install', 'app', chart, '--set', 'a=prod,b=old,port=80');
  await assert.rejects(scene.helm('upgrade', 'app', chart, '--set', 'a=prod,b=failed,port=-1'));
  await editText(scene, 'a', 'prod', 'fix');
  const file = fileWith('a: base\n');
  const { code, stdout } = await scene.run(['accept', 'app', '--into-values', file, '--chart', chartWith(web)]);
  assert.deepEqual([code, readFileSync(file, 'utf8')], [0, 'a: fix\n'], stdout);
  assert.match(stdout, /Left out what revision 2 wrote.*ConfigMap\/web data\.b;/);
  assert.match(stdout, /differ in a\. Either the file is not deployed yet, or a later file or --set overrides it/);
  assert.match(stdout, /chart differs from the deployed one.*\n +Service\/web +is removed/);
  await scene.run(['accept', 'app', '--into-values', file, '--only', 'data.b']);
  assert.equal(readFileSync(file, 'utf8'), 'a: fix\nb: failed\n');
});

test('--only, --by and --dry-run choose as ever, and a second run has nothing to add', async () => {
  const { scene, accept } = await shop();
  await scene.kubectl('set', 'image', 'deployment/web', 'app=example.test/shop/web:2');
  await scene.edit(WEB, (live) => Object.assign(live.spec, { replicas: 2 }));
  const absent = join(folderWith(), 'new.yaml');
  const planned = await scene.runJson(['accept', 'shop', '--into-values', absent, '--by', 'kubectl-set', '--dry-run']);
  assert.deepEqual(
    [planned.code, planned.json.result, planned.json.values.map(({ key }) => key)],
    [0, 'planned', ['image.tag']],
  );
  assert.equal(existsSync(absent), false);
  const keys = async () => (await accept('--only', 'spec.replicas')).json.values.map(({ key }) => key);
  assert.deepEqual([await keys(), await keys()], [['replicas'], []]);
});

test('a checksum is never pinned, and a comment in a file is not passed off as kept', async () => {
  const { scene, accept } = await shop();
  await editText(scene, 'app.yaml', 'server:', '# tuned\nserver:');
  await scene.edit(WEB, ({ spec }) =>
    Object.assign(spec.template.metadata.annotations, { 'checksum/config': 'a'.repeat(64) }),
  );
  const { code, json } = await accept();
  assert.deepEqual(
    [code, json.values, json.notKept.map(({ object }) => object.kind)],
    [1, [], ['ConfigMap', 'Deployment']],
  );
});

test('a secret is named, and neither written nor shown', async () => {
  const { scene, file, written } = await shop();
  await scene.edit(SECRET, ({ data }) => Object.assign(data, { login: base64('otter') }));
  await scene.kubectl('create', 'secret', 'generic', 'foreign', '--from-literal=db=plainwordsonly');
  await editPod(scene, (_, app, live) => {
    app.env.push({ name: 'DB_PASSWORD', value: 'Correct-Horse-7' });
    app.args.push('--db=plainwordsonly');
    live.spec.replicas = 2;
  });
  await editText(scene, 'app.ini', 'workers = 2', 'db = letmein\nworkers = 2');
  const { code, output } = await scene.run(['accept', 'shop', '--into-values', file, '--show-secrets', '--debug']);
  assert.equal(code, 1, output);
  assert.deepEqual(written(), { replicas: 2 });
  assert.doesNotMatch(output, new RegExp(`otter|${base64('otter')}|Horse|plainwords|letmein`));
  assert.match(output, /password may hold a secret, and is not written; pass it with --set-file password=FILE/);
  assert.match(output, /extraEnv may hold a secret/);
});

test("a secret's address in the file is no obstacle, and a stale value is named without any drift", async () => {
  const scene = await newScene();
  const web = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {db: {{ toYaml .Values.db | quote }} }';
  await scene.helm('install', 'app', chartWith(web), '--set', 'db.host=one,db.password=Kq81aazzPw77');
  const file = fileWith('db: {host: one, password: "ref+vault://a/b"}');
  await editText(scene, 'db', 'one', 'two');
  const kept = await scene.run(['accept', 'app', '--into-values', file]);
  assert.deepEqual([kept.code, kept.output.includes('Kq81')], [0, false], kept.output);
  assert.match(readFileSync(file, 'utf8'), /host: two, password: "ref/);
  await editText(scene, 'db', 'two', 'one');
  const { stdout } = await scene.run(['accept', 'app', '--into-values', file]);
  assert.match(stdout, /db\.host.*\nNo drift to keep/);
});

test('diff --set previews the chart in the record, on top of the values of the release', async () => {
  const { scene } = await shop({ replicas: 2 }, 4);
  const { code, json } = await scene.runJson(['diff', 'shop', '--set', 'image.tag=2']);
  const [{ values, upgrade }] = json.releases;
  const changed = upgrade.objects.flatMap(({ differences }) => differences.map(({ to }) => to));
  assert.deepEqual([code, values.map(({ path }) => path), changed], [1, ['image.tag'], ['example.test/shop/web:2']]);

  const { stdout } = await scene.run(['diff', 'shop', '-f', fileWith('motd: Hi')]);
  assert.match(
    stdout,
    /go on top of the release's own, as under --reset-then-reuse-values; they lack replicas, which an install with them alone/,
  );

  for (const key of ['cache.enabled', 'vendored.enabled']) {
    const { code, stderr } = await scene.run(['diff', 'shop', '--set', `${key}=true`]);
    assert.equal(code, 2);
    assert.ok(stderr.includes(`${key} may act on a subchart, and a record holds none; name the chart`), stderr);
  }
});

test('the chart in the record has its own defaults after --reuse-values, and doubts a global', async () => {
  const scene = await newScene();
  const web = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {a: "{{ .Values.global.a }}"}';
  const chart = chartWith(web, { 'values.yaml': 'global: {a: own}' });
  await scene.helm('install', 'app', chart, '--set', 'global.a=given');
  await scene.helm('upgrade', 'app', chart, '--reuse-values');
  const gate = await scene.run(['diff', 'app', '-f', fileWith('{}'), '--fail-on', 'data-loss']);
  assert.deepEqual([gate.code, /files lack \(global\).*--reset-values/.test(gate.stderr)], [2, true], gate.output);
  const args = ['diff', 'app', '--reset-values', '-f', fileWith('{}')];
  const { code, output } = await scene.run(args);
  assert.equal(code, 1, output);
  assert.match(output, /- given\s+\+ own/);
  assert.match(output, /covers the chart's own templates.* if one reads global, name the chart/);
  assert.equal((await scene.run([...args, '--fail-on', 'deleted'])).code, 2);
});

test("a switch that the chart shares with a subchart is not judged by the record's chart", async () => {
  const scene = await newScene();
  const web = 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {a: "{{ .Values.audit.enabled }}"}';
  const chart = chartWith(web, {
    'Chart.yaml': 'apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies: [{name: log, condition: audit.enabled}]',
    'values.yaml': 'audit: {enabled: false}',
    'charts/log/Chart.yaml': 'apiVersion: v2\nname: log\nversion: 1.0.0',
  });
  await scene.helm('install', 'app', chart);
  await editText(scene, 'a', 'false', 'true');
  for (const args of [
    ['diff', 'app', '--set', 'audit.enabled=true'],
    ['accept', 'app', '--into-values', fileWith('')],
  ]) {
    const { code, output } = await scene.run(args);
    assert.deepEqual([code, output.includes('audit.enabled may act on a subchart')], [2, true], output);
  }
});

test('a switch that may be a condition is left alone under a lock, and written for a port without one', async () => {
  const ports = '[{name: web, port: 80}{{ if .Values.metrics.enabled }}, {name: metrics, port: 81}{{ end }}]';
  const web = `apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: ${ports} }`;
  async function edited(files) {
    const scene = await newScene();
    await scene.helm('install', 'app', chartWith(web, { 'values.yaml': 'metrics: {enabled: false}', ...files }));
    await scene.edit(SERVICE, ({ spec }) => spec.ports.push({ name: 'metrics', port: 81 }));
    const file = fileWith('');
    const { code, stdout } = await scene.run(['accept', 'app', '--into-values', file]);
    return { scene, code, stdout, text: readFileSync(file, 'utf8') };
  }
  const locked = await edited({ 'Chart.lock': 'dependencies: [{name: exporter, version: 1.0.0}]' });
  assert.equal(locked.text, '');
  assert.match(locked.stdout, /metrics\.enabled may set .* name the chart with --chart/);
  const plain = await edited();
  assert.deepEqual([plain.code, plain.text], [0, 'metrics:\n  enabled: true\n']);
  assert.match(plain.stdout, /if one reads metrics\.enabled, name the chart/);
  for (const [{ scene }, ...args] of [
    [locked, '--set-string', 'metrics.enabled=true'],
    [plain, '--set', 'metrics.enabled=true', '--fail-on', 'exposure'],
  ]) {
    const { code, stderr } = await scene.run(['diff', 'app', ...args]);
    assert.deepEqual([code, stderr.includes('name the chart')], [2, true], stderr);
  }
});

test('the chart in the record is refused where it does not render the manifest again', async () => {
  const { scene, file } = await shop({ cache: { enabled: true } });
  await scene.edit(WEB, (live) => Object.assign(live.spec, { replicas: 2 }));
  for (const args of [
    ['diff', 'shop', '--set', 'replicas=2'],
    ['accept', 'shop', '--into-values', file],
  ]) {
    const { code, stderr } = await scene.run(args);
    assert.equal(code, 2);
    assert.match(
      stderr,
      /holds no subcharts \(cache\), and without them it does not render Deployment\/cache as recorded; name the chart/,
    );
  }
});

test('it reaches through tpl and stringData, and a value that is a template stays one', async () => {
  const scene = await newScene({ helm: 4 });
  const objects = `apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  file: {{ tpl (.Files.Get "app.conf") . | quote }}
  text: {{ tpl .Values.text . | quote }}
  logging: {{ tpl .Values.logging . | quote }}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData: {login: "user:{{ .Values.login }}"}`;
  const files = {
    'app.conf': 'port {{ .Values.port }};\nhost a;\n',
    'values.yaml':
      'port: 80\nlogin: a\nlevel: info\nlogging: "to file\\nlevel {{ .Values.level }}\\n"\ntext: "name {{ .Release.Name }}\\nsize 1\\n"',
  };
  await scene.helm('install', 'app', chartWith(objects, files));
  await scene.edit(CONFIG, ({ data }) =>
    Object.assign(data, { file: 'port 81;\nhost a;\n', text: 'name app\nsize 2\n', logging: 'to file\nlevel debug\n' }),
  );
  await scene.edit(SECRET, ({ data }) => Object.assign(data, { login: base64('user:b') }));
  const { json } = await scene.runJson(['accept', 'app', '--into-values', fileWith('')]);
  assert.deepEqual(Object.fromEntries(json.values.map(({ key, value, action }) => [key, value ?? action])), {
    port: 81,
    level: 'debug',
    text: 'name {{ .Release.Name }}\nsize 2\n',
    login: 'secret',
  });
});

test('edits of one file come from their own values, and nothing is written that shadows another value', async () => {
  const scene = await newScene({ helm: 4 });
  const objects = `apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  main: | {{- tpl .Values.service . | nindent 4 }}{{ .Values.inputs | nindent 4 }}
  fixed: {{ .Values.override | default (printf "host %s\\nretries 1\\n" .Values.host) | quote }}
  ini: | {{- range $name, $keys := .Values.ini }}
    [{{ $name }}]{{ range $key, $value := $keys }}
    {{ $key }} = {{ $value }}{{ end }}{{ end }}
  {{- range $name, $text := .Values.files }}
  {{ $name }}: {{ quote $text }}{{ end }}`;
  const service = 'flush {{ .Values.flush }}\nlevel {{ .Values.level }}\n';
  const ini = { log: { mode: 'console' } };
  const defaults = { service, flush: 1, level: 'info', inputs: 'tail\nlimit 5\n', override: '', files: {}, ini };
  const chart = chartWith(objects, { 'values.yaml': JSON.stringify(defaults) });
  await scene.helm('install', 'app', chart, '--set', 'host=db');
  await scene.edit(CONFIG, ({ data }) =>
    Object.assign(data, {
      main: 'flush 5\nlevel debug\n\ntail\nlimit 50\n',
      fixed: 'host db\nretries 2\n',
      ini: '[log]\nmode = console\nlevel = warn\n',
    }),
  );
  const file = fileWith('host: db');
  const { json } = await scene.runJson(['accept', 'app', '--into-values', file]);
  assert.deepEqual(Object.fromEntries(json.values.map(({ key, value }) => [key, value])), {
    flush: 5,
    level: 'debug',
    inputs: 'tail\nlimit 50\n',
    'ini.log.level': 'warn',
  });
  assert.deepEqual(
    json.notKept.map(({ path, reason }) => [path, reason]),
    [['data.fixed', 'shadows']],
  );
  assert.match(json.notes.join(), /data\.ini in its own order/);
  await editText(scene, 'fixed', 'retries 2', 'retries 1');
  const installed = await scene.run(['install', 'app', chart, '-f', file, '--no-wait']);
  assert.equal(installed.code, 0, installed.output);
  assert.equal((await scene.run(['app'])).code, 0);
});

test('a chart is fetched from its repository in the deployed version, with a subchart as an archive', async () => {
  const { scene, accept, written } = await shop({ cache: { enabled: true } });
  const [source, repository] = [folderWith(), folderWith()];
  cpSync(SHOP, source, { recursive: true });
  await scene.helm('package', join(source, 'charts/cache'), '-d', join(source, 'charts'));
  rmSync(join(source, 'charts/cache'), { recursive: true });
  await scene.helm('package', source, '-d', repository);
  writeFileSync(join(source, 'templates/later.yaml'), '{{ fail "a later version" }}');
  await scene.helm('package', source, '--version', '2.0.0', '-d', repository);
  await scene.helm('repo', 'index', repository);
  const server = createServer(({ url }, response) => response.end(readFileSync(join(repository, basename(url)))));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  await editPod(scene, (_, cache) => cache.command.splice(2, 1, 'cache -m 128 -v'), CACHE);
  const { code, output } = await accept('--chart', 'shop', '--repo', `http://127.0.0.1:${server.address().port}`);
  assert.equal(code, 0, output);
  assert.deepEqual(written(), { cache: { enabled: true, memory: 128 } });
});

test('a number that a loop counts up to is found without a marker', async () => {
  const scene = await newScene();
  const chart = chartWith(
    `apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  {{- $count := int .Values.nodes }}
  peers: "{{ range $node := until $count }}{{ range until $count }}{{ end }}node-{{ $node }} {{ end }}"`,
    { 'values.yaml': 'nodes: 2' },
  );
  await scene.helm('install', 'app', chart);
  await editText(scene, 'peers', /$/, 'node-2 node-3 ');
  const { json } = await scene.runJson(['accept', 'app', '--into-values', fileWith('')]);
  assert.deepEqual(
    json.values.map(({ key, value }) => [key, value]),
    [['nodes', 4]],
  );
});

test('times, revisions and lookups do not speak against the chart in the record', async () => {
  const scene = await newScene();
  const chart = chartWith(`apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  made: "{{ now | unixEpoch }} {{ .Release.Revision }} {{ .Release.IsInstall }}"
  kept: {{ dig "data" "kept" "first" (lookup "v1" "ConfigMap" .Release.Namespace "web") }}
  size: "{{ .Values.size }}"`);
  await scene.helm('install', 'app', chart);
  await scene.edit(CONFIG, ({ data }) => Object.assign(data, { kept: 'second', size: '3' }));
  const { code, json } = await scene.runJson(['accept', 'app', '--into-values', fileWith('')]);
  assert.deepEqual(
    [code, json.values.map(({ key }) => key), json.alreadyKept.map(({ path }) => path)],
    [0, ['size'], ['data.kept']],
  );
});

test("a deleted account is left out, and not renamed to one that is not the release's", async () => {
  const scene = await newScene();
  const name = '{{ .Values.account.name | default (ternary "web" "shared" .Values.account.create) }}';
  const template = `{{ if .Values.account.create }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: ${name}}}
{{ end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {account: ${name}}}`;
  await scene.helm('install', 'app', chartWith(template, { 'values.yaml': 'account: {create: true, name: ""}' }));
  await scene.kubectl('create', 'serviceaccount', 'shared');
  await scene.kubectl('delete', 'serviceaccount', 'web');
  await editText(scene, 'account', 'web', 'shared');
  const { code, json, output } = await scene.runJson(['accept', 'app', '--into-values', fileWith('')]);
  assert.deepEqual([code, json.values.map(({ key }) => key)], [0, ['account.create']], output);
});

test('a deleted object is not left out where pods need it, or by a switch that the chart prints', async () => {
  const scene = await newScene();
  const template = `{{ if .Values.config.create }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}
{{ end }}
---
{{ if not .Values.env.PASSWORD_FILE }}
{apiVersion: v1, kind: Secret, metadata: {name: web}}
{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: app
        image: web
        envFrom: [{configMapRef: {name: web}}]
        env: [{{ range $name, $value := .Values.env }}{name: {{ $name }}, value: {{ quote $value }} },{{ end }}]`;
  await scene.helm('install', 'app', chartWith(template, { 'values.yaml': 'config: {create: true}\nenv: {}' }));
  await scene.kubectl('delete', 'secret/web', 'configmap/web');
  const { code, json, output } = await scene.runJson(['accept', 'app', '--into-values', fileWith('')]);
  const reasons = json.notKept.map(({ object, reason }) => `${object.kind} ${reason}`).sort();
  assert.deepEqual([code, json.values, reasons], [1, [], ['ConfigMap still-needed', 'Secret side-effect']], output);
});
