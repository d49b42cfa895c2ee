import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { describe, test } from 'node:test';
import { startProxy } from '../support/api-proxy.ts';
import { assertInstalls, assertRefused, hookFor, install, preview, statusesOf } from '../support/install.ts';
import {
  eventually,
  kubernetesIsBefore,
  manifestOf,
  needsKubernetes,
  newScene,
  tools,
  uniqueName,
} from '../support/lab.ts';
import { configMap, customKind, deployment, job, secret, service } from '../support/objects.ts';

const badService = (name) => service(name, { ports: [{ port: 99999 }] });
const versioned = (version) => {
  const web = deployment();
  web.spec.selector.matchLabels.version = web.spec.template.metadata.labels.version = version;
  return web;
};
const claim = (metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data', ...metadata },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
});

describe('what the server does not say of one object alone', { concurrency: 3 }, () => {
  const quota = (services) => ({
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'team' },
    spec: { hard: { services } },
  });

  test('a resource is tried under the CEL rules that its changing CRD keeps', async () => {
    const scene = await newScene();
    const schema = (rule, more) => ({
      type: 'object',
      properties: { size: { type: 'integer' }, ...more },
      'x-kubernetes-validations': [{ rule }],
    });
    const { crd, make } = customKind(schema('self.size < 5'));
    await scene.install(crd);
    const withRule = (rule) => {
      const next = structuredClone(crd);
      next.spec.versions[0].schema.openAPIV3Schema.properties.spec = schema(rule, { note: { type: 'string' } });
      return next;
    };
    const widget = make({ size: 9, note: 'new' });
    const tryWith = (rule) => install(scene, [withRule(rule), widget], ['--dry-run']);
    const [kept, changed] = await Promise.all(['self.size < 5', 'self.size < 10'].map(tryWith));
    assert.deepEqual(kept.problems, [`rejected Widget/${widget.metadata.name}`], kept.output);
    assert.equal(changed.code, 0, changed.output);
    assert.match(changed.json.warnings.join(), /CEL rules .* Widget\/\S+ cannot be tried/);
  });

  test('two Services exceed a quota together, until the chart raises it', async () => {
    const scene = await newScene();
    await scene.install(quota('1'));
    await eventually(async () => (await scene.get(quota())).status.used, 'the quota to be counted');
    const services = [service('a'), service('b')];
    await assertRefused(scene, [quota('1'), ...services], ['rejected Service/b']);
    await assert.rejects(scene.install([quota('1'), ...services]), /exceeded quota/);
    const { code, output } = await install(scene, [quota('2'), ...services], ['--dry-run']);
    assert.equal(code, 0, output);
  });

  test('a warning that only the render after a new CRD has stops the run, and the next run knows it', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await scene.install(deployment({ spec: { replicas: 3 } }));
    const replicas = `{{ .Capabilities.APIVersions.Has "${crd.spec.group}/v1" | ternary 1 3 }}`;
    const chart = manifestOf([deployment({ spec: { replicas: 999 } }), make()]).replace(/\b999\b/, replicas);
    const files = { 'crds/widget.yaml': JSON.stringify(crd) };
    const { problems, stderr } = await install(scene, chart, [], { files });
    assert.deepEqual(problems, ['new-render'], stderr);
    assert.equal((await scene.get(deployment())).spec.replicas, 3);
    await assertInstalls(scene, chart, [], { files });
  });

  test('a large number that Helm respells when it reuses the values is warned of', async () => {
    const scene = await newScene();
    const chart = configMap('settings', { build: '{{ .Values.build }}' });
    await assertInstalls(scene, chart, ['--set', 'build=20260101']);
    const { json } = await assertInstalls(scene, chart);
    assert.match(json.warnings.join(), /as a float .* see build/);
    assert.equal((await scene.get(chart)).data.build, '2.0260101e+07');
  });

  test("Helm's new record counts against a quota", async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await scene.create({ ...quota(), spec: { hard: { secrets: '1' } } });
    await eventually(async () => (await scene.get(quota())).status.used, 'the quota to be counted');
    await assertRefused(scene, configMap(), ['rejected Secret/sh.helm.release.v1.app.v2']);
    await assert.rejects(scene.install(configMap()), /exceeded quota/);
  });

  test("Pod Security refuses a hook's pods", needsKubernetes(25), async () => {
    const scene = await newScene();
    await scene.kubectl('label', 'namespace', scene.namespace, 'pod-security.kubernetes.io/enforce=restricted');
    const chart = [configMap(), job({ metadata: hookFor('pre-install') })];
    assert.match((await assertRefused(scene, chart, ['rejected Job/task'])).stderr, /its pods: violates PodSecurity/);
  });

  test("a policy refuses a StatefulSet's new pods", needsKubernetes(30), async (t) => {
    const scene = await newScene();
    const name = scene.namespace;
    const set = (image) =>
      deployment({ name: 'db', kind: 'StatefulSet', spec: { serviceName: 'db' }, container: { image } });
    const admission = (kind, spec) => ({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind,
      metadata: { name },
      spec,
    });
    await scene.create(
      admission('ValidatingAdmissionPolicy', {
        matchConstraints: {
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
          resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
        },
        validations: [
          { expression: 'has(object.metadata.ownerReferences)', message: 'no bare pods' },
          { expression: "object.spec.containers.all(c, c.image.startsWith('shop/'))", message: 'foreign image' },
        ],
      }),
    );
    await scene.create(
      admission('ValidatingAdmissionPolicyBinding', { policyName: name, validationActions: ['Deny'] }),
    );
    t.after(() => scene.kubectl('delete', 'validatingadmissionpolicybinding,validatingadmissionpolicy', name));
    await scene.install(set('shop/db:1'));
    const bare = () => scene.kubectl('run', 'bare', '--image=shop/db:1', '--dry-run=server').then(() => '', String);
    await eventually(async () => /no bare pods/.test(await bare()), 'the policy to be in force');
    const { stderr } = await assertRefused(scene, set('other/db:1'), ['rejected StatefulSet/db']);
    assert.match(stderr, /its old pods would stop, and .*foreign image/);
    const { code, output } = await install(scene, set('shop/db:2'), ['--dry-run']);
    assert.equal(code, 0, output);
  });

  test('a headless Service takes an address only when it is made anew', async () => {
    const scene = await newScene({ helm: 4 });
    await scene.install(service('web', { clusterIP: 'None' }));
    const exposed = service('web', { type: 'NodePort' });
    assert.match((await preview(scene, exposed)).output, /spec\.type is immutable/);
    await assertRefused(scene, exposed, ['immutable Service/web']);
    await assertInstalls(scene, exposed, ['--recreate', 'Service/web']);
  });
});

