import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { eventually, fileWith, kubernetesIsBefore, manifestOf, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret } from '../support/objects.ts';
import { recordRef } from '../support/records.ts';
import { startWebhook } from '../support/webhook.ts';

// Verdicts on a cluster where backup tools, webhooks and operators write too.

const concurrency = 4;

/** As a tool does that drops managedFields. */
async function restore(scene, objects, manager) {
  for (const object of objects) {
    const { status: _status, metadata, ...rest } = await scene.get(object);
    await scene.delete(object);
    await scene.create(
      { ...rest, metadata: { name: metadata.name, labels: metadata.labels, annotations: metadata.annotations } },
      manager,
    );
  }
}

describe('a copied release', { concurrency }, () => {
  const COPIES = [
    ['velero-server', 0, [recordRef('app')]],
    ['a-new-tool', 7000, [recordRef('app')]],
    ['a-new-tool', 0, []],
  ];
  for (const [manager, laterMs, records] of COPIES) {
    test(`keeps its hand edits as drift, after ${manager} restored its objects and ${records.length} record`, async () => {
      const scene = await newScene();
      await scene.install(configMap());
      await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red', more: 'x' }));
      await sleep(laterMs);
      await restore(scene, [...records, configMap()], manager);
      await assertDrift(scene, ['ConfigMap/settings data.colour', 'ConfigMap/settings data.more']);
    });
  }
});

describe('crds/', { concurrency }, () => {
  const filesOf = (...kinds) =>
    Object.fromEntries(kinds.map(({ crd }, index) => [`crds/${index}.yaml`, stringify(crd)]));
  const missing = ({ crd }) => `CustomResourceDefinition/${crd.metadata.name} missing`;
  async function remove(scene, { crd, make }) {
    await scene.delete(crd);
    await eventually(async () => !(await scene.get(crd)) && !(await scene.cluster.fork().discovery.find(make())));
  }

  for (const helm of [3, 4]) {
    test(`Helm ${helm}: one that was installed and is deleted is missing, and one that an upgrade brought is only noted`, async () => {
      const scene = await newScene({ helm });
      const [first, second, later] = [customKind(), customKind(), customKind()];
      await scene.install(configMap(), { files: filesOf(first, second) });
      await scene.install(configMap(), { files: filesOf(first, second, later) });
      assert.match(
        (await assertNoDrift(scene)).release.notes[0],
        new RegExp(`never have been installed.*: ${later.crd.metadata.name}$`),
      );
      await scene.edit(second.crd, (live) => Object.assign(live.spec.versions[0], { served: false }));
      const served = `CustomResourceDefinition/${second.crd.metadata.name} spec.versions[name=v1].served`;
      await assertDrift(scene, [served]);
      const reverted = await scene.run(['revert', 'app', '--yes']);
      assert.equal(reverted.code, 0, reverted.output);
      await remove(scene, first);
      await assertDrift(scene, [missing(first)]);
    });
  }

  test('one is missing where the release had a resource of it', async () => {
    const [scene, kind] = [await newScene(), customKind()];
    await scene.install(kind.make(), { files: filesOf(kind) });
    await remove(scene, kind);
    await assertDrift(scene, [missing(kind), 'Widget/one missing']);
  });

  test('under --skip-crds none is missing, though another was made by hand', async () => {
    const [scene, byHand] = [await newScene(), customKind()];
    await scene.create(byHand.crd, 'kubectl-create');
    await scene.install(configMap(), { files: filesOf(byHand, customKind()), args: ['--skip-crds'] });
    assert.equal((await assertNoDrift(scene)).release.notes.length, 1);
  });
});

test('health and diff report the objects of a release that has lost its records, but not those that a policy kept', async () => {
  const scene = await newScene();
  const findings = async () =>
    (await scene.runJson(['health', '-n', scene.namespace])).json.findings.filter(({ id }) =>
      id.startsWith('release-record-'),
    );
  await scene.install(configMap('kept', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }), { name: 'gone' });
  await scene.helm('uninstall', 'gone');
  const failing = await startProxy(scene, (call) =>
    call.url.includes('/deployments?') ? kubeStatus(400, 'BadRequest') : call.forward(),
  );
  assert.deepEqual([(await scene.run(['diff'])).code, (await scene.run(['diff'], { env: failing.env })).code], [0, 2]);
  await scene.install([deployment(), configMap()]);
  assert.deepEqual([await findings(), (await scene.run(['diff'])).code], [[], 0]);
  await scene.delete(recordRef('app'));
  const [lost, ...others] = await findings();
  assert.deepEqual([lost.id, others], ['release-record-lost', []]);
  assert.match(lost.message, /release app .* marks are on ConfigMap\/settings, Deployment\/web\./);
  const { code, json } = await scene.runJson(['diff']);
  const found = json.releases.flatMap(({ name, objects }) =>
    objects.map(({ kind, status }) => `${name} ${kind} ${status}`),
  );
  assert.deepEqual([code, ...found.sort()], [2, 'app ConfigMap unchecked', 'app Deployment unchecked']);
  assert.equal((await scene.run(['diff', '--ignore', 'Deployment/web', '--ignore', 'ConfigMap/settings'])).code, 0);
});

