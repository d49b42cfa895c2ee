import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isOnlyOfFailures, lastingHooksOfFailures } from '../../src/drift/failed-only.ts';
import { driftOfLastingHook } from '../../src/drift/hook-drift.ts';
import { configMap, deployment, job } from '../support/objects.ts';
import { hookOf, liveOf, placed, storedRevision } from '../support/snapshots.ts';

function ran(object, from, events = 'pre-install,pre-upgrade') {
  const entry = hookOf(object, events);
  return { ...entry, hook: { ...entry.hook, ...(from && { phase: 'Succeeded', ran: { from, to: from } }) } };
}

function stored(number, status, hooks = [], description = '') {
  const one = storedRevision([deployment()], { number, status, hooks, description, created: number * 100 });
  return { ...one, revision: { ...one.revision, description } };
}

test('a hook that no pod names is held against the last run of a revision that succeeded', async () => {
  const run = (value, from, events) => [ran(configMap('rules', { value }), from, events)];
  const [installed, failed] = [stored(1, 'superseded', run('a', 1)), stored(2, 'failed', run('b', 2))];
  const rolledBack = stored(3, 'deployed', run('a', 1), 'Rollback to 1');
  const cases = {
    'after a failed upgrade': [[stored(1, 'deployed', run('a', 1)), failed], 'a'],
    'after its rollback': [[installed, failed, rolledBack], 'a'],
    'where the failure is marked superseded': [
      [installed, stored(2, 'superseded', run('b', 2), 'Upgrade "app" failed: timeout'), rolledBack],
      'a',
    ],
    'where only the failure ran it': [[stored(1, 'deployed', run('a', 0, 'pre-upgrade')), failed], 'a'],
    'not after the rollback of a good upgrade': [[installed, stored(2, 'superseded', run('b', 2)), rolledBack]],
    'not where a failed install made it': [
      [stored(1, 'failed', run('b', 1, 'pre-install')), stored(2, 'deployed', run('a', 0, 'pre-install'))],
    ],
  };
  for (const [name, [revisions, wanted]] of Object.entries(cases)) {
    const current = revisions.find(({ record }) => record.status === 'deployed');
    const [{ hook, object }] = current.hooks;
    const { entry } = await driftOfLastingHook(
      { hook, object: placed(object), live: liveOf(failed.hooks[0].object, { manager: 'helm' }) },
      {},
      {
        current,
        history: async () => ({ revisions, unreadable: [] }),
        driftOf: async ({ object, live }) => ({
          findings: object.data.value === live.data.value ? [] : [{ path: ['data', 'value'], change: 'modified' }],
        }),
      },
    );
    assert.equal(entry?.object.data.value, wanted, name);
  }
});

test('a failed upgrade leaves the hooks that it ran, unless they serve only its tasks', () => {
  const task = job();
  task.spec.template.spec.containers[0].envFrom = [{ configMapRef: { name: 'script' } }];
  const hooks = [ran(configMap('rules'), 2), ran(configMap('script'), 2), ran(task, 2), ran(configMap('late'), 0)];
  const current = stored(1, 'deployed');
  const left = (status) => [...lastingHooksOfFailures({ revisions: [current, stored(2, status, hooks)] }, current)];
  assert.deepEqual(left('failed'), [hooks[0].object]);
  assert.deepEqual(left('superseded'), []);
});

test('an object is of failures alone only if no revision that succeeded can have had it', () => {
  const [good, failed] = [stored(4, 'superseded'), stored(5, 'failed')];
  for (const [created, sources, expected] of [
    [500, [failed], true],
    [500, [good, failed], false],
    [300, [failed], false],
  ]) {
    const listings = sources.map((source) => ({ source }));
    assert.equal(isOnlyOfFailures(liveOf(configMap(), { created }), listings, { revisions: [good, failed] }), expected);
  }
});
