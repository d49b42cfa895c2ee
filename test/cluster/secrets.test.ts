import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { withMarks } from '../../src/manifest/marks.ts';
import { assertDrift } from '../support/drift.ts';
import { chartWith, fileWith, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, secret } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

describe('secrets', { concurrency: 3 }, () => {
  test('R29: an annotation that embeds the Secret is never shown, and --show-secrets shows the values', async () => {
    const scene = await newScene();
    await scene.install(secret('login', { k: 'old' }));
    const copy = JSON.stringify(secret('login', { k: 'tiny' }));
    await scene.kubectl(
      'apply',
      '-f',
      fileWith(
        JSON.stringify(secret('login', { k: 'tiny' }, { annotations: { 'kapp.k14s.io/original': copy, copy } })),
      ),
    );
    const { output, differences } = await assertDrift(scene, [
      'Secret/login data.k',
      'Secret/login metadata.annotations.copy',
    ]);
    assert.doesNotMatch(output, new RegExp(`tiny|${base64('tiny')}|${base64('old')}`));
    assert.deepEqual(
      differences.map(({ from, to }) => [from, to]).sort((a, b) => b[1].length - a[1].length),
      [
        ['(masked)', '(masked, changed)'],
        [undefined, '(masked)'],
      ],
    );
    assert.match((await scene.run(['app', '--show-secrets'])).stdout, new RegExp(`\\+ ${base64('tiny')}`));
  });

  test('R30: a malformed Secret is masked, and so is one that does not parse', async () => {
    const scene = await newScene();
    const malformed = { ...secret('login', undefined), data: { pin: 731946 }, stringData: ['in-a-list'] };
    await scene.create(helm3Record(scene, malformed));
    await scene.create(
      withMarks(secret('login', { pin: '1' }), { name: 'app', namespace: scene.namespace }),
      'kubectl-create',
    );
    assert.doesNotMatch((await assertDrift(scene, ['Secret/login data.pin'])).output, /731946|in-a-list/);
    await scene.create(helm3Record(scene, 'kind: Secret\nstringData:\n  pin: 731946: x\n', { name: 'broken' }));
    const { code, output } = await scene.run(['broken', '--debug']);
    assert.equal(code, 2);
    assert.match(output, /the manifest of broken revision 1: line 3: /);
    assert.doesNotMatch(output, /731946/);
  });

  test("a command or a patch that a Secret's annotation quotes is masked, however short the value", async () => {
    const scene = await newScene();
    await scene.install(secret('login', { k: 'old' }));
    await scene.kubectl(
      'patch',
      'secret/login',
      '--record',
      '--type=json',
      '-p',
      `[{"op":"add","path":"/data/k","value":"${base64('hunt2')}"}]`,
    );
    await scene.kubectl('annotate', 'secret/login', 'patch={"stringData":{"k":"hunt1"}}', 'team=shop');
    const { code, output } = await scene.run(['app']);
    assert.equal(code, 1);
    assert.match(output, /change-cause"\]: "?\(masked\)/);
    assert.match(output, /team: "shop"/);
    assert.doesNotMatch(output, new RegExp(`hunt|${base64('hunt2')}`));
  });

  test('R31: a secret outside a Secret is masked by its name or by its value', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await scene.create(crd);
    await scene.resource(make());
    const objects = [
      secret('login', { k: 'known-value-1' }),
      configMap('settings', { url: 'db://h/?p=known-value-1&v=1' }),
    ];
    await scene.install([...objects, make({ postgres: { password: 'pw1', host: 'a' } })]);
    await scene.edit(make(), (live) => Object.assign(live.spec.postgres, { password: 'pw2', host: 'b' }));
    await scene.edit(configMap(), (live) => Object.assign(live.data, { url: 'db://h/?p=known-value-1&v=2' }));
    const { differences } = await assertDrift(scene, [
      'ConfigMap/settings data.url',
      'Widget/one spec.postgres.password',
      'Widget/one spec.postgres.host',
    ]);
    assert.deepEqual(
      differences.map(({ to }) => to),
      ['db://h/?p=(masked)&v=2', '(masked, changed)', 'b'],
    );
  });
});

test("a value that reaches a Secret through toJson or urlquery, or a template's error, is not shown", async () => {
  const scene = await newScene();
  const template = `apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  json: {{ toJson .Values.alerts | quote }}
  url: {{ printf "amqp://u:%s@h" (urlquery .Values.queue) | quote }}
{{ if .Values.broken }}{{ fail (printf "cannot use %s" .Values.queue) }}{{ end }}`;
  const values = (side) => [
    '-f',
    fileWith(`alerts: {hook: "https://example.com/x?a=1&b=LEAK${side}"}\nqueue: "LEAK${side}/+ x"`),
  ];
  await scene.install(template, { args: values('old') });
  const preview = await scene.run(['app', chartWith(template), ...values('new')]);
  const failure = await scene.run(['app', chartWith(template), ...values('new'), '--set', 'broken=true']);
  assert.deepEqual([preview.code, failure.code], [1, 2]);
  assert.match(failure.stderr, /cannot use \(masked\)/);
  assert.doesNotMatch(preview.output + failure.output, /LEAK/);
});
