// Each hazard with the real controllers. Two scenes are set up alike: plain Helm or kubectl does the harm in one, and
// our command does not in the other.
import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { marksOf } from '../../src/manifest/marks.ts';
import { account, annotated, claim, hook, KEEP, map, named, ownerOf, statefulSet } from '../support/delete.ts';
import { recordsOf } from '../support/install.ts';
import { chartWith, eventually, fileWith, folderWith, manifestOf, needsKubernetes, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, job, secret, service } from '../support/objects.ts';

const OWN = map('own');
const ROTATED = base64('rotated-by-hand-7');
const isGone = (object) => async (scene) => {
  const live = await scene.get(object);
  return !live || live.metadata.deletionTimestamp !== undefined;
};
const createOwned = async (scene, object, owner) =>
  scene.create({ ...object, metadata: { ...object.metadata, ...ownerOf(await scene.get(owner)) } });

const upgrading = (chart) => ({
  plain: (scene) => scene.install(chart(scene)),
  ours: (scene) => ['install', 'app', chartWith(chart(scene)), '--no-wait'],
});
const failingTo = (chart, error) => ({
  ...upgrading(chart),
  plain: (scene) => assert.rejects(scene.install(chart(scene), { args: ['--timeout=1s'] }), error),
  isHarmed: async (scene) => (await recordsOf(scene)).at(-1).status === 'failed',
});
const UNINSTALLING = { plain: (scene) => scene.helm('uninstall', 'app'), ours: () => ['delete', 'app'] };
const REVERTING = { ours: () => ['revert', 'app', '--yes'], code: 1 };

/** Its pods never start here, so they are all made at once. */
const database = (replicas, persistentVolumeClaimRetentionPolicy) =>
  statefulSet({ replicas, podManagementPolicy: 'Parallel', persistentVolumeClaimRetentionPolicy });
const claimMade = (scene, name) => eventually(() => scene.get(claim(name)), `the claim ${name}`);

const volume = ({ namespace, disk = '/nonexistent' }, spec) =>
  named('v1', 'PersistentVolume', namespace, {
    spec: { capacity: { storage: '1Gi' }, accessModes: ['ReadWriteOnce'], hostPath: { path: disk }, ...spec },
  });
const reaches = (scene, object, phase) =>
  eventually(async () => (await scene.get(object)).status.phase === phase, phase);

function widgets(scene, ...fields) {
  scene.widgets ??= customKind();
  const { crd, make } = scene.widgets;
  const version = structuredClone(crd.spec.versions[0]);
  const properties = Object.fromEntries(fields.map((field) => [field, { type: 'string' }]));
  version.schema.openAPIV3Schema.properties.spec = { type: 'object', properties };
  return { crd: { ...crd, spec: { ...crd.spec, versions: [version] } }, make };
}

