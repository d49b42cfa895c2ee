// A marked secret is planted everywhere one can be, and looked for in all that every command prints or writes.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import { DIFF_FORMATS } from '../../src/report/diff.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { chartWith, fileWith, folderWith, newScene, tools } from '../support/lab.ts';
import { base64, configMap, deployment, secret, service } from '../support/objects.ts';
import { pathWithTools } from '../support/pod-requirements.ts';

const MARK = 'PLANTED';
const planted = (place) => `${MARK}-${place}-7f3a`;
// YAML is written from the same data as JSON.
const DATA_FORMATS = ['text', 'json'];

/** `known` is in a Secret, and copied to places whose names say nothing. `named` is in none, but under telling names. */
function objectsWith(known, named) {
  const container = {
    env: [
      { name: 'DB_PASSWORD', value: named },
      { name: 'INNOCENT', value: `x${known}x` },
    ],
    args: ['--token', named, `--api-key=${named}`, known],
  };
  return [
    secret('login', { key: known }),
    secret('hook', { key: `${named}-hook` }, { annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade' } }),
    configMap('settings', {
      file: `user: me\npassword: ${named}\n`,
      url: `db://me:${named}@db/x`,
      copy: known,
      [known]: 'a key',
    }),
    deployment({ container, metadata: { annotations: { note: known } }, spec: { replicas: 0 } }),
  ];
}

const files = { 'templates/NOTES.txt': 'Log in with {{ .Values.plain }} or {{ .Values.auth.password }}' };
const templated = objectsWith('{{ .Values.plain }}', '{{ .Values.auth.password }}');
const values = (version) => [
  '--set',
  `plain=${planted(`known${version}`)},auth.password=${planted(`named${version}`)}`,
];
let [scene, other, chart] = [];

function assertClean(text, what) {
  const decoded = [...text.matchAll(/[\w+/]{12,}/g)].flatMap(([run]) =>
    [0, 1, 2, 3].map((skip) => Buffer.from(run.slice(skip), 'base64')),
  );
  const leaks = [text, ...decoded].filter((form) => form.includes(MARK) || form.includes(scene.plane.token));
  assert.equal(
    leaks.length,
    0,
    `${what} leaks:\n${
      text
        .split('\n')
        .filter((line) => line.includes(MARK))
        .join('\n') || text
    }`,
  );
}

/** Runs it in each format, with --debug. The exit code shows that it got as far as the case intends. */
async function assertNoLeak(code, args, formats = [undefined], options = {}) {
  for (const format of formats) {
    const result = await scene.run(['--debug', ...args, ...(format ? ['-o', format] : [])], options);
    assertClean(result.output, `${args[0]} -o ${format}`);
    assert.equal(result.code, code, result.output.replace(/^debug: .*\n/gm, ''));
  }
}

async function editByHand() {
  const [login, , ...rest] = objectsWith(planted('known4'), planted('named4'));
  await scene.kubectl(
    'apply',
    '-f',
    fileWith(JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [login, ...rest] })),
  );
}

