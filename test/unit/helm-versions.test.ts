import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { hasValues } from '../../src/helm/chart.ts';
import { prepareValues } from '../../src/helm/values.ts';
import { HELM_BEHAVIOURS, majorBehaves, versionBehaves } from '../../src/helm/versions.ts';
import { Masker } from '../../src/secrets/masker.ts';

test('a behaviour holds from its first version up to, and without, the one that ends it', () => {
  const versions = ['v3.22.1', 'v4.0.0-rc.1', 'v4.0.10', 'v4.1.0', 'v4.1.1', 'v4.10.0'];
  assert.deepEqual(
    versions.filter((version) => versionBehaves(version, 'prunesEarlierVersion')),
    ['v4.0.0-rc.1', 'v4.0.10', 'v4.1.0'],
  );
});

test('where the major settles a behaviour, every version of it agrees', () => {
  for (const behaviour of Object.keys(HELM_BEHAVIOURS)) {
    for (const [major, versions] of [
      [3, ['3.14.0', '3.99.0']],
      [4, ['4.0.0', '4.99.0']],
    ]) {
      const [oldest, newest] = versions.map((version) => versionBehaves(version, behaviour));
      assert.equal(majorBehaves(major, behaviour), oldest === newest ? oldest : undefined, behaviour);
    }
  }
});

const folder = mkdtempSync(join(tmpdir(), 'values-'));
after(() => rmSync(folder, { recursive: true }));

for (const [name, text, flags, expected] of [
  ['an empty file', '', {}, false],
  ['comments', '# a: 1\r\n---\r\n', {}, false],
  ['an empty map, and flags that set nothing', '{}', { set: [''], setJson: ['{}'] }, false],
  ['a key with no value', 'a:', {}, true],
  ['a flag beside an empty file', '', { setString: ['a='] }, true],
]) {
  test(`${name}: Helm ${expected ? 'drops' : 'reuses'} the earlier values`, () => {
    const path = join(folder, 'values.yaml');
    writeFileSync(path, text);
    assert.equal(hasValues({ values: [{}], ...prepareValues({ values: [path], ...flags }, new Masker()) }), expected);
  });
}
