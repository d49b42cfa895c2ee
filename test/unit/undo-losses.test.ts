import assert from 'node:assert/strict';
import { test } from 'node:test';
import { undoOfFlux } from '../../src/declared/flux/upgrade.ts';
import { syncSettingsOf } from '../../src/declared/helmfile-args.ts';
import { deletedByUndo } from '../../src/preview/undo.ts';

const claim = (name, annotations) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name, namespace: 'shop', annotations },
});

test('an undo deletes what the run adopts, unless the policy that it reads keeps that', () => {
  const keep = { 'helm.sh/resource-policy': 'keep' };
  const set = {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name: 'db', namespace: 'shop' },
    spec: {
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
      volumeClaimTemplates: [{ metadata: { name: 'data' } }],
    },
  };
  const targets = [
    { object: claim('new') },
    { object: claim('adopted'), live: claim('adopted') },
    { object: claim('kept', keep), live: claim('kept') },
    { object: claim('marked'), live: claim('marked', keep) },
    { object: claim('own'), live: claim('own'), recorded: claim('own') },
    { object: set },
  ];
  for (const [operation, action, lost] of [
    ['upgrade', 'rollback', 'adopted data-db-0'],
    ['install', 'rollback', 'adopted marked own data-db-0'],
    ['upgrade', 'uninstall', 'adopted marked own data-db-0'],
    ['upgrade', 'cleanup', 'data-db-0'],
    ['install', 'cleanup', ''],
  ]) {
    const upgrade = { operation, targets, request: { apply: { takeOwnership: true } } };
    const deleted = deletedByUndo(upgrade, { action }, [claim('data-db-0')]);
    assert.equal(deleted.map(({ metadata }) => metadata.name).join(' '), lost, `${operation} ${action}`);
  }
});

test('the settings of Flux and helmfile say how a failure is undone', () => {
  const remediation = { retries: 1 };
  for (const [operation, settings, action] of [
    ['install', { remediation }, 'uninstall'],
    ['upgrade', { remediation }, 'rollback'],
    ['upgrade', { remediation: { remediateLastFailure: true, strategy: 'uninstall' } }, 'uninstall'],
    ['upgrade', { remediation: { strategy: 'uninstall' } }],
    ['upgrade', { remediation, strategy: { name: 'RetryOnFailure' } }],
    ['upgrade', { cleanupOnFail: true }, 'cleanup'],
  ])
    assert.equal(undoOfFlux({ spec: { [operation]: settings } }, operation)?.action, action);
  for (const [release, defaults, action] of [
    [{}, { atomic: true }, 'rollback'],
    [{ atomic: false }, { atomic: true }],
    [{}, { syncArgs: ['--rollback-on-failure'] }, 'rollback'],
    [{ cleanupOnFail: true }, {}, 'cleanup'],
  ])
    assert.equal(syncSettingsOf(release, defaults).undo?.action, action);
});
