import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { assertNoDrift } from '../support/drift.ts';
import {
  answersOfCase,
  caseNames,
  HELM2_FIXTURES,
  installWithHelm2,
  loadCase,
  stillServes,
  TILLERS_MANAGER,
} from '../support/helm2.ts';
import { folderWith, newScene, tools } from '../support/lab.ts';
import { configMap, customKind, deployment, service } from '../support/objects.ts';

const HELM3_STATUS = { DELETED: 'uninstalled' };

async function migrate(scene, name = 'app', ...flags) {
  const result = await scene.run(['migrate', name, ...flags]);
  assert.equal(result.code, 0, result.output);
  return result;
}

describe('migrate', { concurrency: 3 }, () => {
  test('its plan and its result are data too', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, configMap());
    const [planned] = (await scene.runJson(['migrate', 'app', '--dry-run'])).json.releases;
    assert.deepEqual(
      [planned.result, planned.steps],
      ['planned', ['mark ConfigMap/settings', 'create Secret/sh.helm.release.v1.app.v1 (deployed)']],
    );
    const backup = join(folderWith(), 'backup.json');
    const { json } = await scene.runJson(['migrate', 'app', '--cleanup', '--backup', backup]);
    assert.deepEqual(json.releases, [{ ...planned, result: 'migrated', removedRecords: 1 }]);
    assert.deepEqual([json.result, json.backup], ['migrated', { path: backup, records: 1 }]);
    assert.match((await scene.run(['migrate', 'absent', '-o', 'yaml'])).stdout, /^result: failed/);
  });
  for (const [index, caseName] of caseNames().entries()) {
    const helm = index % 2 ? 3 : 4;
    test(`${caseName}: Helm ${helm} shows its history and values, and it has no drift`, async () => {
      const [scene, tiller] = await Promise.all([newScene({ helm }), newScene()]);
      const { name, objects, records } = await loadCase(scene, caseName, {
        withHooks: true,
        tillerNamespace: tiller.namespace,
        elsewhere: tiller.namespace,
      });
      await migrate(scene, name);
      const answers = answersOfCase(caseName);
      const history = JSON.parse(await scene.helm('history', name, '-o', 'json'));
      assert.deepEqual(
        history.map(({ revision, status, chart, description, updated }) => [
          revision,
          status,
          chart,
          description,
          Math.floor(Date.parse(updated) / 1000),
        ]),
        answers.map(({ revision, status, chart, description, updated }) => [
          revision,
          HELM3_STATUS[status] ?? status.toLowerCase().replace('_', '-'),
          chart,
          description,
          Date.parse(`${updated} UTC`) / 1000,
        ]),
      );
      const values = async (...flags) =>
        JSON.parse(await scene.helm('get', 'values', name, '-o', 'json', ...flags)) ?? {};
      assert.deepEqual(await values(), answers.at(-1).values);
      // Only a chart with its subcharts, which Helm 3 does not store, has globals copied into them.
      const withoutCopiedGlobals = (all) =>
        JSON.parse(JSON.stringify(all), (key, value) => (key === 'global' ? undefined : value));
      assert.deepEqual(withoutCopiedGlobals(await values('--all')), withoutCopiedGlobals(answers.at(-1).allValues));
      assert.deepEqual(await Promise.all(records.map((record) => scene.get(record))), records);
      if (objects.length === 0) return;
      const { code, output } = await scene.run(['diff', name]);
      assert.equal(code, 0, output);
    });
  }

  for (const helm of [3, 4]) {
    test(`Helm ${helm} upgrades the release, and rolls it back to a revision of Tiller's`, async () => {
      const scene = await newScene({ helm });
      const { name } = await loadCase(scene, 'rollback-secret');
      const greeting = async () => (await scene.get(configMap(`${name}-webapp`))).data.greeting;
      await migrate(scene, name);
      await scene.helm('upgrade', name, join(HELM2_FIXTURES, 'charts/webapp'), '--reuse-values', '--set', 'replicas=0');
      assert.equal(await greeting(), answersOfCase('rollback-secret')[2].allValues.greeting);
      await scene.helm('rollback', name, '2');
      assert.equal(await greeting(), 'second');
      assert.match((await migrate(scene, name)).stdout, /already migrated/);
      const { code, output } = await scene.run(['diff', name]);
      assert.equal(code, 0, output);
    });

    test(`R36: Helm ${helm} takes an Ingress of a removed API for the release's own`, async () => {
      const scene = await newScene({ helm });
      const { name, objects } = await loadCase(scene, 'removed-apis');
      const { stdout, stderr } = await migrate(scene, name);
      if (await stillServes(scene, { apiVersion: 'extensions/v1beta1', kind: 'Ingress' }))
        return assert.match(stderr, /Ingress.*can take it for two objects/);
      assert.match(stdout, /extensions\/v1beta1 becomes networking\.k8s\.io\/v1/);
      const before = objects.find(({ kind }) => kind === 'Ingress');
      await scene.install(
        { apiVersion: before.apiVersion, kind: 'Ingress', metadata: { name }, spec: before.spec },
        { name },
      );
      assert.equal((await scene.get(before)).metadata.uid, before.metadata.uid);
      await scene.helm('rollback', name, '1');
    });
  }

  test('only top-level metadata changes, and a kind with no successor leaves the manifest', async () => {
    const scene = await newScene();
    const policy = { apiVersion: 'policy/v1beta1', kind: 'PodSecurityPolicy', metadata: { name: 'old' } };
    await installWithHelm2(scene, [deployment(), ...((await stillServes(scene, policy)) ? [] : [policy])]);
    const before = await scene.get(deployment());
    await migrate(scene);
    const { spec, metadata } = await scene.get(deployment());
    assert.deepEqual(spec, before.spec);
    assert.partialDeepStrictEqual(metadata, {
      labels: { 'app.kubernetes.io/managed-by': 'Helm' },
      annotations: { 'meta.helm.sh/release-name': 'app', 'meta.helm.sh/release-namespace': scene.namespace },
    });
    await assertNoDrift(scene);
  });

  test('a CRD of the old API is recorded as the server converted it', async (t) => {
    const scene = await newScene();
    const { crd } = customKind();
    if (await stillServes(scene, { ...crd, apiVersion: 'apiextensions.k8s.io/v1beta1' }))
      return t.skip('this cluster still serves it');
    const { versions: _versions, ...spec } = crd.spec;
    await scene.create(crd, TILLERS_MANAGER);
    await installWithHelm2(
      scene,
      { ...crd, apiVersion: 'apiextensions.k8s.io/v1beta1', spec: { ...spec, version: 'v1' } },
      { live: false },
    );
    await migrate(scene);
    await assertNoDrift(scene);
  });

  test("R36: another release's object, and one that a failed install only collided with, are never taken", async () => {
    const scene = await newScene();
    await scene.install(configMap('shared'), { name: 'other' });
    await scene.create(configMap('older'));
    await installWithHelm2(scene, [configMap('shared'), configMap('older')], {
      status: 'FAILED',
      live: false,
      ageSeconds: -600,
    });
    const { stderr } = await migrate(scene);
    assert.match(stderr, /ConfigMap\/shared is left as it is: it belongs to release other/);
    assert.equal((await scene.get(configMap('shared'))).metadata.annotations['meta.helm.sh/release-name'], 'other');
    assert.equal((await scene.get(configMap('older'))).metadata.annotations, undefined);
  });

  test('R58: selectors that hold Tiller, and crd-install hooks, are named before anything is written', async () => {
    const scene = await newScene();
    const labels = { app: 'web', heritage: 'Tiller' };
    const web = deployment({ spec: { selector: { matchLabels: labels } } });
    web.spec.template.metadata.labels = labels;
    const claim = {
      metadata: { name: 'data', labels },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    };
    const store = deployment({
      kind: 'StatefulSet',
      name: 'store',
      spec: { replicas: 0, volumeClaimTemplates: [claim] },
    });
    const hooks = [configMap('definitions', {}, { annotations: { 'helm.sh/hook': 'crd-install' } })];
    await installWithHelm2(
      scene,
      [web, store, service('web', { selector: labels }), configMap('plain', {}, { labels })],
      { hooks },
    );
    const { stderr } = await migrate(scene, 'app', '--dry-run');
    for (const named of [
      /Deployment\/web.*heritage: Tiller.*immutable/,
      /StatefulSet\/store.*volumeClaimTemplates/,
      /Service\/web.*stops matching/,
      /crd-install/,
    ])
      assert.match(stderr, named);
    assert.doesNotMatch(stderr, /ConfigMap\/plain/);
  });

  test('HELM_DRIVER chooses the kind of the new records', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, configMap());
    const env = { HELM_DRIVER: 'configmap' };
    assert.equal((await scene.run(['migrate'], { env })).code, 0);
    assert.match((await scene.exec(tools.helm3, ['status', 'app'], { env })).stdout, /STATUS: deployed/);
  });
});
