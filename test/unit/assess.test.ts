// Properties of `assess` on random webs of ownership, with the garbage collector of a MemoryCluster as the oracle.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isClaim } from '../../src/manifest/kinds.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { assess } from '../../src/risk/assess.ts';
import { refusalsAmong } from '../../src/risk/rulings.ts';
import { claim, map, ownerOf } from '../support/delete.ts';
import { MemoryCluster } from '../support/memory-cluster.ts';
import { customKind, deployment } from '../support/objects.ts';
import { SEED, seededRandom } from '../support/random.ts';
import { RELEASE } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const ROUNDS = 200;
const { make } = customKind();
const MAKERS = [claim, claim, map, (name) => deployment({ name }), (name) => make({}, { name })];

function frozen(value) {
  if (typeof value === 'object') Object.values(Object.freeze(value) ?? {}).forEach(frozen);
  return value;
}

/** Any object may own any other, so there are chains, shared owners and cycles. `lost` are the claims that then go. */
function randomDeletion(round) {
  const random = seededRandom(`${SEED}:${round}`);
  const cluster = new MemoryCluster();
  const made = Array.from({ length: 10 }, (_, index) =>
    cluster.put(withMarks(random.pick(MAKERS)(`o${index}`), RELEASE)),
  );
  const objects = made.map((object) => {
    const owners = new Set(Array.from({ length: random.pick([0, 1, 1, 1, 2]) }, () => random.pick(made)));
    const ownerReferences = [...owners].flatMap((owner) => ownerOf(owner).ownerReferences);
    return frozen(cluster.patch(object, { metadata: { ownerReferences } }));
  });
  const deleted = objects.filter(() => random.below(5) === 0);
  for (const object of deleted) cluster.delete(object);
  const lost = objects.filter((object) => isClaim(object) && !cluster.get(object));
  const effects = frozen(deleted.map((object) => ({ action: 'delete', object, before: object })));
  return { random, objects, effects, lost };
}

function forEachRound(title, check) {
  test(title, () => {
    const samples = Array.from({ length: ROUNDS }, (_, round) => randomDeletion(round));
    assert.ok(samples.filter(({ lost }) => lost.length > 1).length > ROUNDS / 10);
    for (const [round, sample] of samples.entries()) check(sample, `seed ${SEED}, round ${round}`);
  });
}

const namesOf = (objects) => [...new Set(objects.map(({ metadata }) => metadata.name))].sort();
const losses = (risks) => risks.filter(({ id }) => id === 'data-loss');

forEachRound(
  'it names exactly the claims that go, in whatever order it meets them',
  ({ objects, effects, lost }, where) => {
    for (const order of [objects, objects.toReversed()]) {
      const named = losses(assess(effects, surroundingsOf({ objects: order }))).flatMap(({ facts }) => facts.related);
      assert.deepEqual(namesOf(named), namesOf(lost), where);
    }
  },
);

forEachRound('--allow-data-loss is needed if and only if a claim goes', ({ objects, effects, lost }, where) => {
  const risks = assess(effects, surroundingsOf({ objects }));
  for (const command of ['install', 'rollback', 'revert']) {
    assert.equal(refusalsAmong(risks, { command, flags: [] }).length > 0, lost.length > 0, where);
    assert.deepEqual(refusalsAmong(risks, { command, flags: ['--allow-data-loss'] }), [], where);
  }
});

forEachRound(
  "a kind that may not be read hides no loss of a custom resource's claims",
  ({ random, objects, effects }, where) => {
    const custom = effects.filter(({ object }) => object.kind === 'Widget');
    const forbidden = [random.pick(objects).kind];
    const isSeen = (cluster) => losses(assess(custom, surroundingsOf(cluster))).length > 0;
    assert.ok(!isSeen({ objects }) || isSeen({ objects, forbidden }), where);
  },
);

forEachRound('a write that changes nothing has no risk', ({ objects }, where) => {
  const effects = objects.map((object) => ({
    action: 'update',
    object,
    before: object,
    after: structuredClone(object),
  }));
  assert.deepEqual(assess(effects, surroundingsOf({ objects })), [], where);
});
