import assert from 'node:assert/strict';
import { test } from 'node:test';
import { recordedGeneration, sequelOf } from '../../src/compare/admission.ts';
import { withAdmissionProved } from '../../src/compare/admission-proof.ts';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { mutatedWrites } from '../../src/compare/mutators.ts';
import { mayBeUnrecorded } from '../../src/compare/unrecorded-writes.ts';
import { endOfOperation, mayBeAdopted, versionAtEnd, wasWrittenLate } from '../../src/drift/record-time.ts';
import { currentRecord } from '../../src/release/model.ts';
import { customKind, deployment } from '../support/objects.ts';

test('which webhooks and policies match an object', () => {
  const live = deployment({ metadata: { namespace: 'shop', labels: { tier: 'web' } } });
  const object = { recorded: live, live, plural: 'deployments', namespace: { metadata: { labels: { mesh: 'on' } } } };
  const rule = (more) => ({ apiGroups: ['apps'], resources: ['deployments'], operations: ['*'], ...more });
  const webhook = (more, selectors) => ({
    webhookConfigurations: [{ webhooks: [{ rules: [rule(more)], ...selectors }] }],
  });
  const expression = (operator, values) => ({ matchExpressions: [{ key: 'mesh', operator, values }] });
  const policies = [{ metadata: { name: 'p' }, spec: { matchConstraints: { resourceRules: [rule()] } } }];
  const bound = (matchResources) => ({ policies, bindings: [{ spec: { policyName: 'p', matchResources } }] });
  const [BOTH, NONE] = ['true true', 'false false'];
  const rows = [
    [{}, NONE],
    [webhook(), BOTH],
    [webhook({ operations: ['CREATE'] }), 'true false'],
    [webhook({ operations: ['DELETE'] }), NONE],
    [webhook({ apiGroups: [''] }), NONE],
    [webhook({ resources: ['pods', 'deployments/scale'] }), NONE],
    [webhook({ resources: ['*/*'] }), BOTH],
    [webhook({ scope: 'Cluster' }), NONE],
    [webhook({}, { objectSelector: { matchLabels: { tier: 'db' } } }), NONE],
    [webhook({}, { objectSelector: { matchLabels: { tier: 'web' } } }), BOTH],
    [webhook({}, { namespaceSelector: expression('In', ['on']) }), BOTH],
    [webhook({}, { namespaceSelector: expression('NotIn', ['on']) }), NONE],
    [webhook({}, { namespaceSelector: expression('DoesNotExist') }), NONE],
    [webhook({}, { objectSelector: expression('NotIn', ['on']) }), BOTH],
    [{ policies }, NONE],
    [bound(), BOTH],
    [bound({ namespaceSelector: { matchLabels: { mesh: 'off' } } }), NONE],
  ];
  for (const [configuration, expected] of rows) {
    const { onCreate, onUpdate } = mutatedWrites(
      { webhookConfigurations: [], policies: [], bindings: [], ...configuration },
      object,
    );
    assert.equal(`${onCreate} ${onUpdate}`, expected, JSON.stringify(configuration));
  }
});

