// The summary that a preview opens with, and the flags that finish the job.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { unique } from '../../src/core/collections.ts';
import { DIFF_FORMATS } from '../../src/report/diff.ts';
import { startProxy } from '../support/api-proxy.ts';
import { assertInstalls, assertRefused, hookFor, install, preview } from '../support/install.ts';
import { chartWith, eventually, manifestOf, needsKubernetes, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment, job, secret, service } from '../support/objects.ts';
import { startWebhook } from '../support/webhook.ts';

const concernsIn = ({ release }) =>
  release.upgrade.attention.map(({ id, object, message }) =>
    [id, object && `${object.kind}/${object.name}`, message].filter(Boolean).join(' '),
  );
const account = (name) => ({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } });
const rbac = (kind, fields) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind,
  metadata: { name: 'power' },
  ...fields,
});
const binding = rbac('RoleBinding', {
  roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
  subjects: [{ kind: 'User', name: 'me' }],
});
const claim = (storage, storageClassName) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage } } },
});
const ports = (...protocols) =>
  service('dns', {
    ports: [
      { name: 'web', port: 80 },
      ...protocols.map((protocol) => ({ name: protocol.toLowerCase(), port: 53, protocol })),
    ],
  });
const usingSettings = deployment({ container: { envFrom: [{ configMapRef: { name: 'settings' } }] } });
const selecting = (app, more = {}) => ({ ...deployment({ name: app, ...more }), metadata: { name: 'web' } });

/** A subchart whose crds/ holds one version of a kind, with these fields. */
function shipping(crd, name, ...fields) {
  const spec = { type: 'object', properties: Object.fromEntries(fields.map((field) => [field, { type: 'string' }])) };
  const versions = [
    { name, served: true, storage: true, schema: { openAPIV3Schema: { type: 'object', properties: { spec } } } },
  ];
  return {
    files: {
      'charts/sub/Chart.yaml': 'apiVersion: v2\nname: sub\nversion: 1.0.0',
      'charts/sub/crds/crd.yaml': manifestOf({ ...crd, spec: { ...crd.spec, versions } }),
    },
  };
}

/** The Helms, the chart before and after, and how each item of the summary begins. */
const UPGRADES = {
  'nothing changes': [[3, 4], deployment(), deployment(), []],
  'replicas are dropped': [
    [3, 4],
    deployment({ spec: { replicas: 12 } }),
    deployment(),
    [
      'scale-down Deployment/web scales down from 12 to 1',
      'unexpected Deployment/web spec.replicas falls back from 12 to its default, 1',
    ],
  ],
  'an account is dropped': [
    [3, 4],
    [account('runner'), deployment({ pod: { serviceAccountName: 'runner' } })],
    deployment(),
    [
      'deleted ServiceAccount/runner',
      'missing-reference the pods of Deployment/web need ServiceAccount/runner, which is deleted by this run',
      'unexpected Deployment/web spec.template.spec.serviceAccountName stays',
    ],
  ],
  'an object becomes a hook': [
    [4],
    [configMap(), usingSettings],
    [configMap('settings', {}, hookFor('pre-upgrade')), usingSettings],
    ['deleted ConfigMap/settings', 'missing-reference the pods of Deployment/web need ConfigMap/settings'],
  ],
  'a hook needs what comes after it': [
    [3],
    configMap(),
    [configMap(), account('runner'), job({ metadata: hookFor('pre-upgrade'), pod: { serviceAccountName: 'runner' } })],
    [
      'failure the pods of the pre-upgrade hook Job/task need ServiceAccount/runner, which Helm creates only afterwards',
      'image Job/task runs shop/web:1',
    ],
  ],
  'a second protocol comes': [
    [3],
    ports('TCP'),
    ports('TCP', 'UDP'),
    ['unexpected Service/dns spec.ports[port=53,protocol=UDP] is not added'],
  ],
  'a second protocol goes': [
    [3],
    ports('TCP', 'UDP'),
    ports('TCP'),
    ['unexpected Service/dns spec.ports[port=53] goes, though the chart keeps it'],
  ],
  'a key of stringData is dropped': [
    [3, 4],
    secret('login', { a: '1', b: '2' }),
    secret('login', { a: '3' }),
    ['unexpected Secret/login data.b stays', 'rotated-secret Secret/login changes or drops data.a'],
  ],
  'the strategy becomes Recreate': [
    [4],
    deployment(),
    deployment({ spec: { strategy: { type: 'Recreate' } } }),
    ['failure Deployment/web spec.strategy.rollingUpdate may not stay'],
  ],
  'a claim is dropped': [
    [3],
    [configMap(), claim('1Gi')],
    configMap(),
    ['data-loss PersistentVolumeClaim/data', 'deleted PersistentVolumeClaim/data'],
  ],
  'power and exposure come': [
    [3],
    [deployment(), service()],
    [
      binding,
      rbac('Role', { rules: [{ apiGroups: [''], resources: ['*'], verbs: ['get', 'list'] }] }),
      service('web', { type: 'LoadBalancer' }),
      deployment({ pod: { hostPID: true }, container: { image: 'shop/web:2', securityContext: { privileged: true } } }),
    ],
    [
      'restart Deployment/web',
      'privilege Role/power allows get, list on *',
      'privilege RoleBinding/power grants ClusterRole/cluster-admin to User/me',
      'privilege Deployment/web has hostPID; container app is privileged',
      'exposure Service/web opens port 80 as a LoadBalancer to anywhere',
      'image Deployment/web shop/web:1 -> shop/web:2',
    ],
  ],
};

