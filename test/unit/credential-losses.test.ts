import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { foldStringData } from '../../src/compare/server-rewrites.ts';
import { predictWrite } from '../../src/preview/prediction/predict.ts';
import { withHelpers } from '../../src/release/templates.ts';
import { assess } from '../../src/risk/assess.ts';
import { rulingOn } from '../../src/risk/rulings.ts';
import { secret } from '../support/objects.ts';
import { ownLive, placed, storedRevision } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const BARE = { user: 'app' };
const FULL = { ...BARE, password: 'only-on-install-7' };

for (const [what, history, live, next, command, expected] of [
  ['an upgrade drops a password of the deployed revision', [FULL], FULL, BARE, 'install', ['warning']],
  ['an upgrade drops a password of an older revision', [FULL, BARE], FULL, BARE, 'install', ['warning']],
  ['an upgrade empties a password', [FULL], FULL, { ...BARE, password: '' }, 'install', ['warning']],
  ['an upgrade drops a password that no record holds', [BARE], FULL, BARE, 'install', ['warning']],
  ['an upgrade renames its key', [FULL], FULL, { ...BARE, pass: FULL.password }, 'install', []],
  ['an upgrade drops a setting', [{ ...BARE, port: '5432' }], { ...BARE, port: '5432' }, BARE, 'install', []],
  ['a rollback goes back before the password came', [BARE, FULL], FULL, BARE, 'rollback', []],
  ['a revert removes a password of an older revision', [FULL, BARE], FULL, BARE, 'revert', ['note']],
]) {
  test(`${what}: ${expected[0] ?? 'no risk'}`, () => {
    const stored = (data) => ownLive(foldStringData(secret('login', data)));
    const revisions = history.map((data, at) => storedRevision([secret('login', data)], { number: at + 1 }));
    const effect = {
      action: 'update',
      object: placed(secret('login', next)),
      before: stored(live),
      after: stored(next),
    };
    const risks = assess([effect], surroundingsOf({ revisions })).filter(({ id }) => id === 'credential');
    assert.deepEqual(
      risks.map((risk) => rulingOn(risk, { command, flags: [] })),
      expected,
    );
    assert.ok(risks.every(({ cause, facts }) => cause.isSaved(facts)));
  });
}

test('a template comes with the helpers that it calls, and no others', () => {
  const textOf = withHelpers(
    new Map([
      [
        '_helpers.tpl',
        '{{ define "a" }}{{ include "b" . }}{{ end }}{{- define "b" }}{{ template "a" }}DEEP{{ end }}{{ define "c" }}OTHER{{ end }}',
      ],
      ['secret.yaml', '{{/* REMARK */}}{{ include "a" . }}'],
    ]),
  );
  assert.match(textOf('secret.yaml'), /DEEP/);
  assert.doesNotMatch(textOf('secret.yaml'), /OTHER|REMARK/);
});

test('an empty volumeName fails on a bound claim, even with force', () => {
  const claim = (spec) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec });
  const method = { kind: 'apply', forceConflicts: true, takesOver: false };
  const failures = (next, live) =>
    predictWrite({ next: claim(next), live: claim(live) }, method, shapeOf(claim({}))).failures.map(({ id }) => id);
  assert.deepEqual(failures({ volumeName: '' }, { volumeName: 'disk' }), ['immutable']);
  assert.deepEqual(failures({ volumeName: '' }, {}), []);
  assert.deepEqual(failures({}, { volumeName: 'disk' }), []);
});