test('what the evidence makes of a difference that only the installer, or nobody, owns', () => {
  const { make } = customKind();
  const ingress = (spec) => ({ apiVersion: 'networking.k8s.io/v1', kind: 'Ingress', metadata: { name: 'web' }, spec });
  const sized = [make({ size: 'small' }), make({ size: 'large' }), { 'f:spec': { 'f:size': {} } }];
  const respelt = [make({ every: '1h' }), make({ every: '1h0m0s' }), { 'f:spec': { 'f:every': {} } }];
  const none = { mutated: { onCreate: false, onUpdate: false } };
  const listed = [make({ to: [{ a: 1 }] }), make({ to: [{ a: 1 }, { a: 2 }] }), { 'f:spec': { 'f:to': {} } }];
  const unseen = { mutated: undefined };
  const usual = {
    isHistoryComplete: true,
    recordedGeneration: 1,
    templates: [],
    mutated: { onCreate: true, onUpdate: true },
  };
  const pruned = { isHistoryComplete: false };
  const pod = (more, container) => ({
    ...deployment(),
    spec: { template: { spec: { containers: [{ name: 'a', image: 'x:1', ...container }], ...more } } },
  });
  const unowned = (...parts) => [pod(), pod(...parts), {}];
  const policy = (more) => ({ ...ingress({ podSelector: {}, ...more }), kind: 'NetworkPolicy' });
  const applied = { ...pruned, operation: 'Apply', generation: 12 };
  const account = unowned({ serviceAccountName: 'admin' });
  const rows = [
    ['kept by its twin', account, applied, 'drift'],
    ['the same, with every revision stored', account, { operation: 'Apply' }, 'admission'],
    ['the same, on creation', account, { ...applied, generation: 1 }, 'admission'],
    ['defaulted from an earlier image', unowned({}, { imagePullPolicy: 'Always' }), applied, 'drift'],
    ['defaulted from earlier rules', [policy(), policy({ policyTypes: ['Ingress', 'Egress'] }), {}], applied, 'drift'],
    ['a field that an apply would have dropped', unowned({ priorityClassName: 'high' }), applied, 'admission'],
    ['a default that an apply would have restored', unowned({ dnsPolicy: 'Default' }), applied, 'admission'],
    ['overridden', sized, {}, 'admission'],
    ['overridden, with no webhook', sized, none, 'drift'],
    ['overridden, or left by a pruned revision', sized, pruned, 'drift'],
    ['the same, where the installer applies', sized, { ...pruned, operation: 'Apply' }, 'admission'],
    ['overridden on creation, whatever was pruned', sized, { ...pruned, generation: 1 }, 'admission'],
    ['overridden, or kept from an earlier install', sized, { mayBeAdopted: true, generation: 1 }, 'drift'],
    ['respelt, whatever was pruned', respelt, pruned, 'admission'],
    ['added by nobody, whatever was pruned', [make(), make({ a: 'b' }), {}], pruned, 'admission'],
    ['sent by the installer', [make(), make({ a: 'b' }), { 'f:spec': { 'f:a': {} } }], {}, 'drift'],
    ['overridden, or left by a deleted revision', sized, { generation: 2 }, 'drift'],
    ['overridden in each of two revisions', sized, { generation: 2, recordedGeneration: 2 }, 'admission'],
    ['in a list, or left by a deleted revision', listed, { generation: 2 }, 'drift'],
    ['overridden on creation, by an unseen webhook', sized, { ...unseen, generation: 1 }, 'admission'],
    ['rewritten, with no webhook in sight', sized, { ...unseen, generation: 2, operation: 'Apply' }, 'drift'],
    ['added by nobody, with no webhook in sight', [make(), make({ a: 'b' }), {}], unseen, 'admission'],
    ["the server's own plugin", [ingress({}), ingress({ ingressClassName: 'nginx' }), {}], none, 'admission'],
  ];
  for (const [
    name,
    [recorded, changed, fieldsV1],
    { operation = 'Update', generation, ...evidence },
    verdict,
  ] of rows) {
    const live = {
      ...changed,
      metadata: { ...changed.metadata, generation, managedFields: [{ manager: 'helm', operation, fieldsV1 }] },
    };
    const findings = findChanges(recorded, live, 'second').map((change) => ({ ...change, reason: 'admission' }));
    const subject = { recorded, live, shape: shapeOf(live), installers: new Set(['helm']) };
    const proved = withAdmissionProved(findings, subject, { ...usual, ...evidence });
    assert.deepEqual(
      proved.map(({ reason = 'drift' }) => reason),
      [verdict],
      name,
    );
  }
});

test('an object may be adopted unless a stored revision or the install made it', () => {
  const at = (minute) => new Date(minute * 60_000).toISOString();
  for (const [made, installed, expected] of [
    [60, undefined, false],
    [59, undefined, true],
    [11, at(10), false],
    [9, at(10), true],
    [30, at(10), true],
  ])
    assert.equal(mayBeAdopted({ metadata: { creationTimestamp: at(made) } }, Date.parse(at(60)), installed), expected);
});

test('a revision that found its values in place accounts for no generation', () => {
  const { make } = customKind();
  const history = { others: [{ revision: 1, object: make({ a: 1, b: 1 }) }], starts: new Map([[2, 20]]) };
  const generation = (spec, installedAt) => recordedGeneration(make(spec), 2, history, installedAt);
  assert.deepEqual(
    [generation({ a: 1, b: 2 }, 20), generation({ a: 1, b: 2 }, 19), generation({ a: 1 }, 19)],
    [2, 1, 2],
  );
});

const second = (count) => new Date(count * 1000).toISOString();