describe('what deserves a look', { concurrency: 4 }, () => {
  for (const [title, [helms, before, after, beginnings]] of Object.entries(UPGRADES)) {
    for (const helm of helms) {
      test(`Helm ${helm}: ${title}`, helm === 4 ? needsKubernetes(27) : {}, async () => {
        const scene = await newScene({ helm });
        await scene.install(before);
        const begun = (found) =>
          found.map((text, index) => (text.startsWith(beginnings[index]) ? beginnings[index] : text));
        assert.deepEqual(begun(concernsIn(await preview(scene, after))), beginnings);
        const { json } = await install(scene, after, ['--dry-run']);
        assert.deepEqual(
          json.preview.upgrade.attention.map(({ id }) => id),
          beginnings.map((text) => text.split(' ')[0]),
        );
      });
    }
  }

  test('--fail-on decides the exit code of a preview, and stops an install', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    const codeOf = async (...args) =>
      (await scene.run(['diff', 'app', chartWith([configMap(), binding]), ...args])).code;
    assert.deepEqual(
      [
        await codeOf('--fail-on', 'image'),
        await codeOf('--fail-on', 'image,privilege', '--no-exit-code'),
        await codeOf('--fail-on', 'typo'),
      ],
      [0, 1, 2],
    );
    await assertRefused(scene, [configMap(), binding], ['fail-on RoleBinding/power'], ['--fail-on', 'privilege']);
  });

  test('every format shows what a new or deleted object holds, masked, with the Helm and the defaults that changed', async () => {
    const scene = await newScene();
    await scene.install([configMap('old', { farewell: 'goodbye' })], { files: { 'values.yaml': 'size: small' } });
    const chart = chartWith([binding, secret()], { 'values.yaml': 'size: enormous' });
    for (const format of DIFF_FORMATS) {
      const { stdout } = await scene.run(['app', chart, '-o', format]);
      for (const text of [
        /cluster-admin/,
        /goodbye/,
        /password/,
        ...(format === 'junit' ? [] : [/enormous/, /v3\.\d+/]),
      ])
        assert.match(stdout, text, format);
      assert.doesNotMatch(stdout, /correct-horse/);
    }
  });

  test('no ignore rule hides a conflict, or that an accepted edit is overwritten', needsKubernetes(27), async () => {
    for (const [helm, id, fate] of [
      [3, 'overwrite', 'reverts it'],
      [4, 'failure', 'conflicts with it'],
    ]) {
      const scene = await newScene({ helm });
      await scene.install(configMap());
      await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }));
      const { code, stdout } = await scene.run(['app', chartWith(configMap()), '--ignore', 'data']);
      assert.match(stdout, new RegExp(`${id} +ConfigMap/settings: .*data.colour.*expected: ignored.*${fate}`, 's'));
      assert.equal(code, 1);
    }
  });

  for (const [helm, id, message] of [
    [3, 'unexpected', "the server drops spec.b, which only the chart's newer CRD has"],
    [4, 'failure', "it sets spec.b, which only the chart's newer CRD has"],
  ]) {
    test(`Helm ${helm}: a field that only the newer CRD has is told as ${id}`, needsKubernetes(27), async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      await scene.install(make({ a: 'x' }), shipping(crd, 'v1', 'a'));
      const [next, newer] = [make({ a: 'x', b: 'y' }), shipping(crd, 'v1', 'a', 'b')];
      const found = await preview(scene, next, [], newer);
      assert.deepEqual(concernsIn(found), [`${id} Widget/one ${message}`]);
      assert.match(found.release.upgrade.attention[0].remedy, /--upgrade-crds/);

      const { code } = await scene.exec(scene.helmProgram, ['upgrade', 'app', chartWith(next, newer.files)]);
      assert.deepEqual([code, (await scene.get(next)).spec], [id === 'failure' ? 1 : 0, { a: 'x' }]);
    });
  }

  test('Helm 3: a field that no CRD has is told only when the chart first sets it', async () => {
    const scene = await newScene({ helm: 3 });
    const { crd, make } = customKind();
    const shipped = shipping(crd, 'v1', 'a');
    await scene.install(make({ a: 'x', old: 'y' }), shipped);
    assert.deepEqual(concernsIn(await preview(scene, make({ a: 'z', old: 'y', typo: 'y' }), [], shipped)), [
      'unexpected Widget/one the server drops spec.typo, which its CRD lacks',
    ]);
  });

  test('a test hook with a random name is no change', async () => {
    const scene = await newScene();
    const chart =
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: "t-{{ randAlpha 9 | lower }}", annotations: {helm.sh/hook: test}}';
    await scene.install(chart);
    assert.equal((await preview(scene, chart)).code, 0);
  });

  test('what a webhook sets, it sets again', async () => {
    const scene = await newScene();
    await startWebhook(scene, ({ kind, data }) =>
      kind === 'ConfigMap' && data?.colour ? [{ op: 'add', path: '/data/colour', value: 'grey' }] : [],
    );
    await scene.install(configMap());
    const found = await preview(scene, configMap());
    assert.deepEqual(found.drift, ['ConfigMap/settings data.colour admission keep']);
    assert.match(
      concernsIn(found).join(),
      /a webhook sets data.colour to "grey" again, though the chart asks for "blue"/,
    );
  });

  test('a claim that has grown fails a smaller chart, is never to be deleted unwarned, and cannot be rolled back', async () => {
    const scene = await newScene();
    const metadata = { name: scene.namespace };
    await scene.create({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata,
      provisioner: 'example.com/none',
      allowVolumeExpansion: true,
    });
    const spec = {
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
      storageClassName: metadata.name,
      hostPath: { path: '/nonexistent' },
    };
    await scene.create({ apiVersion: 'v1', kind: 'PersistentVolume', metadata, spec });
    const sized = (storage) => claim(storage, metadata.name);
    await scene.install(sized('1Gi'));
    await eventually(async () => (await scene.get(sized())).status.phase === 'Bound');
    assert.match(
      (await install(scene, sized('2Gi'), ['--atomic', '--dry-run'])).json.warnings.join(),
      /--atomic cannot undo this: .* cannot shrink from 2Gi/,
    );
    await scene.edit(sized(), (live) => Object.assign(live.spec.resources.requests, { storage: '2Gi' }));
    const found = await preview(scene, sized('1Gi'));
    assert.deepEqual(found.drift, ['PersistentVolumeClaim/data spec.resources.requests.storage fail']);
    assert.match(
      found.release.upgrade.attention[0].remedy,
      /^put the claim's live values into the chart;.*destroys the data/,
    );
  });
});

