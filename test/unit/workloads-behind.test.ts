import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isBehind, workloadsBehind } from '../../src/risk/needs/selected-pods.ts';

const workload = (name: string, labels: object, apiVersion = 'apps/v1', kind = 'Deployment') => ({
  apiVersion,
  kind,
  metadata: { name, namespace: 'shop' },
  spec: { template: { metadata: { labels }, spec: {} } },
});
const service = (selector: object) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'web', namespace: 'shop' },
  spec: { selector },
});

test('the index of workloads gives what a search of them all gives', () => {
  const all = [
    workload('canary', { app: 'web' }, 'argoproj.io/v1alpha1', 'Rollout'),
    workload('web', { app: 'web', tier: 'a' }),
    workload('db', { app: 'db', tier: 'a' }),
  ];
  for (const selector of [{}, { app: 'web' }, { tier: 'a' }, { app: 'web', tier: 'a' }, { app: 'none' }])
    assert.deepEqual(
      workloadsBehind(all)(service(selector)),
      all.filter((one) => isBehind(service(selector), one)),
    );
});

test('a Service is tried only against the workloads that have its rarest label', () => {
  const all = Array.from({ length: 100 }, (_, at) => workload(`w${at}`, { release: 'shop', app: `w${at}` }));
  const behind = workloadsBehind(all);
  for (const other of all.slice(1)) Object.defineProperty(other, 'spec', { get: () => assert.fail('it was read') });
  assert.equal(behind(service({ release: 'shop', app: 'w0' })).length, 1);
});
