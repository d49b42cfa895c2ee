// The structure that docs/architecture.md describes.
import assert from 'node:assert/strict';
import { globSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../../build/paths.ts';

/** From the top. Folders on one line do not import each other. */
const LAYERS = [
  'main.ts',
  'cli',
  'report',
  'fleet declared',
  'health helm-diff',
  'prove tiller',
  'install delete revert',
  'run',
  'preview',
  'survey values',
  'risk',
  'drift',
  'readiness helm',
  'release',
  'cluster',
  'compare',
  'secrets',
  'manifest',
  'core',
];
const source = join(ROOT, 'src');
const files = globSync('**/*.ts', { cwd: source }).map((file) => {
  const text = readFileSync(join(source, file), 'utf8');
  const imports = [...text.matchAll(/(?:from |import\()'(\.[^']+\.ts)'/g)].map(([, path]) => join(dirname(file), path));
  return { file, text, imports };
});
const folderOf = (path) => path.split(sep)[0];
const rank = (path) => LAYERS.findIndex((layer) => layer.split(' ').includes(folderOf(path)));
const filesWith = (pattern) => files.filter(({ text }) => pattern.test(text)).map(({ file }) => file);

test('a folder imports only the folders below it', () => {
  const wrong = files.flatMap(({ file, imports }) =>
    imports
      .filter((target) => rank(file) < 0 || (folderOf(target) !== folderOf(file) && rank(target) <= rank(file)))
      .map((target) => `${file} imports ${target}`),
  );
  assert.deepEqual(wrong, []);
});

test('no import leads in a circle', () => {
  const importsOf = new Map(files.map(({ file, imports }) => [file, imports]));
  const [done, circles] = [new Set(), []];
  function visit(file, trail) {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file].join(' > '));
    if (trail.includes(file) || done.has(file)) return;
    for (const target of importsOf.get(file)) visit(target, [...trail, file]);
    done.add(file);
  }
  visit('main.ts', []);
  assert.deepEqual(circles, []);
});

test("start-up loads no command's work", () => {
  const loaded = new Set(['main.ts']);
  for (const file of loaded) {
    const { text } = files.find((each) => each.file === file);
    for (const [, path] of text.matchAll(/^import (?!type )[^;]*?from '(\.[^']+\.ts)'/gm))
      loaded.add(join(dirname(file), path));
  }
  const shared = ['main.ts', 'cli', 'release', 'cluster', 'compare', 'secrets', 'manifest', 'core'];
  // What flags are declared and checked with.
  const forFlags = /^(fleet.contexts|helm-diff.plugin|helm.(chart|data-file)|prove.request|report.(data|diff))\.ts$/;
  assert.deepEqual(
    [...loaded].filter((file) => !shared.includes(folderOf(file)) && !forFlags.test(file)),
    [],
  );
});

test('an exported name has one meaning', () => {
  const names = files.flatMap(
    ({ text }) => text.match(/(?<=^export (async )?(function\*?|class|const|interface|type) )\w+/gm) ?? [],
  );
  assert.deepEqual(
    names.filter((name, index) => names.indexOf(name) !== index),
    [],
  );
});

test('only the process boundary exits', () => {
  assert.deepEqual(filesWith(/process\.exit\(/), ['core/exit.ts']);
});

test('only the executor writes to a cluster, or has Helm do so', () => {
  const writers = filesWith(/cluster\.(create|replace|patch|apply|delete)\(|helm\.(upgrade|rollback|uninstall)\(/);
  assert.deepEqual(
    writers.filter((file) => folderOf(file) !== 'run'),
    [],
  );
});

test("only the runner has steps executed, but for a proof's own throwaway objects", () => {
  assert.deepEqual(
    filesWith(/new Executor\(/).filter((file) => folderOf(file) !== 'prove'),
    [join('run', 'runner.ts')],
  );
});

test('the judge is pure', () => {
  assert.deepEqual(
    filesWith(/\b(async|await|Promise)\b|from 'node:(?!util)/).filter((file) => folderOf(file) === 'risk'),
    [],
  );
});