for (const helm of [3, 4]) {
  describe(`the checks with Helm ${helm}`, { concurrency: 2 }, () => {
    test('R36, R39: one list of all that would fail, before any write', async () => {
      const scene = await newScene({ helm });
      await scene.install(versioned('1'));
      await scene.install(configMap('theirs'), { name: 'other' });
      await scene.create(configMap('handmade'));
      const proxy = await startProxy(scene);
      const chart = [
        versioned('2'),
        badService('web'),
        configMap('theirs'),
        configMap('handmade'),
        customKind().make(),
        configMap('far', {}, { namespace: 'nowhere' }),
        job({ metadata: hookFor('pre-upgrade'), container: { image: '' } }),
      ];
      const problems = [
        'immutable Deployment/web',
        'rejected Service/web',
        'rejected Job/task',
        'not-owned ConfigMap/theirs',
        'not-owned ConfigMap/handmade',
        'missing-crd Widget/one',
        'missing-namespace Namespace/nowhere',
      ];
      const { stderr } = await assertRefused(scene, chart, problems, [], { env: proxy.env });
      assert.match(stderr, /7 problems; nothing was changed/);
      assert.match(stderr, /ConfigMap\/theirs: it already exists, and belongs to release other/);
      assert.match(stderr, /Deployment\/web: .*spec\.selector: .*field is immutable/);
      assert.deepEqual(
        proxy.calls.filter(({ isWrite }) => isWrite),
        [],
      );
    });

    test('objects are checked even before their namespace exists', async () => {
      const scene = await newScene({ helm, create: false });
      const files = { 'crds/bad.yaml': manifestOf({ ...customKind().crd, metadata: { name: 'misnamed' } }) };
      await assertRefused(
        scene,
        [badService('web'), service('fine')],
        ['rejected Service/web', 'rejected CustomResourceDefinition/misnamed'],
        [],
        { files },
      );
      assert.equal(
        await scene.get({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace } }),
        undefined,
      );
    });

    test('changes that Helm can make pass, and what depends on a sibling that is yet to come', async () => {
      const scene = await newScene({ helm });
      const volume = (source) => ({ pod: { volumes: [{ name: 'v', ...source }] } });
      const probe = (action) => ({ livenessProbe: action });
      await scene.install([
        deployment({ ...volume({ emptyDir: {} }), container: probe({ exec: { command: ['true'] } }) }),
        service('web', { type: 'NodePort' }),
        job(),
        claim(),
      ]);
      const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'runner' } };
      const pod = {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name: 'solo' },
        spec: { serviceAccountName: 'runner', containers: [{ name: 'app', image: 'shop/web:1' }] },
      };
      const spec = helm === 3 ? { strategy: { type: 'Recreate' } } : {};
      const web = deployment({
        ...volume({ configMap: { name: 'settings' } }),
        container: probe({ tcpSocket: { port: 80 } }),
        spec,
      });
      const { json, output } = await install(scene, [
        web,
        service('web', { type: 'ClusterIP', ports: [{ port: 81 }] }),
        job(),
        claim(),
        configMap(),
        account,
        pod,
      ]);
      assert.equal(json.result, 'deployed', output);
    });
  });
}

