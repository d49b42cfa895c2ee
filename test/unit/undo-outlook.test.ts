// What `--atomic` says of its undo before the first write, and when going back strands no data.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { foreseeUndo } from '../../src/install/checks/undo-outlook.ts';
import { readinessLabels } from '../../src/release/revision-labels.ts';
import { assess } from '../../src/risk/assess.ts';
import { findStrandedData } from '../../src/risk/needs/stranded.ts';
import { rulingOn } from '../../src/risk/rulings.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { statefulSet } from '../support/delete.ts';
import { configMap, customKind, deployment } from '../support/objects.ts';
import { liveOf, ownLive, placed, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const claim = (name, storage = '1Gi') => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name },
  spec: { resources: { requests: { storage } } },
});
const CLAIMS = ['data', 'data-db-0', 'data-db-1'].map((name) => ({
  ...liveOf(claim(name)),
  status: { phase: 'Bound' },
}));
const onData = (image = 'mysql:5.7') =>
  deployment({
    container: { image, volumeMounts: [{ name: 'data', mountPath: '/data' }] },
    pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] },
  });
const db = (replicas, policy?) => statefulSet({ replicas, persistentVolumeClaimRetentionPolicy: policy });
const { crd } = customKind();
const [first] = crd.spec.versions;
const storing = (storage) => ({
  ...crd,
  spec: { ...crd.spec, versions: [first.name, 'v9'].map((name) => ({ ...first, name, storage: name === storage })) },
});

for (const [title, old, next, expected, flags] of [
  ['a new image', onData(), onData('mysql:5.8')],
  ['a new major version', onData(), onData('mysql:8.0'), /^if --atomic undoes .* from major version 8 to 5/],
  ['a new storage version', crd, storing('v9'), /^--atomic will not undo a failure: .* drops v9/],
  ['a version that is only served', crd, storing(first.name)],
  ['a claim that grows', claim('data'), claim('data', '2Gi'), /cannot undo this: .* cannot shrink from 2Gi/],
  ['a sealed ConfigMap', configMap('a', { k: '1' }), { ...configMap('a', { k: '2' }), immutable: true }, /immutable/],
  ['a newly mounted claim', deployment(), onData(), /once the new pods have been ready: .* stays behind/],
  ['a new claim', undefined, claim('files')],
  ['a new owner of older claims', undefined, db(2, { whenDeleted: 'Delete' }), /will not undo .*data-db-0.*data-db-1/],
  ['their loss allowed', undefined, db(1, { whenDeleted: 'Delete' }), /^if --atomic undoes/, { allowDataLoss: true }],
  ['a new StatefulSet that retains them', undefined, db(1)],
  ['more replicas', db(1), db(2)],
  [
    'whose claims would go',
    db(1, { whenScaled: 'Delete' }),
    db(2, { whenScaled: 'Delete' }),
    /will not .*: data-db-1$/,
  ],
])
  test(`the undo of ${title}`, () => {
    const current = storedRevision(old ? [old] : []);
    const live = old && { ...ownLive(old), status: old === crd ? { storedVersions: [first.name] } : {} };
    const target = { object: placed(next), resource: resourceOf(next), live, recorded: old && placed(old) };
    const request = { ...RELEASE, apply: {}, ...flags };
    const upgrade = {
      targets: [{ ...target, prediction: { stored: ownLive(next) } }],
      dropped: [],
      inspection: { current },
      method: { kind: 'patch' },
      request,
    };
    const lines = foreseeUndo(
      upgrade,
      [],
      request,
      surroundingsOf({ revisions: [current], objects: CLAIMS }),
      new Masker(),
    );
    assert.equal(lines.length, expected ? 1 : 0, lines.join('\n'));
    if (expected) assert.match(lines[0], expected);
  });

test("an undo that leaves the run's own claim behind is still refused for an older one", () => {
  const mounting = (...claims) =>
    deployment({
      container: { volumeMounts: claims.map((_, at) => ({ name: `v${at}`, mountPath: `/v${at}` })) },
      pod: { volumes: claims.map((claimName, at) => ({ name: `v${at}`, persistentVolumeClaim: { claimName } })) },
    });
  const [before, after] = [mounting('data', 'data-db-0'), mounting('a', 'b')].map((one) => ownLive(one));
  const effect = { action: 'update', object: after, before, after };
  const [risk] = assess([effect], surroundingsOf({ objects: CLAIMS }), [findStrandedData]);
  const ruling = (...made) =>
    rulingOn(risk, { command: 'install', flags: [], isMadeByThisRun: ({ metadata }) => made.includes(metadata.name) });
  assert.deepEqual([ruling('data'), ruling('data-db-0'), ruling('data', 'data-db-0')], ['refused', 'refused', 'note']);
});

const podOf = ({ spec: { template } }, ready, lastTransitionTime = '2024-01-01T00:00:00Z') => ({
  ...liveOf({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web-1', ...template.metadata }, spec: template.spec }),
  status: { startTime: '2024-01-01T00:00:00Z', conditions: [{ type: 'Ready', status: ready, lastTransitionTime }] },
});
const ROLLED_OUT = { conditions: [{ type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' }] };

for (const [title, statuses, isStranded, { pods = [], status = {}, forbidden = [] } = {}] of [
  ['failed', ['failed'], false, { pods: [podOf(onData(), 'False')] }],
  ['failed, with a ready pod', ['failed'], true, { pods: [podOf(onData(), 'True')] }],
  ['failed, with a pod that was ready', ['failed'], true, { pods: [podOf(onData(), 'False', '2024-02-01T00:00:00Z')] }],
  ['failed, but rolled out', ['failed'], true, { status: ROLLED_OUT }],
  ['failed, where pods cannot be read', ['failed'], true, { forbidden: ['Pod'] }],
  ['failed after a good one with that claim', ['deployed', 'failed'], true],
  ['is deployed', ['deployed'], true],
  ['is deployed, while the old pods still serve', ['deployed'], false, { pods: [podOf(deployment(), 'True')] }],
])
  test(`going back from a revision that mounts a claim and ${title}`, () => {
    const revisions = [
      storedRevision([deployment()], { status: 'superseded' }),
      ...statuses.map((status, index) => storedRevision([onData()], { number: index + 2, status })),
    ];
    const after = ownLive(deployment());
    const effect = { action: 'update', object: after, before: { ...ownLive(onData()), status }, after };
    const surroundings = surroundingsOf({ revisions, objects: [...CLAIMS, ...pods], forbidden });
    const refuses = (consent) =>
      assess([effect], surroundings, [findStrandedData]).some(
        (risk) => rulingOn(risk, { flags: [], ...consent }) === 'refused',
      );
    assert.equal(refuses({ command: 'install', isMadeByThisRun: () => false }), isStranded);
    assert.ok(refuses({ command: 'rollback' }));
    const { record } = revisions.at(-1);
    record.object.metadata.labels = { ...record.object.metadata.labels, ...readinessLabels(record, false) };
    assert.ok(refuses({ command: 'install' }));
    if (statuses.at(-1) === 'failed' || !isStranded) assert.equal(refuses({ command: 'rollback' }), isStranded);
  });
