// What the server refuses in a merged object: a CRD's sizes and alternatives, and ports that are taken twice.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { brokenLimit, limitsOf } from '../../src/compare/schema-limits.ts';
import { findInvalidName } from '../../src/preview/prediction/invalid-names.ts';
import { findInvalid } from '../../src/preview/prediction/validation.ts';
import { deployment, service } from '../support/objects.ts';

const [A, B] = [{ required: ['a'] }, { required: ['b'] }];
const AT_MOST_ONE = { oneOf: [{ not: { anyOf: [A, B] } }, A, B] };
const ofMode = (mode) => ({ properties: { mode: { enum: [mode] } } });
const BY_MODE = {
  oneOf: [
    { ...ofMode('a'), ...A },
    { ...ofMode('b'), ...B },
  ],
};

for (const [what, schema, value, expected] of [
  ['one of two fields', AT_MOST_ONE, { a: 1 }],
  ['neither', AT_MOST_ONE, {}],
  ['both', AT_MOST_ONE, { a: 1, b: 1 }, 'alternatives'],
  ['one and a null', AT_MOST_ONE, { a: 1, b: null }],
  ['a field that a default gives', { anyOf: [A, B], properties: { a: { default: 1 } } }, {}],
  ['no field', { anyOf: [A, B] }, {}, 'alternatives'],
  ['one of two that are both needed', { allOf: [A, B] }, { a: 1 }, 'alternatives'],
  ["its mode's field", BY_MODE, { mode: 'b', b: 1 }],
  ["another mode's field", BY_MODE, { mode: 'a', b: 1 }, 'alternatives'],
  ['a mode that a default gives', { ...BY_MODE, properties: { mode: { default: 'a' } } }, { a: 1, b: 1 }],
  ['alternatives by format', { oneOf: [{ format: 'ipv4' }, { format: 'ipv6' }] }, '::1'],
  ['an int-or-string', { anyOf: [{ type: 'integer' }, { type: 'string' }] }, 1],
  ['too many fields', { maxProperties: 1 }, { a: 1, b: 1 }, 'size'],
  ['too few items', { minItems: 1 }, [], 'size'],
  ['a text that is counted in characters', { maxLength: 1 }, '😀'],
])
  test(`${what}: ${expected ?? 'passes'}`, () => assert.equal(brokenLimit(value, limitsOf(schema)), expected));

test("a Job's name has to fit into a label", () => {
  const faultsOf = (length) =>
    findInvalidName({ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'a'.repeat(length) } }).length;
  assert.deepEqual([faultsOf(63), faultsOf(64)], [0, 1]);
});

const onNodePort = (protocol) =>
  service('web', {
    type: 'NodePort',
    ports: [
      { name: 'a', port: 80, nodePort: 30080 },
      { name: 'b', port: 81, nodePort: 30080, protocol },
    ],
  });
const onHostPort = (protocol) =>
  deployment({
    container: {
      ports: [
        { containerPort: 80, hostPort: 80 },
        { containerPort: 81, hostPort: 80, protocol },
      ],
    },
  });

for (const [field, make] of Object.entries({ nodePort: onNodePort, hostPort: onHostPort }))
  test(`a ${field} can be had once for each protocol`, () => {
    const faultsOf = (protocol) => findInvalid(make(protocol)).map(({ message }) => message);
    assert.deepEqual([faultsOf('TCP'), faultsOf('UDP')], [[`would have one ${field} twice`], []]);
  });
