// Seeded pairs of charts and hand edits. Real Helm upgrades each, and every object must be stored as foretold, or fail as foretold.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { builtinShape } from '../../src/compare/builtin-shapes.ts';
import { CLASHES } from '../support/clashing-fields.ts';
import { agreementOf, prepareCluster } from '../support/helm-agreement.ts';
import { SITUATIONS } from '../support/helm-situations.ts';
import { chartWith, needsKubernetes, newScene, ownControlPlane, tools } from '../support/lab.ts';
import { customKind } from '../support/objects.ts';
import { upgradeAsForetold } from '../support/prediction.ts';
import { SEED, seededRandom } from '../support/random.ts';
import { VARIED_SCHEMA, variedKinds, vary } from '../support/varied-objects.ts';

const ROUNDS = Number(process.env.TEST_ROUNDS ?? 1);
const OF_EACH_KIND = 6;
/** The installing and the upgrading Helm, its options, and the oldest minor of Kubernetes on which that works. */
const METHODS = [
  ['Helm 3', 3, 3, {}, 21],
  ['Helm 3, replacing', 3, 3, { forceReplace: true }, 22],
  ['Helm 4, client-side', 3, 4, {}, 27],
  ['Helm 4, moving to server-side', 3, 4, { serverSide: true }, 27],
  ['Helm 4', 4, 4, {}, 27],
  ['Helm 4, forcing conflicts', 4, 4, { forceConflicts: true }, 27],
];

const plane = await ownControlPlane({ controllerManager: undefined });
const { crd, make } = customKind(VARIED_SCHEMA);
await (await newScene({ plane })).create(crd);

for (const [method, installer, upgrader, apply, oldestMinor] of METHODS) {
  test(
    `${method}: every object is stored as foretold, or fails as foretold`,
    needsKubernetes(oldestMinor),
    async (t) => {
      const totals = { stored: 0, failed: 0 };
      for (let round = 0; round < ROUNDS; round++) {
        const random = seededRandom(`${SEED}:${method}:${round}`);
        const scene = await newScene({ plane, helm: installer });
        const samples = variedKinds(make).flatMap(([maker, parts], kind) =>
          Array.from({ length: OF_EACH_KIND }, (_, index) => ({
            parts,
            first: vary(maker(`o${kind}-${index}`), parts, random),
          })),
        );
        await scene.resource(make());
        await scene.install(samples.map(({ first }) => first));
        for (const { first, parts } of samples) {
          const manager = random.pick(['kubectl-edit', 'an-operator', undefined]);
          // The server refuses some edits, such as of an immutable field.
          if (manager)
            await scene
              .edit(first, (live) => vary(live, parts, random, 5), manager)
              .catch(({ status }) => assert.equal(status, 422));
        }
        const next = samples.map(({ first, parts }) => vary(structuredClone(first), parts, random, 4));
        scene.helmProgram = tools[`helm${upgrader}`];
        const { wrong, stored, failed, stderr } = await upgradeAsForetold(scene, 'app', chartWith(next), { apply });
        assert.deepEqual(
          wrong,
          [],
          `round ${round}, in ${scene.namespace}:\n${wrong.join('\n')}\n${stderr.replace(/.*UPGRADE FAILED/s, '').replace(/ && /g, '\n')}`,
        );
        Object.assign(totals, { stored: totals.stored + stored, failed: totals.failed + failed });
      }
      t.diagnostic(`${totals.stored} objects stored and ${totals.failed} failed as foretold`);
    },
  );
}

// The slice: each situation once, under the two Helms in turn. `npm run helm-model` runs the whole.
for (const helm of [3, 4]) {
  test(`Helm ${helm}: the checks pass exactly when Helm does`, needsKubernetes(27), async (t) => {
    const situations = Object.keys(SITUATIONS).filter((_, index) => (index + SEED + helm) % 2 === 0);
    const { wrong, summary } = await agreementOf(await prepareCluster(plane), tools[`helm${helm}`], situations, 1);
    assert.deepEqual(wrong, [], wrong.join('\n\n'));
    t.diagnostic(summary);
  });
}

test("what the tables say of atomic maps and of patches is what the server's schema says", {
  skip: Boolean(process.env.TEST_KUBERNETES_VERSION),
}, async () => {
  const { definitions } = await (await newScene({ plane })).cluster.send({ path: '/openapi/v2' });
  const resolved = (schema) => ({ ...definitions[schema.$ref?.split('/').at(-1)], ...schema });
  const [wrong, seen] = [[], new Set()];
  function compare(written, shape, where) {
    const schema = resolved(written);
    const strategy = schema['x-kubernetes-patch-strategy'] ?? '';
    if (schema.type === 'array') {
      const isMerged = Boolean(shape.keys || shape.order === 'set') && shape.patch !== 'replace';
      if (
        isMerged !== strategy.includes('merge') ||
        strategy.includes('retainKeys') !== (shape.element.patch === 'retain-keys')
      )
        wrong.push(where);
      return compare(schema.items, shape.element, `${where}[]`);
    }
    if (Boolean(shape.atomic) !== (schema['x-kubernetes-map-type'] === 'atomic')) wrong.push(where);
    if (seen.has(written.$ref ?? schema)) return undefined;
    seen.add(written.$ref ?? schema);
    for (const [name, member] of Object.entries(schema.properties ?? {}))
      if (shape.field?.(name)) compare(member, shape.field(name), `${where}.${name}`);
  }
  for (const schema of Object.values(definitions)) {
    const [{ group, version, kind } = {}] = schema['x-kubernetes-group-version-kind'] ?? [];
    const shape = kind && builtinShape({ apiVersion: [group, version].filter(Boolean).join('/'), kind });
    if (shape) compare(schema, shape, kind);
  }
  assert.ok(seen.size > 200);
  assert.deepEqual(wrong, []);
});

test('the server refuses the fields that we say clash, and takes their sound twins', needsKubernetes(30), async () => {
  const scene = await newScene();
  const answerTo = async (object) => {
    const resource = await scene.resource(object);
    const placed = { ...object, metadata: { ...object.metadata, namespace: scene.namespace } };
    return scene.cluster.create(resource, placed, { dryRun: true }).then(
      () => 'taken',
      ({ status }) => status,
    );
  };
  for (const [field, pair] of Object.entries(CLASHES))
    assert.deepEqual(await Promise.all(pair.map(answerTo)), ['taken', 422], field);
});
