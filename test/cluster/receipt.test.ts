import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { parse } from 'yaml';
import { fileWith, newScene } from '../support/lab.ts';

const scene = await newScene({ create: false });
const SAMPLE = join(import.meta.dirname, '../fixtures/receipt-v1.yaml');
const text = readFileSync(SAMPLE, 'utf8');
const verify = (content) => scene.run(['receipt', 'verify', fileWith(content)]);

describe('receipt', { concurrency: 3 }, () => {
  test('a blocked receipt is intact, however it was saved', async () => {
    const asJson = (await scene.run(['receipt', 'show', SAMPLE, '-o', 'json'])).stdout;
    for (const content of [text, asJson, Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le')]) {
      const { code, output } = await verify(content);
      assert.equal(code, 0, output);
    }
    assert.deepEqual((await scene.runJson(['receipt', 'verify', '-'], { input: text })).json, {
      result: 'intact',
      verdict: 'blocked',
      problems: [],
    });
  });

  test('an altered or cut-off one is exit 1, and is shown as not intact', async () => {
    const altered = text.replace('result: blocked', 'result: pass');
    assert.deepEqual(
      [(await verify(altered)).code, (await verify(text.slice(0, text.indexOf('  cleanup:')))).code],
      [1, 1],
    );
    const { code, stdout } = await scene.run(['receipt', 'show', fileWith(altered), '-o', 'html']);
    assert.equal(code, 1);
    assert.match(stdout, /<h1>not intact<\/h1>/);
  });

  test('what is no receipt, or a newer one, is exit 2', async () => {
    const cases = [
      ['', /is not a receipt/],
      ['kind: Pod', /is not a receipt/],
      [text.replace('tillerless/v1', 'tillerless/v2'), /upgrade it/],
    ];
    for (const [content, message] of cases) {
      const { code, stderr } = await verify(content);
      assert.equal(code, 2);
      assert.match(stderr, message);
    }
  });

  test('text and Markdown give the verdict, the field and the cause', async () => {
    for (const format of ['text', 'markdown']) {
      const { code, stdout } = await scene.run(['receipt', 'show', SAMPLE, '-o', format]);
      assert.equal(code, 0);
      for (const part of [/^(## )?blocked: /m, /data\.DATABASE_HOST/, /crash loop: container app exited with code 1/])
        assert.match(stdout, part);
    }
  });
});

// A folder with one subfolder for each chart, from the runs of github.com/confighub/helm-expt.
const { PUBLIC_RECEIPTS } = process.env;

describe('the public harness', { skip: !PUBLIC_RECEIPTS && 'PUBLIC_RECEIPTS names no folder' }, () => {
  const folders = PUBLIC_RECEIPTS ? readdirSync(PUBLIC_RECEIPTS).map((name) => join(PUBLIC_RECEIPTS, name)) : [];
  const fileIn = (folder, start) =>
    join(
      folder,
      readdirSync(folder).find((name) => name.startsWith(start)),
    );
  const SIDES = {
    regularHelmRenderVsLive: ['canonical', 'regular-helm'],
    helmVsCubInstallerApply: ['regular-helm', 'installer'],
  };

  for (const folder of folders.filter((path) => existsSync(join(path, 'expected.yaml')))) {
    test(`compare agrees with ${folder}`, async () => {
      const { semanticComparison } = parse(readFileSync(join(folder, 'expected.yaml'), 'utf8'));
      const namespace = semanticComparison.allowedExtraInstallerObjects[0].split('|').at(-1);
      for (const [name, sides] of Object.entries(SIDES).filter(([name]) => semanticComparison[name])) {
        const expected = semanticComparison[name];
        const { json } = await scene.runJson([
          'compare',
          ...sides.map((side) => fileIn(folder, side)),
          '-n',
          namespace,
        ]);
        const { objects } = json.releases[0];
        const keys = (state) =>
          objects
            .filter(({ status, expected }) => (expected[0]?.note ?? status) === state)
            .map((object) => [object.apiVersion, object.kind, object.namespace, object.name].join('|'));
        assert.deepEqual(
          [
            json.result === 'same',
            keys('missing'),
            keys('extra'),
            keys('changed'),
            objects.length - keys('extra').length,
          ],
          [
            expected.result === 'pass',
            expected.missingFromInstaller,
            expected.extraInInstaller,
            expected.semanticDiffs,
            expected.helmObjectCount,
          ],
        );
      }
    });
  }

  for (const path of folders.map((folder) => join(folder, 'receipt.trimmed.yaml')).filter(existsSync)) {
    test(`${path} is intact, and altered copies are not`, async () => {
      const receipt = readFileSync(path, 'utf8');
      assert.equal((await verify(receipt)).code, 0);
      assert.equal((await scene.run(['receipt', 'show', path, '-o', 'html'])).code, 0);
      const changes = [
        ['result: watch', 'result: pass'],
        ['semanticDiffs: []', 'semanticDiffs: [a]'],
        [/comparisonSHA256: ./, '$&0'],
        ['result: blocked', 'result: pass'],
        ['installerObjectCount: ', '$&1'],
      ];
      for (const change of changes) assert.equal((await verify(receipt.replace(...change))).code, 1, String(change));
    });
  }
});
