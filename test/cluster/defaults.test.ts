import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { DEFAULTS } from '../../src/compare/defaults.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { bareObjects } from '../support/bare-objects.ts';
import { assertNoDrift } from '../support/drift.ts';
import { newScene } from '../support/lab.ts';
import { SEED } from '../support/random.ts';
import { sweep } from '../support/sweep.ts';

test('the table of defaults explains all that the server fills in, and holds nothing that it does not', async () => {
  const unused = new Set();
  for (const [type, fields] of Object.entries(DEFAULTS)) {
    DEFAULTS[type] = Object.fromEntries(
      Object.entries(fields).map(([field, rule]) => {
        unused.add(`${type}.${field}`);
        const watched = (context) => {
          const value = typeof rule === 'function' ? rule(context) : rule;
          if (value !== undefined) unused.delete(`${type}.${field}`);
          return value;
        };
        return [field, watched];
      }),
    );
  }
  const scene = await newScene();
  const unexplained = [];
  for (const object of await bareObjects(scene)) {
    const changes = findChanges(object, await scene.create(object), 'second').filter(
      ({ change }) => change !== 'removed' || !process.env.TEST_KUBERNETES_VERSION,
    );
    unexplained.push(
      ...changes.map(
        ({ path, to }) => `${object.kind}/${object.metadata.name} ${formatPath(path)} ${stringifyJson(to)}`,
      ),
    );
  }
  assert.deepEqual(unexplained, []);
  // An older server has fewer fields to fill in.
  if (!process.env.TEST_KUBERNETES_VERSION) assert.deepEqual([...unused], []);
});

for (const helm of [3, 4]) {
  test(`every kind installed by Helm ${helm} shows no drift, and a seeded sweep of changes is caught at the right path`, async () => {
    const scene = await newScene({ helm });
    await scene.install(await bareObjects(scene));
    await assertNoDrift(scene, [], ['--strict']);
    const stored = await sweep(scene, 'app', { rounds: 8, seed: SEED + helm });
    assert.ok(stored > 80, `only ${stored} changes were stored`);
    // Cluster-wide objects were swept too, and must not stay to disturb other tests.
    await scene.helm('uninstall', 'app');
  });
}
