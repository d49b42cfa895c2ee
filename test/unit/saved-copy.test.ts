import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stepsForCopy } from '../../src/install/interrupted-recreation.ts';
import { copyIn, secretWithCopy } from '../../src/run/saved-copy.ts';
import { secret } from '../support/objects.ts';
import { ownLive, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';

const original = ownLive(secret());
const terminating = ownLive(secret(), { deletionTimestamp: '2026-01-01T00:00:00Z' });
function revisionWith(objects, uid) {
  const revision = storedRevision(objects);
  Object.assign(revision.record.object.metadata, { uid });
  return revision;
}
const saved = revisionWith([secret()], 'first');
const PUT_BACK = ['create', 'patch', 'drop-copy'];

for (const [title, found, expected] of [
  ['comes back where its object is gone', {}, PUT_BACK],
  ['waits for its object to go', { live: terminating }, ['delete', ...PUT_BACK]],
  ['is dropped where its object exists', { live: original }, ['drop-copy']],
  ['is dropped once another revision is deployed', { current: revisionWith([secret()], 'second') }, ['drop-copy']],
  ['is dropped after an uninstall', { current: undefined, recreate: ['Secret/login'] }, ['drop-copy']],
  ['is dropped where nothing names its object', { current: revisionWith([], 'first') }, ['drop-copy']],
  [
    'comes back where --recreate names it',
    { current: revisionWith([], 'first'), recreate: ['Secret/login'] },
    PUT_BACK,
  ],
  ['stays where its object cannot be read', { error: 'forbidden' }, []],
]) {
  test(`a saved copy ${title}`, () => {
    const { live, error, current, recreate } = { current: saved, ...found };
    const copy = copyIn(secretWithCopy(RELEASE, original, saved.record));
    const observed = { object: original, resource: resourceOf(original), live, error };
    assert.deepEqual(
      stepsForCopy(copy, observed, current, { ...RELEASE, recreate }).map(({ action }) => action),
      expected,
    );
  });
}

test('a damaged copy is passed over', () => {
  assert.equal(copyIn({ ...secretWithCopy(RELEASE, original), data: { release: 'AAAA' } }), undefined);
});
