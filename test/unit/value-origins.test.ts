import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsPodTemplates, withAdmissionProved } from '../../src/compare/admission-proof.ts';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { judgeChanges } from '../../src/compare/findings.ts';
import { deployment } from '../support/objects.ts';

const second = (count) => new Date(count * 1000).toISOString();
const ofApp = (field) => ({
  'f:spec': { 'f:template': { 'f:spec': { 'f:containers': { 'k:{"name":"app"}': { [`f:${field}`]: {} } } } } },
});

/** A digit is the tag. m: a mirrored image, s and S: two versions of a sidecar, i: an annotation, r: a restart. */
function workload(marks) {
  const object = deployment({ container: { image: `${marks.includes('m') ? 'mirror/' : ''}web:${marks[0]}` } });
  const { template } = object.spec;
  if (/s/i.test(marks)) template.spec.containers.push({ name: 'side', image: `side:${/s/i.exec(marks)[0]}` });
  template.metadata.annotations = {
    ...(marks.includes('i') && { inject: 'y' }),
    ...(marks.includes('r') && { 'kubectl.kubernetes.io/restartedAt': 'now' }),
  };
  return object;
}

/** Revisions and rollouts are written as marks@second. A rollout without a time goes back to an earlier template. */
function sceneOf(revisions, rollouts, firstRevision = 1) {
  const parsed = (text) => text.split(' ').map((entry) => entry.split('@'));
  const writes = parsed(revisions).map(([marks, at], index) => ({
    revision: firstRevision + index,
    object: workload(marks),
    from: at * 1000,
    to: at * 1000,
  }));
  const templates = new Map();
  for (const [index, [marks, at]] of parsed(rollouts).entries()) {
    if (at) templates.set(marks, { workload: workload(marks), createdAt: at * 1000, numbers: [] });
    templates.get(marks).numbers.push(index + 1);
  }
  const { object: recorded, to, revision } = writes.at(-1);
  const live = workload(parsed(rollouts).at(-1)[0]);
  const findings = findChanges(recorded, live, 'second').map((change) => ({
    ...change,
    reason: change.path.includes('annotations') ? 'restarted' : 'admission',
  }));
  live.metadata.managedFields = [
    { manager: 'helm', operation: 'Apply', time: second(to / 1000), fieldsV1: ofApp('image') },
  ];
  const subject = { recorded, live, shape: shapeOf(live), installers: new Set(['helm']) };
  return { findings, subject, writes, revision, templates: [...templates.values()] };
}

test("a webhook's value is traced to the write with which it first came", () => {
  for (const [name, revisions, rollouts, drift, firstRevision] of [
    ['with the install', '1@10 2@50', '1ms@10 2ms@50', ''],
    ['with an edit', '1@10', '1m@10 1msi@20 1ms@30', 'side'],
    ['with an edit, before an upgrade', '1@10 2@50', '1m@10 1msi@20 1ms@30 2ms@50', 'side'],
    ['the same, all in one second', '1@10 2@10', '1m@10 1msi@10 1ms@10 2ms@10', 'side'],
    ['the same, and the upgrade renewed the sidecar', '1@10 2@50', '1@10 1s@20 2S@50', 'side'],
    ['the same, after an upgrade that changed nothing', '1@10 1@20 2@50', '1@10 1s@30 2s@50', 'side'],
    ['the same, and rolled back', '1@10 2@50 1@60', '1@10 1s@20 2s@50 1s', 'side'],
    ['with an edit that went back to an old template', '1@10 2@40', '1s@10 2@40 2s@50 1s', 'app,side'],
    ['with an upgrade', '1@10 2@50 3@60', '1@10 2s@50 3s@60', ''],
    ['the same, under a busy controller', '1@10 2@50', '1@10 2ms@70', ''],
    ['with an upgrade that left the template alone', '1@10 1@50 2@60', '1@10 1s@51 2s@60', ''],
    ['with an upgrade, after an edit was reverted', '1@10 2@50', '1@10 1s@20 1 2s@50', ''],
    ['with a pruned revision', '3@60', '1@10 2s@50 3s@60', '', 3],
    ['with a restart', '1@10 2@50', '1@10 1sr@20 2sr@50', ''],
    ['with an edit that the chart took over', '1@10 1i@50', '1@10 1si@20', ''],
    ['with a hotfix that the chart took over', '1@10 2@50', '1m@10 2m@20', ''],
    ['with the install, and again after a hotfix', '1@10', '1m@10 2m@20 1mr@30', ''],
    ['with a rollback', '1@10 2@20 1@20', '1m@10 2m@20 1m', ''],
    ['with the last of several upgrades in a second', '1@10 2@20 3@20 4@21', '1m@10 2m@20 3m@21 4m@21', ''],
    ['with a lost upgrade in that second', '1@10 2@20', '1m@10 2m@20 3m@20', 'app'],
  ]) {
    const { findings, subject, writes, templates } = sceneOf(revisions, rollouts, firstRevision);
    const evidence = { writes, templates, isHistoryComplete: true, mutated: { onCreate: true, onUpdate: true } };
    const drifted = withAdmissionProved(findings, subject, evidence).filter(({ reason }) => !reason);
    assert.equal(drifted.map(({ path }) => path[4].item.name).join(), drift, name);
  }
});

