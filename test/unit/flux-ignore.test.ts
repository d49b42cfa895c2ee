import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { excused, withMarkerReported } from '../../src/drift/flux-ignore.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { deployment } from '../support/objects.ts';

const metadata = { namespace: 'shop', labels: { tier: 'front' } };
const recorded = deployment({ metadata, spec: { replicas: 1 }, container: { args: ['a', 'b'] } });
const edited = (annotations) =>
  deployment({
    metadata: { ...metadata, annotations },
    spec: { replicas: 2 },
    container: { args: ['a', 'c'], image: 'other' },
  });
const APP = '/spec/template/spec/containers';
const ALL = ['args', 'b"]', 'image', 'replicas'];
const allBut = (...names) => ALL.filter((name) => !names.includes(name));

function remaining(rules, live = edited({ 'a/b': 'c' })) {
  const diff = { findings: findChanges(recorded, live, 'second') };
  const left = excused(diff, { object: recorded, live }, rules).findings.filter(({ reason }) => !reason);
  return left
    .map(({ path }) =>
      formatPath(path)
        .replace(/.*[./]/, '')
        .replace(/\[\d\]/, ''),
    )
    .sort();
}

const RULES = [
  [{ paths: ['/spec/replicas', '/absent'] }, allBut('replicas')],
  [{ paths: ['/spec/replica'] }, ALL],
  [{ paths: ['/metadata/annotations/a~1b'] }, allBut('b"]')],
  [{ paths: [`${APP}/0/image`] }, allBut('image')],
  [{ paths: [`${APP}/-1`] }, allBut('image', 'args')],
  [{ paths: [`${APP}/1`] }, ALL],
  [{ paths: [`${APP}/0/args/1`] }, allBut('args')],
  [{ paths: [`${APP}/0/args/0`] }, ALL],
  [{ paths: [''], target: { kind: '(Deploy|Stateful).*', group: 'apps', labelSelector: 'tier in (front)' } }, []],
  [{ paths: [''], target: { kind: 'Deploy' } }, ALL],
  [{ paths: [''], target: { name: 'web', annotationSelector: 'absent' } }, ALL],
];
for (const [rule, expected] of RULES)
  test(`driftDetection.ignore ${JSON.stringify(rule)}`, () => assert.deepEqual(remaining([rule]), expected));

test('the marker counts on the live object too, in any case', () => {
  assert.deepEqual(remaining([], edited({ 'helm.toolkit.fluxcd.io/driftDetection': 'Disabled' })), []);
});

test('a marker that the chart lacks is itself drift', () => {
  const live = edited({ 'helm.toolkit.fluxcd.io/driftDetection': 'disabled' });
  const diff = { findings: findChanges(recorded, live, 'second') };
  const { findings } = withMarkerReported(diff, excused(diff, { object: recorded, live }, []));
  assert.deepEqual(
    findings.flatMap(({ reason, to }) => (reason ? [] : to)),
    ['disabled'],
  );
});