test("a value that the installer owns is a webhook's only if a stored revision's write brought it", () => {
  const [recorded, changed] = ['web:1', 'mirror/web:1'].map((image) => deployment({ container: { image } }));
  const [finding] = findChanges(recorded, changed, 'second');
  const made = (at, holds) => ({ createdAt: at * 1000, holds });
  const old = { isUntimed: true };
  for (const [name, { wroteAt = 10, generation = 2, templates = [], ...operation }, expected] of [
    ['written once', {}, false],
    ['written again since the last revision made it', { wroteAt: 11 }, true],
    ['the same, where an earlier revision made it', { wroteAt: 11, previous: recorded }, false],
    ['untimed, with a generation to spare', old, true],
    ['untimed, with none', { ...old, generation: 1 }, false],
    ['untimed, and older than the record', { ...old, endVersion: 8 }, false],
    ['untimed, and newer than the record', { ...old, endVersion: 6 }, true],
    ["in the revision's template", { ...old, templates: [made(5, false), made(10, true), made(30, true)] }, false],
    ['only in a later template', { ...old, templates: [made(10, false), made(11, true)] }, true],
    [
      'new, though the revision made no template',
      { ...old, previous: recorded, templates: [made(5, false), made(11, true)] },
      true,
    ],
  ]) {
    const managedFields = [{ manager: 'helm', time: second(wroteAt), fieldsV1: { 'f:spec': {} } }];
    const metadata = { name: 'web', creationTimestamp: second(10), generation, resourceVersion: '7', managedFields };
    const subject = { recorded, live: { ...changed, metadata }, shape: shapeOf(recorded) };
    const evidence = { lastOperation: { startedAt: 10_000, ...operation }, recordedGeneration: 1, templates };
    assert.equal(
      mayBeUnrecorded(finding, subject, evidence, ({ holds }) => holds),
      expected,
      name,
    );
  }
});

test("a write in the operation's last second is a later one where the object's version shows it", () => {
  const { make } = customKind();
  const wrote = (manager, at, subresource) => ({ manager, time: second(at), subresource, fieldsV1: { 'f:spec': {} } });
  for (const [name, { version = 9, generation, other = [], wroteAt = 10, ...evidence }, expected] of [
    ['older than the record', { version: 7 }, false],
    ['newer than the record', {}, true],
    ['newer, by the write of another manager', { other: wrote('tuner', 10) }, false],
    ['newer, and that manager wrote before', { other: wrote('tuner', 9) }, true],
    ['newer, by an edit and its revert', { version: 11 }, false],
    ['the same, by the generation', { generation: 3 }, false],
    ['newer, by a removal', { hasUntracedEdit: true }, false],
    ['written before the last second', { wroteAt: 9 }, false],
    ['newer, by its status', { generation: 1, other: wrote('operator', 11, 'status') }, false],
    ['the same, with a generation to spare', { generation: 2, other: wrote('operator', 11, 'status') }, true],
    ['the same, where it was scaled', { generation: 2, other: wrote('scaler', 9, 'scale') }, false],
  ]) {
    const [recorded, changed] = ['small', 'large'].map((size) => make({ size }));
    const helm = { manager: 'helm', time: second(wroteAt), fieldsV1: { 'f:spec': { 'f:size': {} } } };
    const metadata = { name: 'one', generation, resourceVersion: `${version}`, managedFields: [helm, other].flat() };
    const live = { ...changed, metadata };
    const subject = { recorded, live, shape: shapeOf(live), installers: new Set(['helm']) };
    const lastOperation = { startedAt: 9000, endedAt: 10_000, endVersion: 8, previous: recorded };
    const [finding] = findChanges(recorded, changed, 'second');
    const known = { lastOperation, recordedGeneration: 1, templates: [], ...evidence };
    assert.equal(
      mayBeUnrecorded(finding, subject, known, () => false),
      expected,
      name,
    );
  }
});

