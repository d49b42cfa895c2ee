import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { map, recordingProxy } from '../support/delete.ts';
import { assertDrift, check } from '../support/drift.ts';
import { preview } from '../support/install.ts';
import { fileWith, folderWith, newScene } from '../support/lab.ts';
import { base64, configMap, deployment, secret } from '../support/objects.ts';

const setData = (scene, object, data, manager) => scene.edit(object, (live) => Object.assign(live.data, data), manager);

async function accept(scene, file, args = [], options = {}) {
  const result = await scene.runJson(['accept', 'app', '--ignore-file', file, ...args], options);
  assert.equal(result.code, 0, result.output);
  return result.json.rules;
}

describe('accept', { concurrency: 3 }, () => {
  test('starts from green, by reading alone, and the next edit is drift again', async () => {
    const scene = await newScene();
    await scene.install([configMap('settings', { colour: 'blue', size: '1' }), map('gone')]);
    await scene.edit(configMap(), (live) => Object.assign(live, { data: { colour: 'red', long: 'x'.repeat(500) } }));
    await scene.delete(map('gone'));
    const file = join(folderWith(), 'accepted.yaml');
    const proxy = await recordingProxy(scene);
    assert.equal((await accept(scene, file, ['--dry-run'], proxy)).length, 4);
    assert.equal(existsSync(file), false);
    await accept(scene, file, ['--reason', 'hotfix #12: "red"'], proxy);
    assert.deepEqual(
      proxy.calls.filter(({ method }) => method !== 'GET'),
      [],
    );
    const { code, stdout } = await scene.run(['app', '--ignore-file', file]);
    assert.deepEqual([code, /4 differences accepted: hotfix #12: "red"/.test(stdout)], [0, true], stdout);

    const { changes } = await preview(
      scene,
      [configMap('settings', { colour: 'red', size: '1' }), map('gone')],
      ['--ignore-file', file],
    );
    assert.deepEqual(changes, ['ConfigMap/settings data.colour']);

    await setData(scene, configMap(), { colour: 'green', long: 'y'.repeat(500), size: '2' });
    const { json } = await assertDrift(
      scene,
      ['colour', 'long', 'size'].map((key) => `ConfigMap/settings data.${key}`),
      ['--ignore-file', file],
    );
    assert.deepEqual(
      json.idleRules.map(({ state, endedPin }) => `${state} ${endedPin}`),
      ['unused value', 'unused value', 'unused value'],
    );
  });

  test('writes no secret, nor a hash of one, and still notices the next rotation', async () => {
    const scene = await newScene();
    await scene.install([secret(), configMap()]);
    const [password, url] = ['hunter-two-22', 'postgres://app:hunter-two-22@db/shop'];
    await setData(scene, secret(), { password: base64(password) });
    await setData(scene, configMap(), { url: url.repeat(10) });
    const file = fileWith('');
    const rules = await accept(scene, file);
    assert.deepEqual(
      rules.map(({ value, sha256 }) => value ?? sha256),
      [undefined, undefined],
    );
    const digest = createHash('sha256').update(password).digest('hex').slice(0, 8);
    assert.doesNotMatch(readFileSync(file, 'utf8'), new RegExp(`hunter|${base64(password)}|${digest}`));
    assert.equal((await check(scene, ['--ignore-file', file])).code, 0);
    await setData(scene, secret(), { password: base64('hunter-three-33') });
    const { json } = await assertDrift(scene, ['Secret/login data.password'], ['--ignore-file', file]);
    assert.equal(json.idleRules[0].endedPin, 'write');
  });

  test('an accepted removal hides no other, and an old rule that could is named', async () => {
    const scene = await newScene();
    const tolerating = (...keys) =>
      deployment({ pod: { tolerations: keys.map((key) => ({ key, operator: 'Exists' })) } });
    const removeSecond = () => scene.edit(deployment(), (live) => live.spec.template.spec.tolerations.splice(1, 1));
    const path = 'spec.template.spec.tolerations[1]';
    await scene.install(tolerating('a', 'b', 'c'));
    await removeSecond();
    const file = fileWith(`version: 2\nignore:\n  - {kind: Deployment, path: "${path}", state: absent}\n`);
    const { code, stdout } = await scene.run(['app', '--ignore-file', file]);
    assert.deepEqual([code, /rule 1 of .* is not obeyed/.test(stdout)], [1, true], stdout);
    await accept(scene, file);
    assert.equal((await check(scene, ['--ignore-file', file])).code, 0);
    await scene.install(tolerating('a', 'other', 'c'));
    await removeSecond();
    await assertDrift(scene, [`Deployment/web ${path}`], ['--ignore-file', file]);

    const editTolerations = (change) => scene.edit(deployment(), (live) => change(live.spec.template.spec.tolerations));
    await scene.install(tolerating('a'));
    await editTolerations((list) => list.push({ key: 'gpu', operator: 'Exists' }));
    await accept(scene, file);
    await editTolerations((list) => delete list[1].key);
    await assertDrift(scene, [`Deployment/web ${path}.operator`], ['--ignore-file', file]);
    await accept(scene, file);
    assert.equal((await check(scene, ['--ignore-file', file])).code, 0);
    assert.doesNotMatch(readFileSync(file, 'utf8'), /gpu/);
  });

  test("keeps a file's comments and order, picks with --by, and lets a rule expire", async () => {
    const scene = await newScene();
    await scene.install(['a', 'b', 'c'].map((name) => map(name)));
    for (const name of ['a', 'b', 'c']) await setData(scene, map(name), { colour: 'red' }, `${name}-editor`);
    const rule = '  # Ours since the audit.\r\n  - ConfigMap/c # see the wiki\r\n';
    const file = fileWith(`\uFEFF# Accepted drift\r\nversion: 1\r\nignore:\r\n${rule}`);
    await accept(scene, file, ['--by', 'a-editor', '--for', '7d']);
    const text = readFileSync(file, 'utf8');
    assert.ok(text.includes(`# Accepted drift\r\nversion: 2\r\nignore:\r\n${rule}  - release: app`), text);
    await assertDrift(scene, ['ConfigMap/b data.colour'], ['--ignore-file', file]);

    writeFileSync(file, text.replace(/expires: \d{4}/, 'expires: 2020'));
    const { stdout } = await scene.run(['app', '--ignore-file', file]);
    assert.match(stdout, /ConfigMap\/a[\s\S]*rule 2 of .* expired on 2020/);
  });

  test('runs side by side lose no rule', async () => {
    const scene = await newScene();
    const maps = ['a', 'b', 'c', 'd', 'e', 'f'].map((name) => map(name));
    await scene.install(maps);
    for (const object of maps) await setData(scene, object, { colour: 'red' });
    const file = join(folderWith(), 'accepted.yaml');
    await Promise.all(maps.map(({ metadata }) => accept(scene, file, ['--only', `ConfigMap/${metadata.name}`])));
    const { code, output } = await scene.run(['app', '--ignore-file', file]);
    assert.equal(code, 0, output);
  });
});
