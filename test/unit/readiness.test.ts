import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gaveUpWaiting } from '../../src/helm/failure.ts';
import { cleanLines } from '../../src/readiness/diagnosis.ts';
import { endInEvents } from '../../src/readiness/expired-jobs.ts';
import { faultOf } from '../../src/readiness/faults.ts';
import { MinimumUptime, shouldGiveUp } from '../../src/readiness/tracker.ts';
import { verdictOf } from '../../src/readiness/verdict.ts';
import { Masker } from '../../src/secrets/masker.ts';

const object = (type, status, spec = {}) => {
  const [apiVersion, kind] = type.split(' ');
  return {
    apiVersion,
    kind,
    metadata: { name: 'x', uid: '1', generation: 2 },
    spec,
    status: { observedGeneration: 2, ...status },
  };
};
const condition = (type, status, more = {}) => ({ conditions: [{ type, status, ...more }] });
const pods = (replicas, updatedReplicas, readyReplicas) => ({
  replicas,
  updatedReplicas,
  readyReplicas,
  availableReplicas: readyReplicas,
});
const [DEPLOYMENT, STATEFUL_SET, WIDGET] = ['apps/v1 Deployment', 'apps/v1 StatefulSet', 'example.com/v1 Widget'];

const VERDICTS = [
  ['a rollout that is done', 'ready', DEPLOYMENT, pods(1, 1, 1)],
  ['a status from before the change', 'waiting', DEPLOYMENT, { ...pods(1, 1, 1), observedGeneration: 1 }],
  ['an old pod that stands in for a new one', 'waiting', DEPLOYMENT, pods(2, 1, 1)],
  [
    'a rollout past its deadline',
    'failed',
    DEPLOYMENT,
    condition('Progressing', 'False', { reason: 'ProgressDeadlineExceeded' }),
  ],
  ['a paused Deployment', 'ready', DEPLOYMENT, {}, { paused: true }],
  ['a StatefulSet with an old pod', 'waiting', STATEFUL_SET, pods(3, 2, 3), { replicas: 3 }],
  [
    'one whose partition keeps that pod',
    'ready',
    STATEFUL_SET,
    pods(3, 2, 3),
    { replicas: 3, updateStrategy: { rollingUpdate: { partition: 1 } } },
  ],
  ['one that is updated on delete', 'ready', STATEFUL_SET, pods(1, 0, 1), { updateStrategy: { type: 'OnDelete' } }],
  ['a DaemonSet that no node wants', 'ready', 'apps/v1 DaemonSet', { desiredNumberScheduled: 0 }],
  ['a Job that has only started', 'waiting', 'batch/v1 Job', { active: 1 }],
  ['a suspended Job', 'ready', 'batch/v1 Job', {}, { suspend: true }],
  ['a failed Pod', 'failed', 'v1 Pod', { phase: 'Failed' }],
  ['an unbound claim', 'waiting', 'v1 PersistentVolumeClaim', { phase: 'Pending' }],
  ['an APIService that is down', 'waiting', 'apiregistration.k8s.io/v1 APIService', condition('Available', 'False')],
  [
    'a CRD whose names clash',
    'failed',
    'apiextensions.k8s.io/v1 CustomResourceDefinition',
    condition('NamesAccepted', 'False'),
  ],
  ['a custom resource that reports nothing', 'ready', WIDGET, {}],
  ['one that is not Ready', 'waiting', WIDGET, condition('Ready', 'False')],
  ['one that was Ready before the change', 'waiting', WIDGET, condition('Ready', 'True', { observedGeneration: 1 })],
  ['one that has stalled', 'failed', WIDGET, condition('Stalled', 'True')],
];

for (const [title, state, ...parts] of VERDICTS) {
  test(`${title} is ${state}`, () => assert.equal(verdictOf(object(...parts)).state, state));
}

test('a fault is given longer while something else is starting, and for ever while a node is on its way', () => {
  const history = { lastedMs: 20_000, failures: 2, recentFailures: 1, othersStarting: false };
  assert.equal(shouldGiveUp({ kind: 'crash-loop' }, history), true);
  assert.equal(shouldGiveUp({ kind: 'crash-loop' }, { ...history, othersStarting: true }), false);
  assert.equal(shouldGiveUp({ kind: 'crash-loop' }, { ...history, recentFailures: 0 }), false);
  const pending = object('v1 Pod', condition('PodScheduled', 'False', { reason: 'Unschedulable' }));
  const late = { ...history, failures: 0, lastedMs: 600_000 };
  assert.equal(shouldGiveUp(faultOf(pending), late), true);
  assert.equal(shouldGiveUp(faultOf(pending, [{ reason: 'TriggeredScaleUp' }]), late), false);
});

test("a container without a probe is believed only after a moment, whatever the node's clock says", () => {
  const pod = (startedAt, container = {}) =>
    object(
      'v1 Pod',
      { containerStatuses: [{ name: 'app', state: { running: { startedAt: new Date(startedAt).toISOString() } } }] },
      { containers: [{ name: 'app', ...container }] },
    );
  assert.equal(new MinimumUptime().isTooRecent(pod(0), 1000), true);
  assert.equal(new MinimumUptime().isTooRecent(pod(0), 60_000), false);
  assert.equal(new MinimumUptime().isTooRecent(pod(0, { readinessProbe: {} }), 1000), false);
  const uptime = new MinimumUptime();
  assert.deepEqual(
    [0, 6000].map((now) => uptime.isTooRecent(pod(3_600_000), now)),
    [true, false],
  );
});

test('neither a colour nor the cut of a long line lets a secret through', () => {
  const masker = new Masker();
  masker.learnSecret('correct-horse-1');
  const [coloured, long, bell] = cleanLines(
    `correct-\x1b[1mhorse-1\r\n${'x'.repeat(390)}correct-horse-1${'y'.repeat(50)}\n\x07`,
    masker,
  );
  assert.deepEqual([coloured, long.slice(390), bell], ['(masked)', '(masked)yy...', '\\u0007']);
});

test("each of Helm's ways to report the end of its wait counts as not ready", () => {
  const waits = [
    'timed out waiting for the condition',
    'context deadline exceeded',
    'client rate limiter Wait returned an error: rate: Wait(n=1) would exceed context deadline',
  ];
  assert.deepEqual([...waits, 'cannot patch "web"'].map(gaveUpWaiting), [true, true, true, false]);
});

test('a Job that its TTL removed is ready only if an event of that very Job says so', () => {
  const event = (uid, reason, second) => ({
    involvedObject: { uid },
    reason,
    lastTimestamp: `2030-01-01T00:00:0${second}Z`,
  });
  const earlier = [event('old', 'SuccessfulCreate', 0), event('old', 'Completed', 1)];
  const started = event('new', 'SuccessfulCreate', 2);
  const rows = [
    [[started, event('new', 'Completed', 3)], undefined, 'ready'],
    [[event('new', 'BackoffLimitExceeded', 3), ...earlier], undefined, 'failed'],
    [[started, event('new', 'DeadlineExceeded', 3)], 'new', 'failed'],
    [[...earlier, started], undefined, undefined],
    [earlier, 'new', undefined],
    [[], undefined, undefined],
  ];
  for (const [events, uid, state] of rows) assert.equal(endInEvents(events, uid)?.state, state);
});

test('a custom resource without Ready goes by Available', () => {
  const stateOf = (status) => verdictOf(object('a.io/v1 Db', condition('Available', status))).state;
  assert.deepEqual(['True', 'False'].map(stateOf), ['ready', 'waiting']);
});