test('a release whose newest record was deleted is still checked, and not reverted', async () => {
  const scene = await newScene();
  await scene.install(configMap());
  await scene.install(configMap('settings', { colour: 'red' }));
  await scene.delete(recordRef('app', 2));
  const { code, json } = await scene.runJson(['diff']);
  assert.deepEqual([code, json.releases[0].newest], [1, { revision: 1, status: 'superseded' }]);
  assert.match((await scene.run(['revert', 'app', '--yes'])).output, /revision 1 is superseded/);
});

describe('removals', { concurrency }, () => {
  const SPEC = { duration: '48h', isCA: false, size: '1000m', holder: 'me' };
  const writeBack = (live) =>
    Object.assign(live, { spec: { duration: '48h0m0s', size: '1', holder: 'me', resources: {} } });
  async function withResource(helm) {
    const [scene, { crd, make }] = [await newScene({ helm }), customKind()];
    await scene.create(crd);
    await scene.resource(make());
    return { scene, object: make(SPEC) };
  }
  const inSpec = (reason, ...fields) => fields.map((field) => `Widget/one spec.${field} ${reason}`.trim());

  for (const helm of [3, 4]) {
    test(`Helm ${helm}: what admission dropped is expected, and what a person dropped afterwards is not`, async () => {
      const scene = await newScene({ helm });
      const drop = (path) => ({ op: 'remove', path });
      await startWebhook(scene, ({ kind, data, spec }) => [
        ...(data?.colour ? [drop('/data/colour')] : []),
        ...(kind === 'Deployment' && spec.template.spec.tolerations.length > 1
          ? [drop('/spec/template/spec/tolerations/1')]
          : []),
      ]);
      const tolerations = ['a', 'b'].map((key) => ({ key, operator: 'Exists' }));
      const objects = [
        configMap('settings', { colour: 'blue', size: 'l' }),
        deployment({ pod: { tolerations } }),
        secret(),
      ];
      await scene.install(objects);
      await assertNoDrift(scene, [
        'ConfigMap/settings data.colour admission',
        'Deployment/web spec.template.spec.tolerations[1] admission',
      ]);
      await scene.edit(objects[0], (live) => delete live.data.size);
      await scene.edit(objects[2], (live) => delete live.data.password);
      await assertDrift(scene, ['ConfigMap/settings data.size', 'Secret/login data.password']);
    });

    test(`Helm ${helm}: a part with a zero that is never stored is drift if a person removed it`, async () => {
      const parts = {
        env: [
          { name: 'EMPTY', value: '' },
          { name: 'SET', value: 'yes' },
        ],
        ports: [{ containerPort: 80, hostIP: '' }],
        readinessProbe: { httpGet: { port: 80, host: '' }, initialDelaySeconds: 0 },
        securityContext: { privileged: false },
      };
      const object = deployment({ container: parts });
      const removed = ['env/0', 'ports', 'readinessProbe', 'securityContext'];
      const patch = removed.map((part) => ({ op: 'remove', path: `/spec/template/spec/containers/0/${part}` }));
      const paths = [
        'env[name=EMPTY]',
        'ports[containerPort=80]',
        'readinessProbe.httpGet.port',
        'securityContext.privileged',
      ].map((part) => `Deployment/web spec.template.spec.containers[name=app].${part}`);

      const edited = await newScene({ helm });
      await edited.install(object);
      await edited.kubectl('patch', 'deployment/web', '--type=json', '-p', JSON.stringify(patch));
      await assertDrift(edited, paths);

      const onlyZeros = await newScene({ helm });
      const guarded = deployment({ container: { securityContext: { seLinuxOptions: { user: '' } } } });
      await onlyZeros.install(guarded);
      await onlyZeros.edit(
        guarded,
        (live) => delete live.spec.template.spec.containers[0].securityContext.seLinuxOptions,
      );
      await assertDrift(onlyZeros, [
        'Deployment/web spec.template.spec.containers[name=app].securityContext.seLinuxOptions',
      ]);

      const admitted = await newScene({ helm });
      await startWebhook(admitted, ({ spec }) => (spec?.template?.spec.containers[0].ports ? patch : []));
      await admitted.install(object);
      await assertNoDrift(
        admitted,
        paths.map((path) => `${path} admission`),
      );
    });

    test(`Helm ${helm}: an operator's write-back is expected, but not a change of meaning`, async () => {
      const { scene, object } = await withResource(helm);
      await scene.install(object);
      await scene.edit(object, writeBack, 'operator');
      await assertNoDrift(scene, inSpec('controller', 'duration', 'isCA', 'size', 'resources'));
      assert.match((await scene.run(['app'])).stdout, /- spec\.isCA: false +expected: controller/);
      await scene.edit(
        object,
        (live) => Object.assign(live, { spec: { ...live.spec, duration: '47h0m0s', holder: undefined } }),
        'operator',
      );
      await assertDrift(scene, inSpec('', 'duration', 'holder'));
    });
  }

  test("a person's removal of a false is drift, also beside an operator that writes only metadata", async () => {
    const { scene, object } = await withResource(3);
    await scene.install(object);
    await scene.edit(object, (live) => Object.assign(live.metadata.annotations, { seen: 'yes' }), 'operator');
    await scene.edit(object, (live) => delete live.spec.isCA);
    await assertDrift(scene, inSpec('', 'isCA'));
    await scene.edit(object, writeBack);
    await assertDrift(scene, inSpec('', 'duration', 'isCA', 'size', 'resources'));
  });

  test("a person's removal of a false is drift, also where the operator has written back and kept it", async () => {
    const { scene, object } = await withResource(4);
    await scene.install(object);
    await scene.edit(object, (live) => Object.assign(live.spec, { duration: '48h0m0s' }), 'operator');
    await scene.edit(object, (live) => delete live.spec.isCA);
    await assertDrift(scene, inSpec('', 'isCA'));
  });

  test("a trusted manager's removal is expected while it is the only other writer of that part", async () => {
    const scene = await newScene();
    // Kubernetes 1.21 lists the new keys of an emptied map under its installer too.
    const kept = kubernetesIsBefore(22) ? { size: 'small' } : {};
    await scene.install(configMap('settings', { colour: 'blue', ...kept }));
    await scene.edit(configMap(), (live) => Object.assign(live, { data: { ...kept, tuned: 'x' } }), 'tuner');
    const trust = ['--trust-manager', 'tuner'];
    await assertNoDrift(
      scene,
      ['ConfigMap/settings data.colour controller', 'ConfigMap/settings data.tuned controller'],
      trust,
    );
    await scene.edit(configMap(), (live) => Object.assign(live.data, { more: 'x' }));
    await assertDrift(scene, ['ConfigMap/settings data.colour', 'ConfigMap/settings data.more'], trust);
  });
});