describe('the checks', { concurrency: 2 }, () => {
  test('--skip-checks leaves the verdict to Helm, and --take-ownership adopts', async () => {
    const scene = await newScene();
    const { code, json } = await install(scene, badService('web'), ['--skip-checks']);
    assert.deepEqual([code, json.result, await statusesOf(scene)], [2, 'failed', ['failed']]);
    assert.match(json.error, /99999/);
    await scene.create(configMap());
    const { stderr } = await assertRefused(scene, configMap(), ['not-owned ConfigMap/settings']);
    assert.doesNotMatch(stderr, /--skip-checks/, 'Helm would refuse too');
    await assertInstalls(scene, configMap(), ['--take-ownership'], { env: { HELM_BIN: tools.helm4 } });
  });

  test(
    'an unknown field is what it is to Helm: a warning client-side, and a refusal server-side',
    needsKubernetes(27),
    async () => {
      const chart = { ...configMap(), bogus: 1 };
      await assertRefused(await newScene({ helm: 4 }), chart, ['rejected ConfigMap/settings']);
      assert.match((await assertInstalls(await newScene(), chart)).stderr, /^warning: Helm: unknown field "bogus"$/m);
    },
  );

  const hasOldServer = { skip: !kubernetesIsBefore(23) && 'it needs a server that does not validate fields' };
  test('an old server drops an unknown field, which Helm refuses', hasOldServer, async () => {
    const [scene, chart] = [await newScene(), deployment({ container: { colour: 'red' } })];
    await assertRefused(scene, chart, ['rejected Deployment/web']);
    await assertInstalls(scene, chart, ['--disable-openapi-validation']);
    await assertRefused(scene, chart, ['rejected Deployment/web']);
  });

  test('an object that has passed to another release is neither taken back nor deleted', async () => {
    const scene = await newScene();
    await scene.install([configMap('a'), configMap('b')]);
    for (const name of 'ab')
      await scene.edit(configMap(name), ({ metadata }) =>
        Object.assign(metadata.annotations, { 'meta.helm.sh/release-name': 'other' }),
      );
    await assertRefused(scene, configMap('a'), ['not-owned ConfigMap/a', 'not-owned ConfigMap/b']);
  });

  test('missing permissions are listed, and without one for Leases it warns and goes on', async () => {
    const scene = await newScene();
    await scene.install([configMap(), service('old')]);
    const user = await scene.userWith([
      { apiGroups: [''], resources: ['secrets'], verbs: ['*'] },
      { apiGroups: ['', 'apps'], resources: ['configmaps', 'services', 'deployments'], verbs: ['get', 'list'] },
      { apiGroups: [''], resources: ['configmaps'], verbs: ['patch'], resourceNames: ['settings'] },
    ]);
    const changed = configMap('settings', { colour: 'red' });
    const { stderr } = await assertRefused(scene, [changed, deployment()], ['forbidden', 'forbidden'], user);
    assert.match(stderr, /may not create deployments\.apps in .*may not delete services in /s);
    assert.match(
      (await assertInstalls(scene, [changed, service('old')], user)).stderr,
      /warning: going on without a lock/,
    );
  });

  test('R38: a record over 1 MiB is refused with its largest parts, and one near it is a warning', async () => {
    const scene = await newScene();
    const withStray = (bytes) => ({ files: { 'stray.tgz.bak': randomBytes(bytes) } });
    const { stderr } = await assertRefused(scene, configMap(), ['record-too-large'], [], withStray(800_000));
    assert.match(stderr, /over the limit of 1048576 .*largest parts are stray\.tgz\.bak/);
    assert.match(
      (await assertInstalls(scene, configMap(), [], withStray(740_000))).stderr,
      /warning: .*near the limit/,
    );
  });

  test(
    'R40: a conflict under Helm 4 names the field and its manager, and is forced only when asked',
    needsKubernetes(27),
    async () => {
      const scene = await newScene({ helm: 4 });
      const chart = deployment({ spec: { replicas: 1 } });
      await scene.install(chart);
      await scene.kubectl('scale', 'deployment/web', '--replicas=2');
      assert.match(
        (await assertRefused(scene, chart, ['conflict Deployment/web'])).stderr,
        /spec\.replicas \(owned by kubectl\)/,
      );
      await assertInstalls(scene, chart, ['--force-conflicts']);
    },
  );

  test("R41: Helm 4 keeps a Helm 3 release's method, and moves to server-side apply only when told", async () => {
    const scene = await newScene();
    await scene.install(configMap());
    const options = { env: { HELM_BIN: tools.helm4 } };
    const methods = async () => (await scene.get(configMap())).metadata.managedFields.map(({ operation }) => operation);
    assert.match(
      (await assertInstalls(scene, configMap('settings', { colour: 'red' }), ['--force-conflicts'], options)).stderr,
      /applied client-side/,
    );
    assert.deepEqual(await methods(), ['Update']);
    assert.match(
      (await assertInstalls(scene, configMap(), ['--server-side=true'], options)).stderr,
      /from client-side to server-side apply/,
    );
    assert.deepEqual(await methods(), ['Apply']);
  });

  test('it warns of what pods need and nobody creates, of dropped values, and of rotated secrets', async () => {
    const scene = await newScene();
    const generated = secret('login', { password: '{{ randAlphaNum 20 }}' });
    await scene.install(generated, { args: ['--set', 'size=3,db.password=hunter2-hunter2'] });
    await scene.create(configMap('there'));
    const envFrom = [
      { secretRef: { name: 'login' } },
      { secretRef: { name: 'absent' } },
      { configMapRef: { name: 'there' } },
      { configMapRef: { name: 'maybe', optional: true } },
    ];
    const pod = { serviceAccountName: 'nobody', volumes: [{ name: 'v', configMap: { name: 'gone' } }] };
    const { json, output } = await assertInstalls(
      scene,
      [generated, deployment({ container: { envFrom }, pod })],
      ['--set', 'size=4'],
    );
    assert.deepEqual(
      json.warnings.map((warning) => /db\.password|need \S+,|rotate .*|you set size/.exec(warning)?.[0]),
      [
        'db.password',
        'rotate data.password',
        'you set size',
        'need ServiceAccount/nobody,',
        'need ConfigMap/gone,',
        'need Secret/absent,',
      ],
    );
    assert.doesNotMatch(output, /hunter2/);
  });
});

