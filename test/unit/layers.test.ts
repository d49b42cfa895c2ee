import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../../build/paths.ts';

const LAYERS =
  'main.ts cli report proof tiller lifecycle drift readiness helm release cluster compare manifest core'.split(' ');
const source = join(ROOT, 'src');
const files = globSync('**/*.ts', { cwd: source }).map((file) => ({
  file,
  text: readFileSync(join(source, file), 'utf8'),
}));
const rank = (path) => LAYERS.indexOf(path.split(sep)[0]);

test('a folder imports only the folders below it', () => {
  const upward = files.flatMap(({ file, text }) =>
    [...text.matchAll(/(?:from |import\()'(\.[^']+\.ts)'/g)]
      .filter(([, target]) => rank(file) < 0 || rank(join(dirname(file), target)) < rank(file))
      .map(([, target]) => `${file} imports ${target}`),
  );
  assert.deepEqual(upward, []);
});

test('only main.ts exits', () => {
  assert.deepEqual(
    files.filter(({ text }) => /process\.exit\(/.test(text)).map(({ file }) => file),
    ['main.ts'],
  );
});
