import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isFromLastRunOfHook, ownershipOf } from '../../src/release/ownership.ts';
import { configMap } from '../support/objects.ts';
import { hookOf, liveOf, ownLive, RELEASE, storedRevision } from '../support/snapshots.ts';

const plain = configMap();
const OTHER = { name: 'other', namespace: 'shop' };
const withAnnotations = (annotations) => configMap('settings', {}, { annotations });
const inManifest = (options = {}, object = plain) => ({
  object,
  origin: 'manifest',
  source: storedRevision([object], options),
});
const { object: hookObject, hook } = hookOf(plain, 'pre-install');
const asHook = (source) => ({ object: hookObject, hook, origin: 'hook', source });
const later = (status = 'deployed') => storedRevision([], { number: 2, created: 200, status }).record;
const dropped = [inManifest({ endedBy: later() })];
const writtenBy = (manager, operation, subresource?) =>
  ownLive(plain, { managedFields: [{ manager, operation, subresource }] });

const CASES = {
  ours: {
    'dropped, and edited by hand': [writtenBy('kubectl-edit', 'Update'), dropped],
    'dropped, with a status that a controller applies': [writtenBy('operator', 'Apply', 'status'), dropped],
    'still listed, whoever applies it': [writtenBy('kubectl', 'Apply'), [inManifest()]],
    'its marks': [ownLive(plain), []],
    'its marks, whoever else lists it': [ownLive(plain), [], [inManifest({ release: OTHER })]],
    'no marks, but Helm wrote it for the current revision': [liveOf(plain, { manager: 'helm' }), [inManifest()]],
    'no marks, and older than its record, as after helm-2to3': [liveOf(plain, { created: 50 }), [inManifest()]],
    'the current Helm 2 revision': [liveOf(plain, { created: 500 }), [inManifest({ storage: 'helm2' })]],
    'a superseded Helm 2 revision, from before its end': [
      liveOf(plain, { created: 150 }),
      [inManifest({ storage: 'helm2', endedBy: later() })],
    ],
    'another release that failed over it': [
      liveOf(plain, { manager: 'helm' }),
      [inManifest()],
      [inManifest({ release: OTHER, status: 'failed', created: 300 })],
    ],
    'the policy "delete" under Helm 2': [
      liveOf(withAnnotations({ 'helm.sh/resource-policy': 'delete' })),
      [inManifest({ storage: 'helm2' })],
    ],
  },
  kept: {
    "Helm's policy, on the live object alone": [
      ownLive(withAnnotations({ 'helm.sh/resource-policy': 'keep' })),
      [inManifest()],
    ],
    "Helm's policy, in the manifest alone": [
      ownLive(plain),
      [inManifest({}, withAnnotations({ 'helm.sh/resource-policy': 'keep' }))],
    ],
    'any value of it under Helm 3': [ownLive(withAnnotations({ 'helm.sh/resource-policy': 'delete' })), [inManifest()]],
    "werf's policy": [ownLive(withAnnotations({ 'werf.io/resource-policy': 'keep' })), []],
    'shared under nelm': [
      liveOf(withAnnotations({ 'werf.io/ownership': 'anyone' }), { manager: 'helm' }),
      [inManifest()],
    ],
  },
  hook: {
    'a stored hook': [liveOf(hookObject), [asHook(storedRevision([]))]],
    'what an uninstall left, for a hook that is only rendered': [liveOf(hookObject, { manager: 'helm' }), [asHook()]],
  },
  'other-release': {
    "another release's marks": [liveOf(plain, { markedBy: OTHER }), [inManifest()]],
    'the marks of a namesake in another namespace': [
      liveOf(plain, { markedBy: { ...RELEASE, namespace: 'flux' } }),
      [inManifest()],
    ],
    'listed by a failed Helm 2 revision, and made later by another release': [
      liveOf(plain, { created: 300 }),
      [inManifest({ storage: 'helm2', status: 'failed' })],
      [inManifest({ storage: 'helm2', release: OTHER, created: 300 })],
    ],
    "another release's hook": [
      liveOf(hookObject, { manager: 'helm' }),
      [asHook()],
      [asHook(storedRevision([], { release: OTHER }))],
    ],
  },
  nobody: {
    'listed nowhere': [liveOf(plain), []],
    "a hook's name alone": [liveOf(plain), [asHook(storedRevision([]))]],
    'made by hand with the annotation, for a hook that is only rendered': [liveOf(hookObject), [asHook()]],
  },
  unknown: {
    'dropped, and applied by another tool': [writtenBy('kubectl', 'Apply'), dropped],
    'dropped, and synced by Argo CD': [writtenBy('argocd-controller', 'Update'), dropped],
    'dropped, and labelled by another tool': [
      ownLive(plain, { labels: { 'app.kubernetes.io/managed-by': 'kustomize' } }),
      dropped,
    ],
    'dropped, and adopted by an operator': [ownLive(plain, { ownerReferences: [{ kind: 'App', name: 'a' }] }), dropped],
    'made anew by hand': [liveOf(plain, { created: 150 }), [inManifest()]],
    'dropped by a later revision': [liveOf(plain, { manager: 'helm' }), [inManifest({ endedBy: later() })]],
    'older than the revision that failed': [liveOf(plain, { created: 10 }), [inManifest({ status: 'failed' })]],
    'the cause of the failure': [
      liveOf(plain),
      [inManifest({ storage: 'helm2', status: 'failed', description: 'configmaps "settings" already exists' })],
    ],
    'made after a Helm 2 revision was superseded': [
      liveOf(plain, { created: 250 }),
      [inManifest({ storage: 'helm2', endedBy: later() })],
    ],
    'there after a Helm 2 delete': [liveOf(plain), [inManifest({ storage: 'helm2', endedBy: later('uninstalled') })]],
  },
};

for (const [verdict, cases] of Object.entries(CASES)) {
  for (const [name, [live, listings, others = []]] of Object.entries(cases)) {
    test(`${verdict}: ${name}`, () => assert.equal(ownershipOf(live, RELEASE, { listings, others }).verdict, verdict));
  }
}

for (const [name, metadata, expected] of [
  ['is older than the record', { resourceVersion: '9' }, true],
  ['was made anew after the record', { resourceVersion: '11' }, false],
  ['was edited later', { resourceVersion: '11', managedFields: [{ time: '2026-01-01T00:05:00Z' }] }, true],
]) {
  test(`a hook's object from the second of its last run, which ${name}, is ${expected ? '' : 'not '}from that run`, () => {
    const creationTimestamp = '2026-01-01T00:00:00Z';
    const second = Date.parse(creationTimestamp);
    const listing = {
      hook: { ran: { from: second + 100, to: second + 200 } },
      source: { record: { object: { metadata: { resourceVersion: '10' } } } },
    };
    assert.equal(isFromLastRunOfHook({ metadata: { creationTimestamp, ...metadata } }, listing), expected);
  });
}
