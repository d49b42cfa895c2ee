import assert from 'node:assert/strict';
import { test } from 'node:test';
import { terminatingObjects } from '../../src/health/terminating.ts';
import { claim, map } from '../support/delete.ts';

const deleted = (object) => ({
  object,
  live: { ...object, metadata: { ...object.metadata, deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: ['a/b'] } },
});

test('an object that only a finalizer holds is a warning, and a claim says what is at stake', () => {
  const observed = [deleted(claim('data')), deleted(map('held')), { object: map('sound'), live: map('sound') }];
  assert.deepEqual(
    terminatingObjects({ observed }).map(({ severity, object, message }) => `${severity} ${object}: ${message}`),
    [
      'warning PersistentVolumeClaim/data: it has been deleted, and only a/b still holds it; its data goes when the last pod that mounts it stops',
      'warning ConfigMap/held: it has been deleted, and only a/b still holds it',
    ],
  );
});
