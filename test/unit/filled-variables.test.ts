import assert from 'node:assert/strict';
import { test } from 'node:test';
import { filledInSecrets } from '../../src/drift/filled-variables.ts';
import { configMap } from '../support/objects.ts';

test('what stands in the place of a secret variable is found without its value', () => {
  const rows = [
    ['<PIN>', 'old', ['old']],
    ['<HOST>', 'db', []],
    ['$<PIN>', 'other', []],
    ['<PIN:=none>', 'none', []],
    ['u:<PIN>@<HOST>/x', 'u:o@ld@db/x', ['o@ld']],
    ['a: 1\nb: <PIN^^>\n', 'a: 2\nb: OLD\n', ['OLD']],
    ['<PIN>/app:2', 'old/app:1', ['old/app:1']],
    ['<PIN>/app:2', 'current/app:1', []],
  ];
  for (const [template, text, found] of rows) {
    const written = configMap('a', { key: template.replace(/<(.*?)>/g, '$${$1}') });
    const live = configMap('a', { key: text });
    assert.deepEqual(
      filledInSecrets(written, live, (name) => name === 'PIN', ['current']),
      found,
      template,
    );
  }
});