test("the rule that is printed for an unknown controller accepts its write, and not a person's", async () => {
  const scene = await newScene();
  await scene.install(deployment());
  const setEnv = (value) => (live) =>
    Object.assign(live.spec.template.spec.containers[0], { env: [{ name: 'TUNED', value }] });
  await scene.edit(deployment(), setEnv('1'), 'tuner');
  const [rule] = /- \{kind: .*manager: "tuner"\}/.exec((await scene.run(['app'])).stdout);
  const flags = ['--ignore-file', fileWith(`version: 1\nignore:\n${rule}\n`)];
  const field = 'Deployment/web spec.template.spec.containers[name=app].env[name=TUNED].value';
  await assertNoDrift(scene, [`${field} ignored`], flags);
  await scene.edit(deployment(), setEnv('2'));
  assert.equal((await assertDrift(scene, [field], flags)).differences[0].rule, undefined);
});

test("compare excuses aggregated rules and an injected CA in kubectl's output, on either side", async () => {
  const scene = await newScene();
  const metadata = { name: scene.namespace };
  const aggregationRule = {
    clusterRoleSelectors: [{ matchLabels: { 'rbac.authorization.k8s.io/aggregate-to-view': 'true' } }],
  };
  const role = {
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata,
    aggregationRule,
    rules: [],
  };
  const webhook = {
    name: 'a.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: 'https://127.0.0.1:1' },
  };
  const hooks = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata,
    webhooks: [webhook],
  };
  await Promise.all([scene.create(role), scene.create(hooks)]);
  await scene.edit(
    hooks,
    (live) => Object.assign(live.webhooks[0].clientConfig, { caBundle: base64('a CA') }),
    'injector',
  );
  await eventually(async () => (await scene.get(role)).rules?.length > 0);
  const sides = [
    fileWith(manifestOf([role, hooks])),
    fileWith(await scene.kubectl('get', `${role.kind},${hooks.kind}`, metadata.name, '-o', 'yaml')),
  ];
  for (const operands of [sides, sides.toReversed()]) {
    const { code, stdout } = await scene.run(['compare', ...operands]);
    assert.match(stdout, /\(aggregated, ca-injected\)/);
    assert.equal(code, 0);
  }
});
