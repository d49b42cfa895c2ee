// Dependants go first, while whatever finalizes them still stands.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { marksOf } from '../../src/manifest/marks.ts';
import {
  account,
  assertGone,
  assertThere,
  deleting,
  FINALIZER,
  installWithCrd,
  map,
  named,
  ownerOf,
  recordingProxy,
  recordsIn,
} from '../support/delete.ts';
import { eventually, manifestOf, newScene, uniqueName } from '../support/lab.ts';
import { customKind, deployment } from '../support/objects.ts';

const finalizers = [FINALIZER];
const role = named('rbac.authorization.k8s.io/v1', 'Role', 'operator');
const operator = [deployment({ name: 'operator' }), account(), role];
const node = (name, labels, metadata = {}) => named('v1', 'Node', name, { metadata: { labels, ...metadata } });

/** Does an operator's part: once `object` is terminating it checks that `needs` stand, and clears the finalizer. */
async function finalize(scene, object, needs) {
  await eventually(
    async () => (await scene.get(object)).metadata.deletionTimestamp,
    `${object.metadata.name} to terminate`,
  );
  await assertThere(scene, needs);
  await scene.edit(object, (live) => delete live.metadata.finalizers);
}

describe('the order of a delete', { concurrency: 4 }, () => {
  test('R42: custom resources are finalized while their operator, its role, webhook and CRD stand', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    const webhook = named('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', scene.namespace);
    const [database, settings] = [make({}, { finalizers }), map('settings', { finalizers })];
    const needs = [...operator, webhook, crd];
    await installWithCrd(scene, crd, [...operator, webhook, database, settings]);
    const proxy = await recordingProxy(scene);
    await Promise.all([
      deleting(scene, ['app'], 0, proxy),
      finalize(scene, database, needs),
      finalize(scene, settings, needs),
    ]);
    await assertGone(scene, needs);
    const kinds = proxy
      .writes()
      .map((line) => line.replace(/\/.*/, '').replace(/serviceaccounts|roles/, 'permissions'));
    assert.deepEqual(
      [...new Set(kinds)],
      [
        'PUT secrets',
        'DELETE widgets',
        'DELETE configmaps',
        'DELETE validatingwebhookconfigurations',
        'DELETE deployments',
        'DELETE permissions',
        'DELETE customresourcedefinitions',
        'DELETE secrets',
      ],
    );
  });

  test('R42: a timeout names the finalizer and leaves the rest; only --force-finalizers strips it', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await installWithCrd(scene, crd, [...operator, make({}, { finalizers })]);
    const { stderr, stdout } = await deleting(scene, ['app', '--timeout', '1s'], 1);
    assert.match(stderr, /not gone after 1 s:\n {2}Widget\/one \(finalizer example\.com\/teardown\)/);
    assert.match(stdout, /remains +Deployment\/operator/);
    assert.deepEqual((await scene.get(make())).metadata.finalizers, finalizers);
    await assertThere(scene, [...operator, crd]);
    assert.equal((await recordsIn(scene)).length, 2);
    await deleting(scene, ['app', '--timeout', '1s', '--force-finalizers']);
    await assertGone(scene, [...operator, crd, make()]);
  });

  test("what a pool made, and its swept Nodes, go before the operator; others' stay", async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await scene.install([...operator, make()], { files: { 'crds/widget.yaml': manifestOf(crd) } });
    const machine = await scene.create(make({}, { name: 'machine', finalizers, ...ownerOf(await scene.get(make())) }));
    const pool = uniqueName('pool');
    const [member, outsider, theirs] = [
      node(`${pool}-a`, { pool }, { finalizers }),
      node(`${pool}-b`, { pool: 'other' }),
      make({}, { name: 'theirs', finalizers }),
    ];
    await Promise.all([member, outsider, theirs].map((object) => scene.create(object)));
    const [{ stderr }] = await Promise.all([
      deleting(scene, ['app', '--sweep', `Node:pool=${pool}`]),
      finalize(scene, machine, operator),
      finalize(scene, member, operator),
    ]);
    assert.match(stderr, /nothing will be left to finalize Widget\/theirs/);
    await assertGone(scene, [...operator, machine, member]);
    await assertThere(scene, [outsider, theirs, crd]);
    await scene.delete(outsider);
  });

  test('of several releases, the one that uses a CRD goes before the one that defines it', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await scene.install([crd, ...operator], { name: 'operator' });
    await scene.resource(make());
    await scene.install(make({}, { finalizers }), { name: 'pool' });
    await scene.install(map('plain'), { name: 'plain' });
    const { stderr } = await deleting(scene, ['operator', 'pool', 'plain', 'absent', '--timeout', '1s'], 2);
    assert.match(stderr, /release pool is still there/);
    await assertGone(scene, [map('plain')]);
    await Promise.all([finalize(scene, make(), [crd, ...operator]), deleting(scene, ['operator', 'pool'])]);
    assert.deepEqual(await recordsIn(scene), []);
  });

  test("--force-finalizers does not reach others' resources in a CRD that is already terminating", async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await installWithCrd(scene, crd, []);
    await scene.create(make({}, { finalizers }));
    await scene.delete(crd);
    assert.match(
      (await deleting(scene, ['app', '--timeout', '1s', '--force-finalizers'], 1)).stderr,
      /Widget\/one.*finalizer customresourcecleanup/s,
    );
    assert.deepEqual((await scene.get(make())).metadata.finalizers, finalizers);
    await deleting(scene, ['app', '--force-finalizers', '--allow-data-loss', '--timeout', '8s']);
    await assertGone(scene, [crd]);
  });

  test('a rerun is not done while the Namespace that took the records is terminating', async () => {
    const scene = await newScene();
    const namespace = named('v1', 'Namespace', uniqueName('held'));
    const metadata = { ...namespace.metadata, ...marksOf({ name: 'app', namespace: scene.namespace }), finalizers };
    await scene.create({ ...namespace, metadata });
    await scene.kubectl('delete', 'namespace', metadata.name, '--wait=false');
    assert.match((await deleting(scene, ['app', '--yes', '--timeout', '1s'], 1)).stderr, /not gone after/);
    await scene.kubectl('patch', 'namespace', metadata.name, '--type=merge', '-p', '{"metadata":{"finalizers":null}}');
  });

  test('an object that its controller puts back is deleted again before the record goes', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await scene.install([...operator, make()], { files: { 'crds/widget.yaml': manifestOf(crd) } });
    const { annotations } = (await scene.get(make())).metadata;
    const proxy = await recordingProxy(scene, async (call) => {
      if (call.method === 'DELETE' && call.url.includes('/deployments/')) await scene.create(make({}, { annotations }));
      return call.forward();
    });
    await deleting(scene, ['app'], 0, proxy);
    await assertGone(scene, [make()]);
  });
});