test('which histories show that the installer last sent what the compared revision says', () => {
  const imaged = (image, more) => deployment({ container: { image, ...more } });
  const recorded = imaged('web:1');
  const objects = { '': recorded, '*': imaged('web:2'), '+': imaged('web:1', { args: ['-v'] }), '-': undefined };
  // After a revision's status, * is another image, + a change elsewhere, - no such object, ? an unreadable record.
  // The compared revision ends at second 10, and the next starts at 20.
  for (const [name, history, verdict, wroteAt = 10] of [
    ['installed', '1:deployed', 'admission'],
    ['pruned as usual', '11:superseded* 12:deployed', 'admission'],
    ['a gap before', '1:superseded 3:failed* 4:deployed', 'admission'],
    ['rolled back after a failure', '1:superseded 2:failed* 3:deployed', 'admission'],
    ['a hook failed before the apply', '1:deployed 2:failed+', 'admission'],
    ['a hook failed after the apply', '1:deployed 2:failed+', 'admission', 20],
    ['a pending upgrade that agrees', '1:deployed 2:pending-upgrade', 'admission'],
    ['a failed upgrade without the object', '1:deployed 2:failed-', 'admission'],
    ['a failed upgrade of the field', '1:deployed 2:failed*', 'drift', 20],
    ['the same, and a retry that agrees', '1:deployed 2:failed* 3:failed', 'drift', 20],
    ['a pending rollback of the field', '1:superseded* 2:deployed 3:pending-rollback*', 'drift', 20],
    ['a gap after', '1:deployed 3:failed 4:failed', 'drift'],
    ['a gap between failures', '1:deployed 2:failed 4:failed', 'drift', 25],
    ['an unreadable record after', '1:deployed 2:failed?', 'drift'],
    ['a deleted record whose number was used again', '1:deployed 2:failed', 'drift', 15],
    ['a failed install', '1:failed', 'drift'],
    ['a pending install', '1:pending-install', 'drift'],
    ['never deployed', '1:failed* 2:failed', 'drift'],
    ['never deployed, and pruned', '3:failed 4:failed', 'drift'],
    ['a failed rollback', '1:superseded 2:superseded* 3:failed', 'drift'],
  ]) {
    const records = [...history.matchAll(/(\d+):([a-z]+(?:-[a-z]+)?)(\S?)/g)].map(([, number, status, mark]) => ({
      revision: Number(number),
      status,
      mark,
      object: objects[mark],
    }));
    const current = currentRecord({ records });
    const others = records.filter((record) => record !== current && record.mark !== '?');
    const sequel = sequelOf(current, others, records.at(-1).revision);
    if (current !== records.at(-1)) sequel.pause = { from: 10_000, to: 20_000 };

    const live = imaged('mirror/web:2');
    live.spec.template.spec.containers.push({ name: 'proxy', image: 'proxy:1' });
    const containers = { 'f:containers': { 'k:{"name":"app"}': { 'f:image': {} } } };
    const fieldsV1 = { 'f:spec': { 'f:template': { 'f:spec': containers } } };
    live.metadata.managedFields = [{ manager: 'helm', time: second(wroteAt), fieldsV1 }];
    const proved = withAdmissionProved(
      findChanges(recorded, live, 'second').map((change) => ({ ...change, reason: 'admission' })),
      { recorded, live, shape: shapeOf(live), installers: new Set(['helm']) },
      {
        sequel,
        isHistoryComplete: others.length + 1 === records.at(-1).revision,
        templates: [],
        mutated: { onCreate: true, onUpdate: true },
      },
    );
    const verdicts = Object.fromEntries(proved.map(({ change, reason = 'drift' }) => [change, reason]));
    assert.deepEqual(verdicts, { modified: verdict, added: 'admission' }, name);
  }
});

test('a deployed record that a failed upgrade wrote again does not date its revision', () => {
  const fieldsV1 = { 'f:metadata': { 'f:labels': { 'f:owner': {} } } };
  const record = (timed, modifiedAt = timed) => ({
    metadata: {
      creationTimestamp: second(100),
      resourceVersion: '7',
      labels: { owner: 'helm', modifiedAt: String(modifiedAt) },
      managedFields: [{ manager: 'helm', time: second(timed), fieldsV1 }],
    },
  });
  const payload = { storage: 'helm3', status: 'deployed', updated: second(100) };
  const slow = { ...payload, hooks: [{ events: ['pre-upgrade'], ran: { from: 100_000, to: 900_000 } }] };
  assert.deepEqual(
    [endOfOperation(record(130), payload), endOfOperation(record(9000), payload), endOfOperation(record(950), slow)],
    [130_000, 400_000, 950_000],
  );
  assert.deepEqual(
    [versionAtEnd(record(130), payload), versionAtEnd(record(130, 200), payload), versionAtEnd(record(100, 900), slow)],
    [7, undefined, 7],
  );
  assert.deepEqual([wasWrittenLate(record(950), payload), wasWrittenLate(record(950), slow)], [true, false]);
});
