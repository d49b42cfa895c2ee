// What makes a check start sooner must not change its answer.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { stringify } from 'yaml';
import { AS_FUNCTION, compileBundle } from '../../build/executable/bundle-script.ts';
import { writeCodeCache } from '../../build/executable/warm-up.ts';
import { BUNDLE } from '../../build/paths.ts';
import { startProxy } from '../support/api-proxy.ts';
import { assertDrift, assertNoDrift, check } from '../support/drift.ts';
import { fileWith, folderWith, newScene } from '../support/lab.ts';
import { configMap, customKind } from '../support/objects.ts';

test("a large manifest's CRDs are asked for before its other objects, once, and judged as any object is", async () => {
  const scene = await newScene();
  const size = { type: 'integer', maximum: 9, description: 'long '.repeat(30_000) };
  const [edited, deleted] = [1, 2].map(() => customKind({ type: 'object', properties: { size } }).crd);
  await scene.install([configMap(), stringify(edited), stringify(deleted)]);
  const { env, calls } = await startProxy(scene, (call) => call.forward());
  await assertNoDrift(scene, [], [], { env });
  const reads = calls.flatMap(({ url }) => /\/(customresourcedefinitions|configmaps)\//.exec(url)?.[1] ?? []);
  assert.deepEqual(reads, ['customresourcedefinitions', 'customresourcedefinitions', 'configmaps']);

  const reader = await scene.userWith([{ apiGroups: [''], resources: ['*'], verbs: ['get', 'list'] }]);
  const { code, drift } = await check(scene, reader);
  assert.deepEqual([code, drift.map((line) => line.split(' ')[1])], [2, ['unchecked', 'unchecked']]);

  await scene.edit(
    edited,
    (live) => live.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.size.maximum++,
  );
  await scene.delete(deleted);
  await assertDrift(scene, [
    `CustomResourceDefinition/${edited.metadata.name} spec.versions[name=v1].schema.openAPIV3Schema.properties.spec.properties.size.maximum`,
    `CustomResourceDefinition/${deleted.metadata.name} missing`,
  ]);
});

test('V8 accepts the code cache that the warm-up writes', async () => {
  const file = join(folderWith(), 'code-cache');
  const bundle = `${AS_FUNCTION.banner.js}//${readFileSync(BUNDLE, 'utf8')}\n${AS_FUNCTION.footer.js}`;
  await writeCodeCache(fileWith(bundle), file);
  assert.equal(compileBundle(bundle, readFileSync(file)).cachedDataRejected, false);
});
