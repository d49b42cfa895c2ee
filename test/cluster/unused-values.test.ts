// The risk `unused-value` in each command that previews an upgrade. value-reads.test.ts has the rules.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { chartWith, folderWith, newScene } from '../support/lab.ts';
import { configMap } from '../support/objects.ts';

const chartReading = (key, defaults) =>
  chartWith(configMap('settings', { login: `{{ .Values.${key} }}`, size: '{{ .Values.size }}' }), {
    'values.yaml': JSON.stringify(defaults),
  });
const [OLDER, NEWER] = [
  chartReading('requireLogin', { requireLogin: false, size: 1 }),
  chartReading('loginRequired', { loginRequired: false, size: 2 }),
];
const MINE = ['--set', 'requireLogin=true'];
const RENAMED = 'you set requireLogin, which the chart no longer reads; the likely key is loginRequired';

async function installed(helm) {
  const scene = await newScene({ helm });
  await scene.helm('install', 'app', OLDER, ...MINE);
  async function unused(...args) {
    const { json } = await scene.runJson(['diff', 'app', ...args]);
    return json.releases[0].upgrade.attention.filter(({ id }) => id === 'unused-value').map(({ message }) => message);
  }
  return { scene, unused };
}

test('a preview names a renamed value, and install refuses it only under --fail-on', async () => {
  const { scene, unused } = await installed(4);
  assert.deepEqual(await unused(OLDER, ...MINE), []);
  const strays = [...'abcdefghijkl'].map((letter) => `stray_${letter}`);
  assert.deepEqual(await unused(NEWER, ...MINE, '--set', strays.map((key) => `${key}=1`).join()), [
    RENAMED,
    `you set ${strays.join(', ')}, which the chart does not read`,
  ]);
  assert.deepEqual(await unused('--set', 'sise=3'), [
    'you set sise, which the chart does not read; the likely key is size',
  ]);

  const stopping = ['app', NEWER, ...MINE, '--fail-on', 'unused-value'];
  for (const command of [['diff'], ['helm-diff', 'upgrade'], ['install']]) {
    const { code, output } = await scene.run([...command, ...stopping]);
    assert.deepEqual([code, output.includes(RENAMED)], [command[0] === 'install' ? 2 : 1, true], output);
  }
  const { code, stderr } = await scene.run(['install', 'app', NEWER, ...MINE]);
  assert.deepEqual([code, stderr.includes(RENAMED)], [0, true], stderr);
});

test('a secret under a mistyped key is masked, and a number that comes back as a float is named', async () => {
  const scene = await newScene();
  const chart = chartReading('password', { password: '', size: 1 });
  const { stdout } = await scene.run(['diff', 'app', chart, '--set', 'pasword=otter,relay=New7fj3Kd0y1,tag=hotfix3']);
  assert.deepEqual(
    ['the likely key is password', 'hotfix3', 'otter', 'New7'].map((text) => stdout.includes(text)),
    [true, true, false, false],
  );
  await scene.helm('install', 'app', chart, '--set', 'size=10485760');
  assert.match((await scene.run(['diff', 'app', '--set', 'a=1'])).stderr, /reads the stored size back as a float/);
});

test('a render decides where a chart takes all of its values', async () => {
  const scene = await newScene();
  const chart = chartWith(`apiVersion: v1
kind: ConfigMap
metadata: {name: web, annotations: {checksum/values: {{ toYaml .Values | sha256sum }} }}
data: {own: "{{ index .Values .Release.Name }}"}`);
  const { stdout } = await scene.run(['diff', 'shop', chart, '--set', 'shop=1,stray=1']);
  assert.match(stdout, /you set stray, which the chart does not read/);
});

test('--reuse-values is named where it holds back a default, also when the render fails on that', async () => {
  const { scene, unused } = await installed(3);
  const grown = (key) => chartReading(key, { requireLogin: false, size: 2, tls: { on: true } });
  assert.deepEqual(await unused(grown('requireLogin'), '--reuse-values'), [
    "--reuse-values holds back the chart's new defaults for size, tls.on",
  ]);
  assert.deepEqual(await unused(grown('requireLogin'), '--reset-then-reuse-values'), []);
  const { stderr } = await scene.run(['diff', 'app', grown('tls.on'), '--reuse-values']);
  assert.match(stderr, /nil pointer.*--reuse-values holds back the chart's new defaults/s);
});

test('a chart is downloaded again only for a value that it may not read, and a failure of that is said', async () => {
  const scene = await newScene();
  const folder = folderWith();
  await scene.helm('package', NEWER, '-d', folder);
  let downloadsLeft;
  const server = createServer((_, response) =>
    downloadsLeft-- > 0 ? response.end(readFileSync(`${folder}/app-1.0.0.tgz`)) : response.writeHead(503).end(),
  );
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  async function summaryWith(downloads, value) {
    downloadsLeft = downloads;
    const url = `http://127.0.0.1:${server.address().port}/app-1.0.0.tgz`;
    const { json } = await scene.runJson(['diff', 'app', url, '--set', value]);
    return json.releases[0].upgrade.attention.map(({ id, message }) => `${id}: ${message}`).join();
  }
  assert.equal(await summaryWith(1, 'size=3'), '');
  assert.match(await summaryWith(2, 'colour=red'), /^unused-value: you set colour,/);
  assert.match(await summaryWith(1, 'colour=red'), /^unused-value: cannot tell which values the chart reads: .*503/);
});