const HAZARDS = {
  'a claim goes with the owner of its owner': {
    async setUp(scene) {
      await scene.install([OWN, map('cluster')]);
      await createOwned(scene, map('member'), map('cluster'));
      await createOwned(scene, claim('data'), map('member'));
    },
    ...upgrading(() => OWN),
    isHarmed: isGone(claim('data')),
    says: /the data of PersistentVolumeClaim\/data.*--allow-data-loss/s,
  },
  'a StatefulSet is made anew over more pods than it wants': {
    ...needsKubernetes(27),
    async setUp(scene) {
      await scene.install(database(2, { whenScaled: 'Delete' }));
      await eventually(() => scene.get(named('v1', 'Pod', 'db-1')), 'its pod');
      await scene.kubectl('delete', 'statefulset', 'db', '--cascade=orphan');
    },
    ...upgrading(() => database(1, { whenScaled: 'Delete' })),
    isHarmed: isGone(claim('data-db-1')),
    says: /deletes the claims of the pods that go: data-db-1/,
  },
  'a rollback shrinks a StatefulSet that deletes its claims': {
    ...needsKubernetes(27),
    async setUp(scene) {
      for (const replicas of [1, 2]) await scene.install(database(replicas, { whenScaled: 'Delete' }));
      await claimMade(scene, 'data-db-1');
      await eventually(() => scene.get(named('v1', 'Pod', 'db-1')), 'its pod');
    },
    plain: (scene) => scene.helm('rollback', 'app'),
    ours: () => ['rollback', 'app', '--yes', '--no-wait'],
    isHarmed: isGone(claim('data-db-1')),
    says: /scaling down deletes the claims of the pods that go: data-db-1/,
  },
  'a StatefulSet takes its claims along': {
    ...needsKubernetes(27),
    async setUp(scene) {
      await scene.install(database(1, { whenDeleted: 'Delete' }));
      await eventually(async () => (await scene.get(claim('data-db-0'))).metadata.ownerReferences, 'its owner');
    },
    ...UNINSTALLING,
    isHarmed: isGone(claim('data-db-0')),
    says: /data-db-0.*pass --yes/s,
  },
  'a changed policy destroys a released disk': {
    skip: !folderWith().startsWith('/tmp/') && 'Kubernetes deletes host paths only in /tmp',
    async setUp(scene) {
      scene.disk = folderWith({ rows: 'precious' });
      await scene.install(volume(scene, { persistentVolumeReclaimPolicy: 'Retain' }));
      const claimRef = { namespace: scene.namespace, name: 'gone', uid: 'gone' };
      await scene.edit(volume(scene), ({ spec }) => Object.assign(spec, { claimRef }));
      await reaches(scene, volume(scene), 'Released');
    },
    ...upgrading((scene) => volume(scene, { persistentVolumeReclaimPolicy: 'Delete' })),
    isHarmed: ({ disk }) => !existsSync(join(disk, 'rows')),
    says: /destroys its disk at once/,
  },
  'an older CRD prunes a stored field': {
    async setUp(scene) {
      const { crd, make } = widgets(scene, 'size', 'note');
      await scene.install(OWN, { files: { 'crds/widget.yaml': manifestOf(crd) } });
      await scene.create(make({ note: 'precious' }));
    },
    plain: (scene) => scene.kubectl('apply', '-f', fileWith(manifestOf(widgets(scene, 'size').crd))),
    ours(scene) {
      const chart = chartWith(OWN, { 'crds/widget.yaml': manifestOf(widgets(scene, 'size').crd) });
      return ['install', 'app', chart, '--upgrade-crds'];
    },
    isHarmed: async (scene) => !(await scene.get(widgets(scene).make())).spec.note,
    says: /lacks spec\.note, which the server then erases from Widget\/one/,
  },
  "a Namespace takes another's objects along": {
    async setUp(scene) {
      scene.theirs = map('theirs', { namespace: `${scene.namespace}-jobs` });
      await scene.install([OWN, named('v1', 'Namespace', scene.theirs.metadata.namespace)]);
      await scene.create(scene.theirs);
    },
    ...UNINSTALLING,
    ours: () => ['delete', 'app', '--yes'],
    isHarmed: (scene) => isGone(scene.theirs)(scene),
    says: /takes 1 other object with it: ConfigMap\/theirs/,
  },
  'a renamed StatefulSet starts on an empty claim': {
    async setUp(scene) {
      await scene.create(volume(scene, { claimRef: { namespace: scene.namespace, name: 'data-db-0' } }));
      await scene.install(database(1));
      await reaches(scene, claim('data-db-0'), 'Bound');
    },
    ...upgrading(() => ({ ...database(1), metadata: { name: 'store' } })),
    isHarmed: (scene) => scene.get(claim('data-store-0')),
    says: /their data stays behind in PersistentVolumeClaim\/data-db-0/,
  },
  "a claim goes that another's workload mounts": {
    async setUp(scene) {
      await scene.install(claim('data'));
      await scene.create(
        deployment({ pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] } }),
      );
    },
    ...UNINSTALLING,
    ours: () => ['delete', 'app', '--yes'],
    isHarmed: isGone(claim('data')),
    says: /^(?!.*--allow-data-loss).*the pods of Deployment\/web mount/s,
  },
  'an object that has gone to another release is pruned': {
    async setUp(scene) {
      await scene.install([OWN, map('shared')]);
      const marks = marksOf({ name: 'other', namespace: scene.namespace });
      await scene.edit(map('shared'), ({ metadata }) => Object.assign(metadata, marks));
    },
    ...upgrading(() => OWN),
    isHarmed: isGone(map('shared')),
    says: /belongs to release other/,
  },
  'a password that was rotated by hand is put back': {
    async setUp(scene) {
      await scene.install(named('v1', 'Secret', 'login', { data: { password: base64('correct-horse-1') } }));
      await scene.edit(secret(), ({ data }) => Object.assign(data, { password: ROTATED }));
    },
    plain: (scene) => scene.helm('rollback', 'app', '1'),
    ...REVERTING,
    isHarmed: async (scene) => (await scene.get(secret())).data.password !== ROTATED,
    says: /--only Secret\/login/,
  },
  'a keep policy that was added by hand is taken away': {
    async setUp(scene) {
      await scene.install(OWN);
      await scene.edit(OWN, (live) => Object.assign(live, annotated(live, KEEP)));
    },
    plain: (scene) => scene.install(OWN, { args: ['--force'] }),
    ...REVERTING,
    isHarmed: async (scene) => !(await scene.get(OWN)).metadata.annotations['helm.sh/resource-policy'],
    says: /--only ConfigMap\/own/,
  },
  'replicas are put back by someone who may not list autoscalers': {
    async setUp(scene) {
      await scene.install(deployment({ spec: { replicas: 0 } }));
      await scene.edit(deployment(), ({ spec }) => Object.assign(spec, { replicas: 1 }));
      scene.user = await scene.userWith([
        { apiGroups: ['', 'apps', 'coordination.k8s.io'], resources: ['*'], verbs: ['*'] },
      ]);
    },
    plain: (scene) => scene.helm('rollback', 'app', '1', '--kube-as-user', scene.user[1]),
    ...REVERTING,
    ours: ({ user }) => ['revert', 'app', '--yes', ...user],
    isHarmed: async (scene) => (await scene.get(deployment())).spec.replicas === 0,
    says: /a HorizontalPodAutoscaler may have set spec\.replicas/,
  },
  "a hook's account is a later hook": {
    setUp: (scene) => scene.install(OWN),
    ...failingTo(
      () => [
        hook(job({ pod: { serviceAccountName: 'operator' } }), 'pre-upgrade'),
        hook(account(), 'pre-upgrade', { weight: 1 }),
      ],
      /pre-upgrade hooks failed/,
    ),
    says: /need ServiceAccount\/operator, which Helm creates only afterwards/,
  },
  "a node port is a neighbour's": {
    async setUp(scene) {
      await scene.install(OWN);
      scene.ports = (await scene.create(service('theirs', { type: 'NodePort' }))).spec.ports;
    },
    ...failingTo(({ ports }) => service('web', { type: 'NodePort', ports }), /already allocated/),
    says: /is already taken by Service\/theirs/,
  },
};

