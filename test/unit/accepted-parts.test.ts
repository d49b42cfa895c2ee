import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ruleVerdicts } from '../../src/compare/accepted-parts.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { parseIgnoreFile } from '../../src/compare/ignore-file.ts';
import { pinFor } from '../../src/compare/pins.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { refOf } from '../../src/manifest/object.ts';
import { withAcceptedRules } from '../../src/revert/ignore-file-edit.ts';

const object = (apiVersion, kind, fields) => ({ apiVersion, kind, metadata: { name: 'web' }, ...fields });
const role = (...rules) => object('rbac.authorization.k8s.io/v1', 'Role', { rules });
const grant = (resource, more = {}) => ({ apiGroups: [''], resources: [resource], verbs: ['get'], ...more });
const policy = (...ingress) => object('networking.k8s.io/v1', 'NetworkPolicy', { spec: { ingress } });
const selecting = (matchLabels) =>
  object('networking.k8s.io/v1', 'NetworkPolicy', { spec: { podSelector: { matchLabels } } });
const pod = (...containers) => object('v1', 'Pod', { spec: { containers } });
const annotated = (annotations) => object('v1', 'ConfigMap', { metadata: { name: 'web', annotations } });
const [pods, secrets, named] = [grant('pods'), grant('secrets'), grant('secrets', { resourceNames: ['tls'] })];
const [app, sidecar] = ['app', 'proxy'].map((name) => ({ name, image: `${name}:1` }));
const [ports, from] = [[{ port: 80 }], [{ podSelector: { matchLabels: { app: 'web' } } }]];
const deleting = { verbs: ['get', 'delete'] };
const withEnv = (...names) => pod({ ...app, env: names.map((name) => ({ name, value: 'on' })) });

function driftOf(text, recorded, live) {
  const findings = findChanges(recorded, live, 'second');
  const verdictOn = ruleVerdicts(parseIgnoreFile(text, 'f'), 'web', refOf(live), findings);
  return findings.map((finding) => ({ finding, ...verdictOn(finding) })).filter(({ rule }) => !rule);
}

function accepting(text, recorded, live) {
  const drift = driftOf(text, recorded, live);
  const rules = drift.map(({ finding }) => ({ kind: live.kind, path: formatPath(finding.path), ...pinFor(finding) }));
  const ended = drift.flatMap(({ ended }) => ended.flatMap(({ rules }) => rules.map(({ pinned }) => pinned)));
  return withAcceptedRules(text, 'f', rules, undefined, ended);
}

const EMPTY = 'version: 2';
for (const [what, recorded, accepted, later, isDrift] of [
  ['an added rule loses its names', role(pods), role(pods, named), role(pods, secrets), true],
  ['an added rule loses its peers', policy(), policy({ ports, from }), policy({ ports }), true],
  [
    'a sidecar loses its guard',
    pod(app),
    pod(app, { ...sidecar, securityContext: { runAsNonRoot: true } }),
    pod(app, sidecar),
    true,
  ],
  ['an added map loses a key', selecting(), selecting({ app: 'web', tier: 'db' }), selecting({ app: 'web' }), true],
  ['a changed rule loses the names that came with the change', role(pods), role(named), role(secrets), true],
  [
    'a change goes to another rule at the same position',
    role(pods, secrets),
    role({ ...pods, ...deleting }, secrets),
    role({ ...secrets, ...deleting }, pods),
    true,
  ],
  [
    'a wider rule takes the position of one that went',
    role(pods),
    role(pods, named, secrets),
    role(pods, secrets),
    true,
  ],
  ['a rule changes beside an accepted removal', role(named), role(secrets), role({ ...secrets, ...deleting }), true],
  ['one of two added rules goes', role(pods), role(pods, named, grant('services')), role(pods, named), false],
  ['one of two added variables goes', pod(app), withEnv('A', 'B'), withEnv('A'), false],
  ['one of two added annotations goes', annotated(), annotated({ a: 'on', b: 'on' }), annotated({ a: 'on' }), false],
  [
    "one of two edits of the chart's container goes",
    pod(app),
    pod({ ...app, image: 'app:2', tty: true }),
    pod({ ...app, tty: true }),
    false,
  ],
]) {
  test(`${isDrift ? 'drift again' : 'still accepted'}: ${what}`, () => {
    const text = accepting(EMPTY, recorded, accepted);
    assert.deepEqual(driftOf(text, recorded, accepted), []);
    assert.equal(driftOf(text, recorded, later).length > 0, isDrift);
    assert.deepEqual(driftOf(accepting(text, recorded, later), recorded, later), []);
  });
}

test('the whole element is drift, with the field that went, and accepting it drops the rule of that field', () => {
  const text = accepting(EMPTY, role(pods), role(pods, named));
  assert.deepEqual(
    driftOf(text, role(pods), role(pods, secrets)).map(({ note }) => note),
    Array(3).fill('accepted only together with rules[1].resourceNames, which has lost its accepted value'),
  );
  assert.equal(accepting(text, role(pods), role(pods, secrets)), accepting(EMPTY, role(pods), role(pods, secrets)));
});
