import assert from 'node:assert/strict';
import { test } from 'node:test';
import { pairInAnyOrder } from '../../src/compare/pairing.ts';
import { matchContexts } from '../../src/fleet/contexts.ts';
import { updateKnownDrift } from '../../src/fleet/known-drift.ts';
import { asMetrics } from '../../src/fleet/metrics.ts';
import { parseListenAddress } from '../../src/fleet/metrics-server.ts';
import { countsOf } from '../../src/fleet/release-state.ts';
import { parseLabelSelector } from '../../src/release/label-selector.ts';
import { seededRandom } from '../support/random.ts';

test('contexts come in the order of their patterns, once each', () => {
  const known = ['prod-us', 'staging', 'prod-eu', 'arn:aws:eks:eu/a.b'];
  assert.deepEqual(matchContexts(['staging', 'prod-*', 'prod-us', '*/a.b'], known), [
    'staging',
    'prod-eu',
    'prod-us',
    known[3],
  ]);
  assert.throws(() => matchContexts(['prod'], known), /matches "prod"/);
});

test('label selectors', () => {
  const labels = { team: 'web', 'example.com/tier': '', version: '12' };
  const matching = [
    'team=web',
    'team == web',
    'team!=db',
    'x!=y',
    'team in (db, web)',
    'x notin (a)',
    'team,!x',
    'example.com/tier=',
    'version>9',
    'team in (a,web),version<13',
    '!constructor',
  ];
  const others = [
    'team=db',
    'team!=web',
    'x in (a)',
    'team notin (web)',
    '!team',
    'x',
    'x=',
    'version>12',
    'team=web,x',
    'example.com/tier<1',
  ];
  assert.deepEqual(
    [...matching, ...others].filter((selector) => parseLabelSelector(selector)(labels)),
    matching,
  );
  for (const bad of ['', 'a=b,', 'a in b', 'a=b=c', '=b', 'a in (b', 'a b'])
    assert.throws(() => parseLabelSelector(bad), /no label selector/, bad);
});

test('an address without a host is loopback', () => {
  const hosts = {
    9464: '127.0.0.1',
    ':9464': '127.0.0.1',
    '0.0.0.0:9464': '0.0.0.0',
    '[::1]:9464': '::1',
    '*:9464': undefined,
  };
  for (const [text, host] of Object.entries(hosts)) assert.deepEqual(parseListenAddress(text), { host, port: 9464 });
  for (const bad of ['', 'localhost', '70000', 'http://a:1'])
    assert.throws(() => parseListenAddress(bad), /--listen takes/);
});

test("a context's name stays text in a metric", async () => {
  assert.ok(
    (await asMetrics([{ context: 'a"} 1\nb\\', releases: [] }])).includes('success{context="a\\"} 1\\nb\\\\"} 0'),
  );
});

const releaseState = (drift = {}, more = {}) => ({
  name: 'app',
  namespace: 'shop',
  objects: 3,
  drifted: new Map(Object.entries(drift).map(([name, fingerprint]) => [name, { object: { name }, fingerprint }])),
  unchecked: new Set(),
  accepted: new Set(),
  ...more,
});
const look = (states, status = 'read') => ({ status, states });

test('what a check changes about one drifted object', () => {
  const { known } = updateKnownDrift(new Map(), look([releaseState({ a: '1' })]));
  const rows = [
    ['the same', look([releaseState({ a: '1' })]), [], [1, 0]],
    ['edited again', look([releaseState({ a: '2', b: '1' })]), ['changed a', 'appeared b'], [2, 0]],
    ['reverted', look([releaseState()]), ['went a'], [0, 0]],
    ['its release deleted', look([]), ['went a', 'gone'], []],
    ['forbidden', look([releaseState({}, { unchecked: new Set(['a']) })]), [], [1, 1]],
    ['during an upgrade', look([releaseState({ b: '1' }, { isBeingWritten: true })]), [], [1, 3]],
    ['a damaged record', look([releaseState({}, { objects: 0, error: 'damaged' })]), [], [1, 3]],
    ['the cluster down', look([], 'unreachable'), [], [1, 3]],
    ['its namespace closed', look([], 'partial'), [], [1, 3]],
  ];
  for (const [name, next, events, counts] of rows) {
    const after = updateKnownDrift(known, next);
    assert.deepEqual(
      after.changes.map(({ event, object }) => (object ? `${event} ${object.name}` : event)),
      events,
      name,
    );
    assert.deepEqual(
      [...after.known.values()].map(countsOf).flatMap(({ drifted, unchecked }) => [drifted, unchecked]),
      counts,
      name,
    );
  }
  assert.deepEqual(
    updateKnownDrift(known, look([releaseState()]), new Set()),
    { known, changes: [] },
    'not yet confirmed',
  );
});

