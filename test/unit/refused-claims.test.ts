// What `assess` makes of the claims that controllers will make for a workload's pods.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assess } from '../../src/risk/assess.ts';
import { findRefusedClaims } from '../../src/risk/needs/refused-claims.ts';
import { toRiskResult } from '../../src/risk/risk.ts';
import { rulingOn } from '../../src/risk/rulings.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { statefulSet } from '../support/delete.ts';
import { deployment } from '../support/objects.ts';
import { liveOf, ownLive, placed, RELEASE, resourceOf } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const running = (object) => ({ ...ownLive(object), status: { replicas: 1 } });
const creates = (object) => ({
  action: 'create',
  object: placed(object),
  after: placed(object),
  resource: resourceOf(object),
});
const updates = (from, to) => ({ action: 'update', object: placed(to), before: running(from), after: running(to) });
const recreates = (from, to) => ({ ...updates(from, to), action: 'recreate', orphans: true });

const template = (name, storageClassName?) => ({
  metadata: { name },
  spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage: '1Gi' } } },
});
const db = (replicas, volumeClaimTemplates = [template('data')]) => statefulSet({ replicas, volumeClaimTemplates });
const onFast = db(1, [template('data', 'fast')]);
const withLog = db(1, [template('data'), template('log')]);
const scratching = (replicas, image = 'web:1') =>
  deployment({
    spec: { replicas },
    container: { image },
    pod: { volumes: [{ name: 'tmp', ephemeral: { volumeClaimTemplate: { spec: template('').spec } } }] },
  });
const core = (kind, name, fields = {}) => ({ apiVersion: 'v1', kind, metadata: { name }, ...fields });
const claim = (name) => core('PersistentVolumeClaim', name, { spec: template('').spec });
const quota = (key, hard, used = '0') =>
  liveOf(core('ResourceQuota', 'team', { spec: { hard: { [key]: hard } }, status: { used: { [key]: used } } }));
const TWO_GI = quota('requests.storage', '2Gi');
const FULL = quota('requests.storage', '1Gi', '1Gi');
const SMALL = liveOf(
  core('LimitRange', 'small', { spec: { limits: [{ type: 'PersistentVolumeClaim', max: { storage: '500Mi' } }] } }),
);
const storageClass = (name, isDefault = false) => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name, annotations: { 'storageclass.kubernetes.io/is-default-class': String(isDefault) } },
});
const volume = (storage) =>
  core('PersistentVolume', 'disk', { spec: { ...template('', 'fast').spec, capacity: { storage } } });
const denies = () => ({ outcome: 'denied', reason: 'no' });

/** A title, the effects, the live objects, the ruling and message, and the server. */
const ROWS = [
  ['all replicas count', [creates(db(3))], [TWO_GI], /^refused ResourceQuota\/team .* requests.storage to 2Gi/],
  ['they fit', [creates(db(2))], [TWO_GI]],
  ["not beside the chart's own claim", [creates(claim('files')), creates(db(2))], [TWO_GI], /^refused/],
  ['their number', [creates(db(2))], [quota('persistentvolumeclaims', '1')], /^refused/],
  [
    'the quota of the default class',
    [creates(db(2))],
    [storageClass('fast', true), quota('fast.storageclass.storage.k8s.io/requests.storage', '1Gi')],
    /^refused/,
  ],
  ['claims that are there already', [creates(db(1))], [FULL, liveOf(claim('data-db-0'))]],
  ['more replicas', [updates(db(1), db(2))], [FULL], /^warning ResourceQuota/],
  ['a new template for running pods', [recreates(db(1), withLog)], [FULL], /^refused its old pods would stop/],
  ['no new claim', [updates(db(1), db(1))], [FULL, SMALL], undefined, assert.fail],
  ['ephemeral volumes', [creates(scratching(3))], [TWO_GI], /^refused/],
  ['which new pods take over', [updates(scratching(1), scratching(1, 'web:2'))], [FULL], undefined, assert.fail],
  ['a LimitRange', [creates(db(1))], [SMALL], /^refused LimitRange\/small .* at most 500Mi/],
  ['a policy', [creates(db(1))], [], /^refused the API server would refuse the claims of its pods: no/, denies],
  ["which refuses today's claims too", [updates(db(1), db(2))], [], /^warning .* may be refused/, denies],
  ['an absent class', [creates(onFast)], [], /^warning .*StorageClass\/fast does not exist/],
  ['which the chart brings', [{ ...creates(storageClass('fast')), after: storageClass('fast') }, creates(onFast)], []],
  ['with a free volume', [creates(onFast)], [volume('1Gi')]],
  ['that is too small', [creates(onFast)], [volume('1Mi')], /^warning/],
  ['no default class', [creates(claim('files'))], [storageClass('fast')], /^warning .*none is the default/],
];

for (const [title, effects, objects, expected, trySample] of ROWS)
  test(title, () => {
    const audience = { command: 'install', namespace: RELEASE.namespace, masker: new Masker() };
    const lines = assess(effects, { ...surroundingsOf({ objects }), trySample }, [findRefusedClaims]).map(
      (risk) => `${rulingOn(risk, { command: 'install', flags: [] })} ${toRiskResult(risk, audience).message}`,
    );
    assert.equal(lines.length, expected ? 1 : 0, lines.join('\n'));
    if (expected) assert.match(lines[0], expected);
  });