describe('install', { concurrency: 4 }, () => {
  test('it asks the server about unchanged objects too, and says what forcing costs', needsKubernetes(27), async () => {
    const scene = await newScene({ helm: 4 });
    const chart = { ...account('web'), imagePullSecrets: [{ name: 'own' }] };
    await scene.install(chart);
    await scene.edit(chart, (live) => live.imagePullSecrets.push({ name: 'web-dockercfg-x1y2z' }), 'platform');
    assert.match(
      concernsIn(await preview(scene, chart))[0],
      /^failure .* conflict: imagePullSecrets is owned by platform/,
    );
    const { json } = await assertRefused(scene, chart, ['conflict ServiceAccount/web']);
    assert.match(json.problems[0].remedy, /erases what platform wrote/);
  });

  test("it passes on the server's warnings", needsKubernetes(25), async () => {
    const scene = await newScene();
    await scene.kubectl('label', 'namespace', scene.namespace, 'pod-security.kubernetes.io/warn=baseline');
    const { json } = await install(scene, deployment({ pod: { hostPID: true } }), ['--dry-run']);
    assert.match(json.warnings.join(), /the API server warns of Deployment\/web: would violate PodSecurity "baseline/);
  });

  test('a refusal says where a hook runs first', async () => {
    const scene = await newScene();
    await scene.install(selecting('a'));
    const { json } = await assertRefused(
      scene,
      [selecting('b'), job({ metadata: hookFor('pre-upgrade') })],
      ['immutable Deployment/web'],
    );
    assert.match(
      json.problems[0].remedy,
      /--recreate Deployment\/web .* all its pods stop.* hook Job\/task runs first and may mend this/,
    );
  });

  test('--wait-for-jobs reaches Helm', async () => {
    const scene = await newScene();
    const { code } = await install(
      scene,
      [job(), configMap('after', {}, hookFor('post-install'))],
      ['--wait', '--wait-for-jobs', '--timeout', '3s'],
    );
    assert.deepEqual([code, await scene.get(configMap('after'))], [1, undefined]);
  });

  for (const helm of [3, 4]) {
    test(`Helm ${helm}: --upgrade-crds applies a subchart's newer CRD first, and never drops a stored version`, async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      const filesWith = (...args) => shipping(crd, ...args);
      // Without --wait, Helm 4 may look up the kind before the cluster serves it.
      await scene.install(make({ a: 'x' }), { ...filesWith('v1', 'a'), args: ['--wait'] });
      const next = make({ a: 'x', b: 'y' });
      const { json } = await assertRefused(scene, next, ['missing-crd Widget/one'], [], filesWith('v1', 'a', 'b'));
      assert.match(json.problems[0].remedy, /--upgrade-crds/);
      await assertInstalls(scene, next, ['--upgrade-crds'], filesWith('v1', 'a', 'b'));
      assert.equal((await scene.get(next)).spec.b, 'y');
      const flags = ['--upgrade-crds', '--skip-checks', '--allow-data-loss'];
      await assertRefused(
        scene,
        configMap(),
        [`data-loss ${crd.kind}/${crd.metadata.name}`],
        flags,
        filesWith('v2', 'a'),
      );
    });

    test(
      `Helm ${helm}: --recreate makes a StatefulSet anew, keeps its pods and claims, and resumes`,
      needsKubernetes(27),
      async () => {
        const scene = await newScene({ helm });
        const set = (size) =>
          deployment({
            kind: 'StatefulSet',
            spec: {
              serviceName: 'web',
              volumeClaimTemplates: [claim(size)],
              persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
            },
          });
        const uids = async () =>
          (
            await scene.kubectl(
              'get',
              'pod/web-0',
              'pvc/data-web-0',
              'statefulset/web',
              '-o',
              'jsonpath={..metadata.uid}',
            )
          ).split(' ');
        await scene.install(set('1Gi'));
        const before = await eventually(uids);
        const flags = ['--recreate', 'statefulset/web'];
        await assertRefused(scene, set('2Gi'), ['immutable StatefulSet/web']);

        const killed = Promise.withResolvers();
        const proxy = await startProxy(scene, async (call) => {
          const answer = await call.forward();
          return call.method === 'DELETE' && call.url.includes('statefulsets') ? killed.resolve() : answer;
        });
        const { child, exited } = await scene.start(['install', 'app', chartWith(set('2Gi')), ...flags], {
          env: proxy.env,
          stdio: 'ignore',
        });
        await killed.promise;
        child.kill('SIGKILL');
        await exited;

        await assertInstalls(scene, set('2Gi'), flags);
        const after = await uids();
        assert.deepEqual(
          after.map((uid, index) => uid === before[index]),
          [true, true, false],
        );
        await assertInstalls(scene, set('2Gi'), flags);
        assert.deepEqual(await uids(), after);
      },
    );
  }

  test('--recreate is judged like any write', async () => {
    const scene = await newScene();
    await scene.install([claim('1Gi', 'a'), selecting('a')]);
    await scene.edit(selecting('a'), (live) =>
      Object.assign(live.metadata.annotations, { 'meta.helm.sh/release-name': 'other' }),
    );
    const flags = ['--recreate', 'PersistentVolumeClaim/data', '--recreate', 'Deployment/web'];
    const { problems } = await install(scene, [claim('1Gi', 'b'), selecting('b')], flags);
    assert.deepEqual(unique(problems), ['data-loss PersistentVolumeClaim/data', 'not-owned Deployment/web']);
    assert.match(
      (await scene.run(['install', 'app', chartWith(configMap()), ...flags])).stderr,
      /the chart has no such object/,
    );
  });
});
