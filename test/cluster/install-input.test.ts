import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { statusesOf } from '../support/install.ts';
import { chartWith, fileWith, folderWith, newScene } from '../support/lab.ts';
import { configMap, secret } from '../support/objects.ts';

const SECRET = 'hunter2-Zq81';
const chart = () => chartWith(configMap());
const failing = () => chartWith('{{ fail (printf "no good: %v" .Values.db.password) }}');
const oldHelm = () =>
  fileWith(
    '#!/bin/sh\n[ "$1" = version ] && echo v3.9.4 && exit\necho "Error: unknown flag: --output" >&2; exit 1',
    'helm',
  );

const CASES = {
  'a missing chart': () => [[join(folderWith(), 'absent')], /absent.*not found; give a chart folder/],
  'a folder that is no chart': () => [[folderWith()], /Chart\.yaml/],
  'a missing helm': () => [
    [chart()],
    /cannot run .*no-helm: it was not found; install Helm 3 or 4/,
    { HELM_BIN: join(folderWith(), 'no-helm') },
  ],
  'an old helm': () => [[chart()], /is Helm v3\.9\.4; set HELM_BIN to Helm 3\.14 or later/, { HELM_BIN: oldHelm() }],
  "Helm's flag for an insecure repository": () => [
    [chart(), '--insecure-skip-tls-verify'],
    /write --repo-insecure-skip-tls-verify/,
    { HELM_PLUGIN_NAME: 'parity' },
  ],
  'a missing values file': () => [[chart(), '-f', 'absent.yaml'], /cannot read absent\.yaml: no such file/],
  'a broken values file': () => [
    [chart(), '-f', fileWith(`a: 1\n  password: ${SECRET}\n`, 'bad.yaml')],
    /bad\.yaml.*line 2/,
  ],
  'a password that reads as an alias': () => [[chart(), '-f', fileWith(`pin: *${SECRET}\n`)], /unknown anchor/],
  'a password with a comma': () => [[chart(), '--set', `pin=abc,${SECRET}`], /failed parsing --set data/],
  'broken JSON': () => [[chart(), '--set-json', `db={"pin":"${SECRET}"`], /failed parsing --set-json data/],
  'a template that quotes --set': () => [[failing(), '--set', `db.password=${SECRET}`], /no good: \(masked\)/],
  'a template that quotes a file': () => [
    [failing(), '-f', fileWith(`db: {password: ${SECRET}}`)],
    /no good: \(masked\)/,
  ],
  'values against the schema': () => {
    const schema = JSON.stringify({ properties: { token: { type: 'string', pattern: '^x' } } });
    return [[chartWith(configMap(), { 'values.schema.json': schema }), '--set', `token=${SECRET}`], /schema/];
  },
};

describe('bad input is one clear message and exit 2, with no secret echoed', { concurrency: 2 }, () => {
  for (const [index, [title, make]] of Object.entries(CASES).entries()) {
    test(title, async () => {
      const [args, message, env] = make();
      const scene = await newScene({ helm: 3 + (index % 2), create: false });
      const { code, output } = await scene.run([index % 3 ? 'install' : 'diff', 'app', ...args, '--debug'], { env });
      assert.match(output, message);
      assert.doesNotMatch(output, /hunter2|This is a bug/);
      assert.equal(code, 2);
    });
  }

  for (const helm of [3, 4]) {
    test(`R30: a Secret that the server rejects, with and without the checks, under Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      await scene.install(secret());
      const broken = chartWith(secret('login', { key: SECRET, pin: 48151623 }));
      for (const args of [[], ['--skip-checks']]) {
        const { code, output } = await scene.run(['install', 'app', broken, ...args]);
        assert.equal(code, 2, output);
        assert.doesNotMatch(output, /hunter2|48151623|correct-horse|Y29ycmVjdC1ob3JzZS0x/);
      }
      assert.deepEqual(await statusesOf(scene), ['deployed', 'failed']);
    });
  }
});
