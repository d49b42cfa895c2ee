// Which live values the undo of `--atomic` puts back after Helm's rollback.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { editsLostByRollback } from '../../src/install/hand-edits.ts';
import { refOf } from '../../src/manifest/object.ts';
import { deployment } from '../support/objects.ts';
import { ownLive, placed, RELEASE, resourceOf } from '../support/snapshots.ts';

const running = (image, level = 'info', spec = {}) =>
  placed(deployment({ container: { image, env: [{ name: 'LEVEL', value: level }] }, spec }));
const RECORDED = running('web:good');

/** `setBy` is the revision that set the live image, if any did. */
function patchFor(live, setBy, isDropped) {
  const findings = findChanges(RECORDED, live, 'second').map((change) => ({
    ...change,
    revision: change.path.at(-1) === 'image' ? setBy : undefined,
  }));
  const entry = { resource: resourceOf(live), live: ownLive(live) };
  return editsLostByRollback({
    request: RELEASE,
    targets: isDropped ? [] : [{ ...entry, object: running('web:bad'), recorded: RECORDED }],
    dropped: isDropped ? [{ ...entry, object: RECORDED }] : [],
    inspection: { current: { record: { revision: 2 } }, objects: [{ ref: refOf(live), findings }] },
  })[0]?.patch.spec;
}

const containerIn = (spec) => spec.template.spec.containers[0];

test('a hotfix comes back, also one that an older revision had', () => {
  for (const setBy of [undefined, 1]) assert.equal(containerIn(patchFor(running('web:fix'), setBy)).image, 'web:fix');
});

test("a failed revision's value does not, even beside a hotfix in the same list", () => {
  assert.equal(patchFor(running('web:bad'), 3), undefined);
  assert.deepEqual(
    containerIn(patchFor(running('web:bad', 'debug'), 3)),
    containerIn(running('web:good', 'debug').spec),
  );
});

test('a workload that is made anew gets its replicas back, though the chart sets none', () => {
  assert.deepEqual(patchFor(running('web:good', 'info', { replicas: 4 }), undefined, true), { replicas: 4 });
});