test('a new revision is an event, and drift goes for a reason', () => {
  const at = (revision, isRollback) => ({ deployed: { revision, chart: `app-${revision}.0.0`, isRollback } });
  const { known, changes } = updateKnownDrift(new Map(), look([releaseState({ a: '1' }, at(2))]));
  assert.equal(changes.length, 1);
  const rows = [
    [[releaseState({}, at(2))], ['went reverted']],
    [[releaseState({}, { ...at(2), accepted: new Set(['a']) })], ['went accepted']],
    [[releaseState({ a: '1' }, at(3))], ['upgraded 2 3']],
    [[releaseState({}, at(3))], ['upgraded 2 3', 'went upgraded']],
    [[releaseState({}, at(4, true))], ['rolled-back 2 4', 'went rolled-back']],
    [[releaseState({}, { ...at(3), isBeingWritten: true })], []],
    [[releaseState({}, at(1))], ['went uninstalled']],
    [[], ['went uninstalled', 'gone']],
  ];
  for (const [states, events] of rows)
    assert.deepEqual(
      updateKnownDrift(known, look(states)).changes.map(({ event, cause, from, to }) =>
        event === 'gone' ? event : `${event} ${cause ?? `${from.revision} ${to.revision}`}`,
      ),
      events,
    );
});

test("a chart's name and version are told apart in a metric", async () => {
  const releases = ['k8s-2-go-1.2.0-rc.1', 'web-v3.0.1'].map((chart) => ({
    name: chart,
    deployed: { revision: 1, chart },
  }));
  const labels = (await asMetrics([{ context: 'a', releases }])).match(/chart=.*(?=})/g);
  assert.deepEqual(labels, ['chart="k8s-2-go",chart_version="1.2.0-rc.1"', 'chart="web",chart_version="v3.0.1"']);
});

test('the events of any looks add up to the last whole one', () => {
  const { below, pick } = seededRandom();
  const replayed = new Set();
  let known = new Map();
  for (let round = 0; round < 500; round++) {
    const drift = Object.fromEntries(['a', 'b', 'c'].filter(() => below(2)).map((name) => [name, below(2)]));
    const whole = look([releaseState(drift)]);
    const next = pick([
      whole,
      whole,
      look([]),
      look([], 'slow'),
      look([releaseState(drift, { isBeingWritten: true })]),
    ]);
    const after = updateKnownDrift(known, next);
    known = after.known;
    for (const { event, object } of after.changes.filter(({ event }) => event !== 'gone')) {
      assert.equal(replayed.has(object.name), event !== 'appeared');
      replayed[event === 'went' ? 'delete' : 'add'](object.name);
    }
    if (next === whole) assert.deepEqual([...replayed].sort(), Object.keys(drift));
  }
});

test('a long list in another order is paired in linear work, also where it is respelt or all differs', () => {
  const { below } = seededRandom();
  const rules = Array.from({ length: 2000 }, (_, index) => ({
    group: `g${index % 40}`,
    resource: `r${index}`,
    size: '1024Mi',
  }));
  const shuffled = rules
    .map((rule) => [below(1e9), rule])
    .sort(([a], [b]) => a - b)
    .map(([, rule]) => rule);
  const rows = [
    [shuffled, 0],
    [shuffled.map((rule) => ({ ...rule, size: '1Gi', scope: '*' })), 0],
    [shuffled.slice(1), 1],
    [shuffled.map((rule) => ({ ...rule, resource: `other-${rule.resource}` })), 2000],
  ];
  for (const [other, unpaired] of rows) {
    let tries = 0;
    assert.equal(pairInAnyOrder(rules, other, (a, b) => ++tries && a.resource === b.resource).length, unpaired);
    assert.ok(tries <= rules.length * (unpaired > 1 ? 64 : 3), `${tries} tries`);
  }
});
