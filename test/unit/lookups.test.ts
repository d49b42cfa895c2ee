import assert from 'node:assert/strict';
import { test } from 'node:test';
import { hasLookup, lookupsIn } from '../../src/release/lookups.ts';

for (const [code, expected] of [
  ['lookup "v1" "Secret" .Release.Namespace "login"', [['Secret', 'login']]],
  ['(lookup "v1" "Secret" (include "ns" .) (include "name" .)).data', [['Secret', undefined]]],
  ['lookup (include "api" .) "Ingress" $ns $name', [['Ingress', undefined]]],
  ['lookup "v1" $kind "" ""', [[undefined, undefined]]],
  ['include "common.lookup" .', []],
  ['if .Values.lookup $other', []],
  ['# we lookup the old password', []],
]) {
  test(`the lookups in ${code}`, () => {
    assert.deepEqual(
      lookupsIn(code).map(({ kind, name }) => [kind, name]),
      expected,
    );
    assert.equal(hasLookup(code), expected.length > 0);
  });
}