describe('data loss', { concurrency: 2 }, () => {
  test('is refused whatever --skip-checks says, also where a CRD only moves to crds/', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: uniqueName('t') } };
    const volume = {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: uniqueName('v') },
      spec: {
        storageClassName: 'none',
        accessModes: ['ReadWriteOnce'],
        capacity: { storage: '1Gi' },
        hostPath: { path: '/data' },
      },
    };
    await scene.install([
      crd,
      namespace,
      claim(),
      volume,
      claim({ name: 'kept', annotations: { 'helm.sh/resource-policy': 'keep' } }),
      configMap(),
    ]);
    await scene.create(make());
    const options = { files: { 'crds/widget.yaml': manifestOf(crd) } };
    const problems = [crd, namespace, claim(), volume].map(
      ({ kind, metadata }) => `data-loss ${kind}/${metadata.name}`,
    );
    assert.match(
      (await assertRefused(scene, configMap(), problems, ['--skip-checks'], options)).stderr,
      /moved from templates\/ to crds\//,
    );
    assert.ok(await scene.get(make()));
    await assertInstalls(scene, configMap(), ['--allow-data-loss'], options);
    await eventually(async () => !(await scene.get(claim())), 'the claim to go');
  });

  test('includes a claim that is a hook, which Helm deletes to make it anew', async () => {
    const scene = await newScene();
    const chart = [configMap(), claim(hookFor('pre-install,pre-upgrade'))];
    await assertInstalls(scene, chart);
    await assertRefused(scene, chart, ['data-loss PersistentVolumeClaim/data']);
  });

  test('--atomic does not delete a new claim that names an existing volume', async () => {
    const scene = await newScene();
    const restoring = { ...claim(), spec: { ...claim().spec, volumeName: 'restored' } };
    const { json, output } = await install(scene, [restoring, deployment()], ['--atomic', '--timeout', '1s']);
    assert.equal(json.undo.done, false, output);
    assert.match(json.undo.message, /^not undone: PersistentVolumeClaim\/data: the undo would delete it.*--dry-run$/);
    assert.match(json.warnings.join(), /--atomic will not undo a failure/);
    assert.ok(await scene.get(restoring));
  });

  test('--atomic does not delete a claim that was there before', async () => {
    const scene = await newScene();
    const kept = claim({ annotations: { 'helm.sh/resource-policy': 'keep' } });
    await scene.install(kept);
    await scene.helm('uninstall', 'app');
    await scene.edit(kept, ({ metadata }) => delete metadata.annotations['helm.sh/resource-policy']);
    const { code, json } = await install(scene, claim(), ['--atomic', '--timeout', '1s']);
    assert.deepEqual([code, json.undo.done, (await scene.get(kept)).metadata.deletionTimestamp], [1, false, undefined]);
  });
});