test('earlier templates are read only where there were more rollouts than the release explains', () => {
  for (const [revisions, rollouts, expected] of [
    ['1@10 2@20 2@30', '1s@10 2s@20', false],
    ['1@10 2@20', '1s@10 2s@20 2sr@30', false],
    ['1@10 1@20 1@30 2@50', '1@10 1s@40 2s@50', true],
  ]) {
    const { findings, subject, writes, revision } = sceneOf(revisions, rollouts);
    const { metadata } = subject.live;
    metadata.annotations = { 'deployment.kubernetes.io/revision': `${rollouts.split(' ').length}` };
    metadata.generation = 99;
    metadata.managedFields.push({ manager: 'autoscaler', fieldsV1: { 'f:spec': { 'f:replicas': {} } } });
    assert.equal(needsPodTemplates(findings, subject, revision, { writes }), expected, rollouts);
  }
});

test('a default that the server derived from an earlier revision is expected, unless someone set it', () => {
  const imaged = (image, imagePullPolicy) =>
    deployment({ container: { image, ...(imagePullPolicy && { imagePullPolicy }) } });
  const mounting = (image) => deployment({ pod: { volumes: [{ name: 'model', image }] } });
  const of = (apiVersion, kind) => (spec) => ({ apiVersion, kind, metadata: { name: 'web' }, spec });
  const [daemons, service] = [of('apps/v1', 'DaemonSet'), of('v1', 'Service')];
  const policy = of('networking.k8s.io/v1', 'NetworkPolicy');
  const retagged = [imaged('web:latest'), imaged('web:2'), imaged('web:2', 'Always')];
  const [onDelete, headless] = [{ type: 'OnDelete' }, { clusterIP: 'None', selector: { app: 'web' } }];
  // The revisions in their order, and then the live object.
  for (const [name, objects, verdict, manager] of [
    ['applied', retagged, 'defaulted 1'],
    ['owned by Helm 3', retagged, 'defaulted 1', 'helm'],
    ['set by a person', retagged, 'drift', 'kubectl-patch'],
    ['to latest', [imaged('web:1'), imaged('web'), imaged('web', 'IfNotPresent')], 'defaulted 1'],
    ['set by the chart since', [imaged('web'), imaged('web:1', 'Always'), ...retagged.slice(1)], 'drift'],
    ['never the default', [imaged('web:1'), ...retagged.slice(1)], 'admission'],
    [
      'an image volume',
      [{ reference: 'a' }, { reference: 'a:2' }, { reference: 'a:2', pullPolicy: 'Always' }].map(mounting),
      'defaulted 1',
    ],
    [
      'a strategy',
      [
        {},
        { updateStrategy: onDelete },
        { updateStrategy: { ...onDelete, rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } } },
      ].map(daemons),
      'defaulted 1',
    ],
    [
      'IP families',
      [{ clusterIP: 'None' }, headless, { ...headless, ipFamilyPolicy: 'RequireDualStack' }].map(service),
      'defaulted 1',
    ],
    [
      'egress rules that are switched off',
      [{}, { egress: [{}] }, { egress: [{}], policyTypes: ['Ingress'] }].map(policy),
      'drift 1',
    ],
  ]) {
    const [recorded, live] = structuredClone(objects.slice(-2));
    live.metadata.managedFields = [
      { manager: 'helm', fieldsV1: { 'f:metadata': {} } },
      ...(manager ? [{ manager, apiVersion: live.apiVersion, fieldsV1: ofApp('imagePullPolicy') }] : []),
    ];
    const others = objects.slice(0, -2).map((object, index) => ({ revision: index + 1, object }));
    const findings = judgeChanges(findChanges(recorded, live, 'second'), recorded, live, {
      storage: 'helm3',
      revision: others.length + 1,
      shape: shapeOf(live),
      autoscalers: [],
      trustedManagers: [],
      history: { others, complete: true },
    });
    const verdicts = findings.map(({ reason = 'drift', note = '' }) => [reason, ...(/\d+/.exec(note) ?? [])].join(' '));
    assert.deepEqual([...new Set(verdicts)], [verdict], name);
  }
});
