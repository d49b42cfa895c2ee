// Which defaults of a record are the chart's own, after `--reuse-values`.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ownDefaults, unknownDefaultInUse } from '../../src/values/own-defaults.ts';

const OWN = { size: 1, tag: 'a' };
const GIVEN = { size: 4 };
const REUSED = { ...OWN, ...GIVEN };
const record = (
  values,
  { chart = '1', config = GIVEN, description = 'Upgrade complete', status = 'superseded' } = {},
) => ({
  chart: { metadata: { version: chart }, values },
  config,
  info: { description, status },
});
function defaultsAfter(history) {
  const records = history.map((one, at) => one && { ...one, version: at + 1 });
  return ownDefaults(records.at(-1), (revision) => records[revision - 1]);
}
const rollback = (values, to) => record(values, { description: `Rollback to ${to}` });
const [GROWN, PRUNED] = [{ ...OWN, more: 1 }, undefined];

for (const [name, history, values, unknown = [], mayBeHeldBack = false] of [
  ['an install', [record(OWN)], OWN],
  ['a plain upgrade', [PRUNED, record(OWN), record(OWN)], OWN],
  ['two upgrades that reuse', [record(OWN), record(REUSED), record(REUSED)], OWN],
  [
    'a reuse past a failure',
    [record(OWN), record(OWN, { config: { size: 9 }, status: 'failed' }), record(REUSED)],
    OWN,
  ],
  ['a rollback to a reuse', [record(OWN), record(REUSED), record(GROWN, { chart: '2' }), rollback(REUSED, 2)], OWN],
  ['a reused null', [record(OWN, { config: { tag: null } }), record({ size: 1 }, { config: { tag: null } })], OWN],
  ['a reuse with a subchart', [record(OWN), record({ ...REUSED, sub: { global: {}, port: 1 } })], OWN],
  ['a pruned history', [PRUNED, record(REUSED), record(REUSED)], { tag: 'a' }, [['size']]],
  ['a rollback to a pruned record', [PRUNED, record(OWN), rollback(REUSED, 1)], { tag: 'a' }, [['size']]],
  ['a new chart', [record(OWN, { config: {} }), record(GROWN, { chart: '2' })], GROWN],
  ['a new chart that reuses', [record(OWN), record(REUSED, { chart: '2' })], undefined],
  [
    'a reuse, and then a new chart that reuses',
    [record(OWN), record(REUSED), record(REUSED, { chart: '2' })],
    undefined,
  ],
  ['a new chart with the same defaults', [record(OWN, { config: {} }), record(OWN, { chart: '2' })], OWN, [], true],
]) {
  test(`the defaults after ${name}`, () =>
    assert.deepEqual(
      { values: undefined, mayBeHeldBack: false, ...defaultsAfter(history) },
      { values, unknown, mayBeHeldBack },
    ));
}

test('an unknown default matters only once its key is dropped or null', () => {
  const inUse = (after) => unknownDefaultInUse({ unknown: [['size']] }, GIVEN, after);
  assert.deepEqual([GIVEN, { size: 0 }, {}, { size: null }].map(inUse), [undefined, undefined, ['size'], ['size']]);
});