describe('plain Helm or kubectl does the harm, and we do not', { concurrency: 4 }, () => {
  for (const [title, { skip, setUp, plain, ours, isHarmed, says, code = 2 }] of Object.entries(HAZARDS)) {
    test(title, { skip }, async () => {
      const [harmed, spared] = await Promise.all([newScene(), newScene()]);
      await Promise.all([harmed, spared].map(setUp));
      assert.ok(!(await isHarmed(harmed)));
      const [result] = await Promise.all([spared.run(ours(spared)), plain(harmed)]);
      await eventually(() => isHarmed(harmed), 'the harm');
      assert.equal(result.code, code, result.output);
      assert.match(result.output, says);
      assert.ok(!(await isHarmed(spared)), result.output);
    });
  }

  test('a record keeps a resource whose CRD is gone, though plain Helm cannot work from it', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await scene.create(crd);
    await scene.resource(make());
    await scene.install([OWN, make({ note: 'precious' })]);
    await scene.install(OWN);
    await scene.kubectl('delete', 'crd', crd.metadata.name);
    const { code, output } = await scene.run(['rollback', 'app', '1', '--yes']);
    assert.deepEqual([code, /erases the only copy/.test(output)], [2, true], output);
    assert.match(await scene.helm('get', 'manifest', 'app', '--revision=1'), /precious/);
    await assert.rejects(
      scene.helm('rollback', 'app', '1'),
      /no matches for kind|could not find the requested resource/,
    );
  });

  test("a delete saves the password that an umbrella chart's subchart generated", async () => {
    const scene = await newScene();
    const chart = folderWith({
      'Chart.yaml': 'apiVersion: v2\nname: app\nversion: 1.0.0\n',
      'charts/db/Chart.yaml': 'apiVersion: v2\nname: db\nversion: 1.0.0\n',
      'charts/db/templates/login.yaml':
        'apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: {{ randAlphaNum 16 | quote }} }\n',
    });
    await Promise.all([scene.helm('install', 'app', chart), scene.create(claim('data'))]);
    const { password } = (await scene.get(secret())).data;
    const backup = join(folderWith(), 'backup.json');
    const { output } = await scene.run(['delete', 'app', '--backup', backup]);
    assert.ok(readFileSync(backup, 'utf8').includes(password), output);
  });

  test('a preview that changes nothing exits 1 where a hook takes a claim with it', async () => {
    const scene = await newScene();
    const objects = [OWN, hook(claim('data'), 'pre-install,pre-upgrade')];
    await scene.install(objects);
    const { code, output } = await scene.run(['diff', 'app', chartWith(objects)]);
    assert.deepEqual([code, /data-loss/.test(output)], [1, true], output);
  });

  test('an install saves the password that it erases, and the command that it prints brings that back', async () => {
    const scene = await newScene();
    await scene.install([secret(), configMap()]);
    await scene.edit(secret(), ({ data }) => Object.assign(data, { password: ROTATED }));
    const { json, output } = await scene.runJson([
      'install',
      'app',
      chartWith(secret('login', { password: 'another-one-2' })),
    ]);
    assert.ok(output.includes(`revert --restore ${json.backup}`) && !output.includes(ROTATED), output);
    assert.notEqual((await scene.get(secret())).data.password, ROTATED);
    const restored = await scene.run(['revert', '--restore', json.backup, '--yes']);
    assert.equal((await scene.get(secret())).data.password, ROTATED, restored.output);
  });
});
