import assert from 'node:assert/strict';
import { test } from 'node:test';
import { lastGoodRevision } from '../../src/release/revision-labels.ts';

// Each revision is its manifest and, for a rollback, Helm's description.
for (const [what, history, expected] of [
  ['the revision before', ['a', 'b', 'c'], 2],
  ['not one that was rolled back from', ['good', 'bad', 'good:Rollback to 1'], 1],
  ['not one that a rollback passed over', ['good', 'bad', 'worse', 'good:Rollback to 1'], 1],
  ['not one that a failed rollback tried to leave', ['good', 'bad', 'good:Rollback "app" failed: timeout'], 1],
  ['an earlier rollback', ['good', 'bad', 'good:Rollback to 1', 'next'], 3],
  ['one that a rollback only wrote again', ['a', 'b', 'b', 'b:Rollback to 2'], 3],
]) {
  test(`a rollback with no revision goes to ${what}`, () => {
    const revisions = history.map((entry, at) => {
      const [manifest, description = 'Upgrade complete'] = entry.split(/:(.*)/);
      const record = { revision: at + 1, status: 'superseded', object: { metadata: {} } };
      return { record, revision: { manifest, description, values: {} } };
    });
    assert.equal(lastGoodRevision(revisions, history.length).record.revision, expected);
  });
}
