import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'yaml';
import { ROOT } from '../../build/paths.ts';
import { pluginManifest } from '../../build/release/archive.ts';
import { krewManifest } from '../../build/release/krew.ts';
import { VERSION } from '../../src/core/version.ts';

const read = (file) => readFileSync(join(ROOT, file), 'utf8');

for (const [where, text] of Object.entries({ checkout: read('plugin.yaml'), archive: pluginManifest() })) {
  test(`the ${where}'s plugin.yaml has the version of package.json, and only what Helm 3.14 can read`, () => {
    const { name, version, usage, description, platformCommand, hooks, ...unknown } = parse(text);
    assert.deepEqual({ name, version, unknown }, { name: 'parity', version: VERSION, unknown: {} });
    assert.ok(usage && description);
    assert.equal(hooks !== undefined, where === 'checkout');
    assert.deepEqual(
      platformCommand.flatMap(({ os }) => os ?? []),
      ['linux', 'darwin', 'windows'],
    );
    assert.deepEqual(new Set(platformCommand.flatMap(Object.keys)), new Set(['os', 'command']));
  });
}

test("the krew manifest of the workflow's platforms meets the rules of krew's index", () => {
  const built = parse(read('.github/workflows/release.yml')).jobs.archive.strategy.matrix.include;
  const archives = built.map(({ platform }) => {
    const [os, arch] = platform.split('-');
    return { os, arch, name: `${platform}.tgz`, sha256: '0'.repeat(64) };
  });
  const text = krewManifest(archives, 'https://example.com/v1');
  const { metadata, spec } = parse(text);
  assert.doesNotMatch(text, /{{/);
  assert.deepEqual([metadata.name, spec.version], ['tillerless', `v${VERSION}`]);
  assert.match(spec.shortDescription, /^.{1,50}$/);
  for (const { sha256, uri } of spec.platforms)
    assert.match(`${sha256} ${uri}`, /^0{64} https:\/\/example.com\/v1\/\w/);
  assert.deepEqual(
    spec.platforms.map(({ selector: { matchLabels }, bin }) => `${matchLabels.os} ${matchLabels.arch} ${bin}`),
    [
      'linux amd64 tillerless',
      'linux arm64 tillerless',
      'darwin amd64 tillerless',
      'darwin arm64 tillerless',
      'windows amd64 tillerless.exe',
    ],
  );
});