describe('a planted secret', () => {
  before(async () => {
    [scene, other, chart] = [await newScene(), await newScene(), chartWith(templated, files)];
    for (const version of [1, 2]) await scene.helm('upgrade', '--install', 'app', chart, ...values(version));
    await other.helm('install', 'app', chart, ...values(3));
    await editByHand();
  });

  describe('stays out of every comparison', { concurrency: 2 }, () => {
    const manifests = (version) =>
      fileWith(JSON.stringify(objectsWith(planted(`known${version}`), planted(`named${version}`))));
    const comparisons = {
      drift: () => ['diff', 'app'],
      'an upgrade preview': () => ['diff', 'app', chart, ...values(5)],
      revisions: () => ['diff', 'app', '--revision', '1'],
      manifests: () => ['diff', 'app', '--manifests', manifests(5)],
      'two namespaces': () => ['diff', 'app', '--to-namespace', other.namespace],
      compare: () => ['compare', manifests(5), manifests(6)],
    };
    for (const [name, args] of Object.entries(comparisons)) {
      test(name, async () => {
        const formats = /drift|preview/.test(name) ? DIFF_FORMATS : DATA_FORMATS;
        await assertNoLeak(1, [...args(), '--show-expected'], formats);
        assert.match((await scene.run([...args(), '--show-secrets'])).stdout, new RegExp(MARK));
      });
    }
  });

  test('stays out of errors: ours, and those of Helm and the API server', async () => {
    const password = ['--set', `auth.password=${planted('flag')}`];
    await assertNoLeak(2, ['install', 'app', chart, `--sett=auth.password=${planted('flag')}`]);
    await assertNoLeak(2, ['install', 'app', chart, '--set', planted('without-a-key')]);
    await assertNoLeak(2, ['install', 'app', chart, '-f', fileWith(`password: ${planted('file')}: x\n`)]);
    await assertNoLeak(2, ['install', 'app', chartWith('{{ fail .Values.auth.password }}'), ...password]);
    await assertNoLeak(2, ['list', '--token', planted('token')]);
    await assertNoLeak(2, ['list', '--server', `https://me:${planted('url')}@127.0.0.1:1`]);
    await assertNoLeak(2, [
      'list',
      '--kubeconfig',
      fileWith(`users:\n- user:\n    token: ${planted('kubeconfig')}: x\n`),
    ]);
    await assertNoLeak(2, ['compare', fileWith(`kind: Secret\ndata: [${planted('manifest')}\n`), chart]);
    await assertNoLeak(2, ['run', '--', 'upgrade', ...password], [undefined], {
      env: { TILLER_BIN: '/no/tiller', HELM2_BIN: '/no/helm' },
    });
    const rejected = chartWith([
      secret('more', { key: planted('rejected') }),
      service('bad', { type: planted('rejected') }),
    ]);
    await assertNoLeak(2, ['install', 'bad', rejected], DATA_FORMATS);
    await assertNoLeak(2, ['install', 'bad', rejected, '--skip-checks']);
    await assertNoLeak(2, ['install', 'bad', chartWith({ ...secret('raw'), data: { key: planted('not base64') } })]);
  });

  test('stays out of install, list, health, migrate and delete', async () => {
    await assertNoLeak(0, ['install', 'app', chart, ...values(6), '--dry-run'], DATA_FORMATS);
    for (const format of DATA_FORMATS) {
      await editByHand();
      await assertNoLeak(1, ['install', 'app', chart, ...values(6), '--no-wait'], [format]);
    }
    await installWithHelm2(scene, [secret('old', { key: planted('helm2') })], {
      name: 'old',
      values: { password: planted('helm2-values') },
    });
    const narrowed = ['--tiller-namespace', scene.namespace];
    await assertNoLeak(0, ['list', ...narrowed], [...DATA_FORMATS, 'markdown']);
    await assertNoLeak(1, ['health', ...narrowed], DATA_FORMATS);
    await assertNoLeak(0, ['migrate', 'old', '--cleanup', '--backup', join(folderWith(), 'backup.json'), ...narrowed]);
    await assertNoLeak(0, ['delete', 'app', 'old', 'bad', '--dry-run', ...narrowed], DATA_FORMATS);
    await assertNoLeak(0, ['delete', 'app', 'old', 'bad', ...narrowed]);
  });

  test('stays out of a proof and its receipt', async () => {
    const receipt = join(folderWith(), 'receipt.yaml');
    const manifests = fileWith(JSON.stringify(objectsWith(planted('known8'), planted('named8'))));
    const prerequisites = fileWith(JSON.stringify(secret('staged', { key: planted('staged') })));
    const args = [
      'prove',
      chart,
      ...values(7),
      '--provider',
      'local',
      '--manifests',
      manifests,
      '--prerequisites',
      prerequisites,
    ];
    const command = ['--after-install', `echo ${planted('staged')} ${base64(planted('known7'))}`];
    await assertNoLeak(1, [...args, ...command, '--receipt', receipt], [undefined], {
      env: { PATH: pathWithTools(tools) },
    });
    assertClean(readFileSync(receipt, 'utf8'), 'the receipt');
    await assertNoLeak(0, ['receipt', 'show', receipt, '--show-expected'], [...DATA_FORMATS, 'markdown', 'html']);
    await assertNoLeak(0, ['receipt', 'verify', receipt]);
  });
});
