// Every hazard against every command. A hazard is a way `from` some live objects `to` others, in some surroundings.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { marksOf } from '../../src/manifest/marks.ts';
import { FLAGS_OF_COMMAND } from '../../src/risk/consent.ts';
import { account, annotated, claim, hook, KEEP, map, named, ownerOf, statefulSet } from '../support/delete.ts';
import { APP, asks, COMMANDS, impossible, listed, refused, saved, spared, warned } from '../support/hazard-cells.ts';
import { HOME } from '../support/memory-cluster.ts';
import { MemoryHelm } from '../support/memory-helm.ts';
import { base64, configMap, customKind, deployment, job, secret, service } from '../support/objects.ts';

const ALLOW = '--allow-data-loss';
const OWN = map('own');
const isGone = (object) => (cluster) => !cluster.get(object);
const has = (object, check) => (cluster) => cluster.get(object) && check(cluster.get(object));
const ownedBy = (cluster, object, owner) =>
  cluster.put({ ...object, metadata: { ...object.metadata, ...ownerOf(cluster.get(owner)) } });
const bound = (name) => ({ ...claim(name), status: { phase: 'Bound' } });
const mounting = (claimName, name = 'web') =>
  deployment({ name, pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] } });
const reading = (name) => deployment({ name, container: { envFrom: [{ configMapRef: { name: 'settings' } }] } });
const scaled = (replicas) => deployment({ spec: { replicas } });
const shrinking = (replicas) =>
  statefulSet({ replicas, persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } });
const autoscaler = (maxReplicas) =>
  named('autoscaling/v1', 'HorizontalPodAutoscaler', 'db', {
    spec: { maxReplicas, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db' } },
  });
const volume = (persistentVolumeReclaimPolicy) =>
  named('v1', 'PersistentVolume', 'disk', { spec: { persistentVolumeReclaimPolicy } });
const reservedFor = (name) => ({ ...volume(), spec: { claimRef: { name, namespace: HOME } } });
const nodePort = (name, port) => service(name, { type: 'NodePort', ports: [{ port: 80, nodePort: port }] });
const selecting = (app) => deployment({ spec: { selector: { matchLabels: { app } } } });

const { crd, make } = customKind({
  type: 'object',
  properties: { size: { type: 'integer' }, note: { type: 'string' } },
});
const narrowCrd = structuredClone(crd);
delete narrowCrd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.note;
const NAMESPACE = named('v1', 'Namespace', 'jobs');
const INSIDE = map('theirs', { namespace: 'jobs' });
const ROTATED = 'rotated-by-hand-7';
const asUser = (user, password) =>
  deployment({
    container: {
      env: Object.entries({ DB_USER: user, DB_PASSWORD: password }).map(([name, value]) => ({ name, value })),
    },
  });

const TILLER = deployment({
  name: 'tiller-deploy',
  container: { image: 'ghcr.io/helm/tiller:v2.17.0', env: [{ name: 'TILLER_NAMESPACE', value: HOME }] },
  pod: { serviceAccountName: 'tiller' },
});
const TILLERS_SERVICE = service('tiller-deploy');
const removingTiller = (more) => ({ from: [OWN], flags: ['--remove-tiller'], writesTheRest: true, ...more });

const NEVER_DELETES = { restore: impossible('a restore only patches and creates') };
const ONLY_DELETES = { delete: impossible('a delete changes no value') };
const ONLY_TILLER = {
  migrate: impossible("it writes marks and records, and deletes only Tiller's parts"),
  health: impossible("it writes only Tiller's Service and Secret"),
};
const NO_HOOKS = { revert: impossible('it runs no hooks'), restore: impossible('it runs no hooks'), ...ONLY_TILLER };
const throughHelm = (id, cell) => ({ preview: listed(id), install: cell, rollback: cell });
const LOSS_BY_DELETION = {
  ...throughHelm('data-loss', refused(ALLOW)),
  revert: refused(ALLOW),
  delete: asks,
  ...NEVER_DELETES,
  ...ONLY_TILLER,
};
const byAChange = (id, cell, inRevert = cell) => ({
  ...throughHelm(id, cell),
  revert: inRevert,
  restore: inRevert,
  ...ONLY_DELETES,
  ...ONLY_TILLER,
});

const HAZARDS = {
  'a claim is deleted': {
    from: [OWN, claim('data')],
    to: [OWN],
    isHarmed: isGone(claim('data')),
    says: /PersistentVolumeClaim\/data.*the data in its volume/,
    cells: LOSS_BY_DELETION,
  },
  'a claim goes with its owner, three levels up': {
    given: [crd],
    from: [OWN, make()],
    to: [OWN],
    prepare(cluster) {
      ownedBy(cluster, make({}, { name: 'shard' }), make());
      ownedBy(cluster, map('member'), make({}, { name: 'shard' }));
      ownedBy(cluster, claim('data'), map('member'));
    },
    isHarmed: isGone(claim('data')),
    says: /the data of PersistentVolumeClaim\/data/,
    cells: {
      ...LOSS_BY_DELETION,
      migrate: refused().with(
        removingTiller({ given: [TILLER], prepare: (cluster) => ownedBy(cluster, claim('data'), TILLER) }),
      ),
      health: refused().with({
        given: [TILLERS_SERVICE],
        prepare: (cluster) => ownedBy(cluster, claim('data'), TILLERS_SERVICE),
      }),
    },
  },
  "a claim that is kept goes with the release's object": {
    from: [OWN, map('owner')],
    to: [OWN],
    prepare: (cluster) => ownedBy(cluster, annotated(claim('data'), KEEP), map('owner')),
    isHarmed: isGone(claim('data')),
    says: /the data of PersistentVolumeClaim\/data/,
    cells: { ...LOSS_BY_DELETION, delete: refused(ALLOW) },
  },
  'a custom resource goes, and claims may not be listed': {
    given: [crd],
    from: [OWN, make()],
    to: [OWN],
    prepare: (cluster) => cluster.forbidden.push('persistentvolumeclaims'),
    isHarmed: isGone(make()),
    says: /whatever claims it owns, which cannot be told/,
    cells: LOSS_BY_DELETION,
  },
  'a StatefulSet takes its claims along': {
    from: [OWN, statefulSet({ persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } })],
    to: [OWN],
    prepare: (cluster) => ownedBy(cluster, claim('data-db-0'), statefulSet()),
    isHarmed: isGone(claim('data-db-0')),
    says: /data-db-0/,
    cells: LOSS_BY_DELETION,
  },
  "a Namespace takes another's objects along": {
    from: [OWN, NAMESPACE],
    to: [OWN],
    prepare: (cluster) => cluster.put(INSIDE),
    isHarmed: isGone(INSIDE),
    says: /ConfigMap\/theirs/,
    cells: { ...LOSS_BY_DELETION, delete: refused(ALLOW) },
  },
  "a CRD takes another's resources along": {
    from: [OWN, crd],
    to: [OWN],
    prepare: (cluster) => cluster.put(make()),
    isHarmed: isGone(make()),
    says: /Widget\/one/,
    cells: { ...LOSS_BY_DELETION, delete: refused(ALLOW) },
  },
  'a claim goes with an owner that is made anew': {
    from: [selecting('web')],
    to: [{ ...deployment({ name: 'site' }), metadata: { name: 'web' } }],
    flags: ['--recreate Deployment/web'],
    prepare: (cluster) => ownedBy(cluster, claim('data'), deployment()),
    isHarmed: isGone(claim('data')),
    says: /making it anew destroys the data of PersistentVolumeClaim\/data/,
    cells: byAChange('data-loss', refused(ALLOW), impossible('it has no --recreate')),
  },
  'a hook makes a claim anew': {
    from: [OWN, hook(claim('data'), 'pre-install,pre-upgrade,pre-rollback,pre-delete')],
    to: [OWN, hook(claim('data'), 'pre-install,pre-upgrade,pre-rollback,pre-delete')],
    prepare: (cluster) => cluster.patch(claim('data'), { status: { phase: 'Bound' } }),
    isHarmed: (cluster) => !cluster.get(claim('data'))?.status,
    says: /a hook that Helm makes anew.*the data in its volume/,
    cells: { ...throughHelm('data-loss', refused(ALLOW)), delete: spared, ...NO_HOOKS },
  },
  'a StatefulSet shrinks, and deletes claims': {
    given: [claim('data-db-0'), claim('data-db-1')],
    from: [shrinking(2)],
    to: [shrinking(1)],
    isHarmed: has(statefulSet(), ({ spec }) => spec.replicas === 1),
    says: /scaling down deletes the claims of the pods that go: data-db-1/,
    cells: byAChange('data-loss', refused(ALLOW)),
  },
  "an autoscaler's lower limit shrinks such a StatefulSet": {
    given: [shrinking(2), claim('data-db-0'), claim('data-db-1')],
    from: [autoscaler(2)],
    to: [autoscaler(1)],
    isHarmed: has(autoscaler(), ({ spec }) => spec.maxReplicas === 1),
    says: /scaling down deletes the claims of the pods that go: data-db-1/,
    cells: byAChange('data-loss', refused(ALLOW)),
  },
  'a changed policy destroys a released disk': {
    from: [volume('Retain')],
    to: [volume('Delete')],
    prepare: (cluster) => cluster.patch(volume(), { status: { phase: 'Released' } }),
    isHarmed: has(volume(), ({ spec }) => spec.persistentVolumeReclaimPolicy === 'Delete'),
    says: /destroys its disk at once/,
    cells: byAChange('data-loss', refused(ALLOW), refused(ALLOW).with({ flags: ['--only PersistentVolume/disk'] })),
  },
  'a bound volume is pointed at another claim': {
    given: [{ ...bound('data'), spec: { volumeName: 'disk' } }],
    from: [reservedFor('data')],
    to: [reservedFor('other')],
    isHarmed: has(volume(), ({ spec }) => spec.claimRef.name === 'other'),
    says: /it is bound to PersistentVolumeClaim\/data/,
    cells: byAChange('data-loss', refused(ALLOW)),
  },
  'a narrower schema prunes stored fields': {
    from: [crd],
    to: [narrowCrd],
    prepare: (cluster) => cluster.put(make({ size: 1, note: 'precious' })),
    isHarmed: has(crd, (live) => !JSON.stringify(live.spec).includes('note')),
    says: /lacks spec\.note, which the server then erases from Widget\/one/,
    cells: byAChange('data-loss', refused(ALLOW)),
  },
  'a record loses a resource whose CRD is gone': {
    from: [OWN, make()],
    to: [OWN],
    prepare: (cluster) => cluster.delete(make()),
    isHarmed: (cluster) => !new MemoryHelm(cluster).history('app').some(({ manifest }) => manifest.includes('Widget')),
    says: /taking that out erases the only copy/,
    cells: {
      preview: impossible('plain Helm rewrites no record'),
      install: refused(ALLOW),
      rollback: refused(ALLOW).with({ from: [OWN], to: [OWN, make()] }),
      revert: impossible('it rewrites no record'),
      restore: impossible('it rewrites no record'),
      delete: impossible('to delete the records is what it is asked for'),
      ...ONLY_TILLER,
    },
  },
  'pods start on an empty claim, and their data stays behind': {
    given: [bound('old')],
    from: [mounting('old')],
    to: [mounting('new'), claim('new')],
    isHarmed: has(deployment(), (live) => JSON.stringify(live.spec).includes('"new"')),
    says: /new, empty claims \(new\), and their data stays behind in PersistentVolumeClaim\/old/,
    cells: byAChange('data-loss', refused(ALLOW), refused(ALLOW).with({ to: [mounting('new')] })),
  },
  "a claim goes that another's workload mounts": {
    given: [mounting('data', 'reports')],
    from: [OWN, claim('data')],
    to: [OWN],
    isHarmed: isGone(claim('data')),
    says: /the pods of Deployment\/reports mount PersistentVolumeClaim\/data/,
    cells: {
      ...LOSS_BY_DELETION,
      ...throughHelm('data-loss', refused(ALLOW, { isAdvised: false })),
      revert: refused(ALLOW, { isAdvised: false }),
      delete: refused(ALLOW, { isAdvised: false }),
    },
  },
  "another release's object is written over": {
    from: [configMap('shared', { colour: 'red' })],
    to: [map('shared')],
    prepare: (cluster) => cluster.patch(map('shared'), { metadata: marksOf({ ...APP, name: 'other' }) }),
    isHarmed: has(map('shared'), ({ metadata }) => metadata.annotations['meta.helm.sh/release-name'] === 'app'),
    says: /belongs to release other/,
    cells: {
      ...byAChange('failure', refused('--take-ownership')),
      migrate: spared,
      health: spared.with({
        given: [TILLERS_SERVICE],
        prepare: (cluster) => cluster.patch(TILLERS_SERVICE, { metadata: marksOf(APP) }),
        isHarmed: isGone(TILLERS_SERVICE),
      }),
      delete: impossible('see the next hazard'),
    },
  },
  "another release's object is deleted": {
    from: [OWN, map('shared')],
    to: [OWN],
    prepare: (cluster) => cluster.patch(map('shared'), { metadata: marksOf({ ...APP, name: 'other' }) }),
    isHarmed: isGone(map('shared')),
    says: /belongs to release other/,
    cells: {
      ...throughHelm('failure', refused()),
      revert: spared,
      delete: spared,
      ...NEVER_DELETES,
      migrate: spared.with(
        removingTiller({
          given: [TILLER, account('tiller')],
          prepare: (cluster) => cluster.patch(account('tiller'), { metadata: marksOf({ ...APP, name: 'other' }) }),
          isHarmed: isGone(account('tiller')),
        }),
      ),
      health: spared.with({
        given: [TILLERS_SERVICE],
        prepare: (cluster) => cluster.patch(TILLERS_SERVICE, { metadata: marksOf(APP) }),
        isHarmed: isGone(TILLERS_SERVICE),
      }),
    },
  },
  'a password that was rotated by hand is erased': {
    from: [OWN, secret()],
    to: [OWN, secret('login', { password: 'correct-horse-2' })],
    prepare: (cluster) => cluster.patch(secret(), { data: { password: base64(ROTATED) } }),
    isHarmed: (cluster) => cluster.get(secret())?.data.password !== base64(ROTATED),
    says: /Secret\/login.*a credential that no record holds: data\.password/,
    secret: base64(ROTATED),
    saves: base64(ROTATED),
    cells: {
      ...byAChange('credential', saved, refused('--only Secret/login')),
      delete: saved,
      migrate: saved.with(
        removingTiller({
          given: [TILLER, secret('tiller-secret', { 'tls.key': ROTATED })],
          prepare: undefined,
          isHarmed: isGone(secret('tiller-secret')),
          says: /Secret\/tiller-secret.*a credential/,
        }),
      ),
      health: impossible("it only adds what Tiller's Secret lacks"),
    },
  },
  'a user name in env is parted from its rotated password': {
    from: [asUser('first', 'correct-horse-1')],
    to: [asUser('first', 'correct-horse-2')],
    prepare: (cluster) => cluster.patch(deployment(), { spec: asUser('second', ROTATED).spec }),
    isHarmed: (cluster) => !JSON.stringify(cluster.get(deployment()) ?? {}).includes('"second"'),
    says: /a credential that no record holds.*DB_PASSWORD/,
    secret: ROTATED,
    saves: ROTATED,
    cells: { ...byAChange('credential', saved, refused('--only Deployment/web')), delete: saved },
  },
  'a user name in a ConfigMap is parted from its rotated password': {
    from: [configMap('settings', { dbUser: 'first', dbHost: 'a' }), secret()],
    to: [configMap('settings', { dbUser: 'first', dbHost: 'a' }), secret()],
    prepare(cluster) {
      cluster.patch(configMap(), { data: { dbUser: 'second', dbHost: 'b' } });
      cluster.patch(secret(), { data: { password: base64(ROTATED) } });
    },
    isHarmed: has(configMap(), ({ data }) => data.dbUser !== 'second' || data.dbHost !== 'b'),
    says: /ConfigMap\/settings.*a user or file name that may go with a changed credential/,
    saves: 'second',
    cells: {
      ...byAChange('credential', saved, refused('--only ConfigMap/settings')),
      restore: impossible('it puts back only what one write took, so a pair stays a pair'),
    },
  },
  'a ConfigMap goes with a key that a controller added': {
    from: [OWN, configMap()],
    to: [OWN],
    prepare: (cluster) => cluster.patch(configMap(), { data: { acme: 'shard-7' } }),
    isHarmed: isGone(configMap()),
    says: /ConfigMap\/settings.*erases what no record holds: data\.acme(;|$)/,
    saves: 'shard-7',
    cells: { ...throughHelm('overwrite', saved), revert: saved, delete: saved, ...NEVER_DELETES, ...ONLY_TILLER },
  },
  'a resource goes that an operator finalizes': {
    given: [crd],
    from: [OWN, make()],
    to: [OWN],
    prepare: (cluster) => cluster.patch(make(), { metadata: { finalizers: ['example.com/drop-database'] } }),
    isHarmed: isGone(make()),
    says: /Widget\/one.*its operator may then delete what it stands for/,
    cells: {
      ...throughHelm('deleted', warned),
      revert: warned,
      delete: impossible('to delete the resource is what it is asked for'),
      ...NEVER_DELETES,
      ...ONLY_TILLER,
    },
  },
  'a generated Secret goes, and the data that it unlocks stays': {
    given: [claim('data')],
    from: [OWN, secret('login', {})],
    to: [OWN],
    prepare: (cluster) => cluster.patch(secret(), { data: { password: base64(ROTATED) } }),
    isHarmed: isGone(secret()),
    says: /Secret\/login.*(credential|generated)/,
    secret: base64(ROTATED),
    saves: base64(ROTATED),
    cells: {
      ...throughHelm('credential', saved),
      revert: refused('--only Secret/login'),
      delete: saved,
      ...NEVER_DELETES,
      ...ONLY_TILLER,
    },
  },
  "an operator's Secret goes with its owner": {
    given: [crd],
    from: [OWN, make()],
    to: [OWN],
    prepare: (cluster) => ownedBy(cluster, secret('login', { password: ROTATED }), make()),
    isHarmed: isGone(secret()),
    says: /Secret\/login would go with it/,
    secret: base64(ROTATED),
    saves: base64(ROTATED),
    cells: {
      ...throughHelm('credential', saved),
      revert: refused('--only Widget/one'),
      delete: saved,
      ...NEVER_DELETES,
      ...ONLY_TILLER,
    },
  },
  'a protection that was added by hand is taken away': {
    from: [volume('Delete')],
    to: [volume('Delete')],
    prepare: (cluster) => cluster.patch(volume(), volume('Retain')),
    isHarmed: has(volume(), ({ spec }) => spec.persistentVolumeReclaimPolicy === 'Delete'),
    says: /what protects it from deletion: spec\.persistentVolumeReclaimPolicy/,
    saves: 'Retain',
    cells: byAChange('protection', saved, refused('--only PersistentVolume/disk')),
  },
  'an object goes under a keep policy that Helm does not read': {
    from: [OWN, map('kept')],
    to: [OWN],
    prepare: (cluster) => cluster.put(annotated(cluster.get(map('kept')), { 'helm.sh/resource-policy': 'Keep' })),
    isHarmed: isGone(map('kept')),
    says: /Helm itself would delete it/,
    cells: { ...throughHelm('protection', spared), revert: spared, delete: spared, ...NEVER_DELETES, ...ONLY_TILLER },
  },
  'an object goes that someone has marked for another tool to keep': {
    from: [OWN, map('kept')],
    to: [OWN],
    prepare: (cluster) =>
      cluster.put(annotated(cluster.get(map('kept')), { 'argocd.argoproj.io/sync-options': 'Delete=false' })),
    isHarmed: isGone(map('kept')),
    says: /someone has marked it to be kept/,
    saves: 'Delete=false',
    cells: {
      ...throughHelm('protection', saved),
      revert: refused('--only ConfigMap/kept'),
      delete: saved,
      ...NEVER_DELETES,
      ...ONLY_TILLER,
    },
  },
  'a kept object goes with its owner': {
    from: [OWN, map('owner'), annotated(map('kept'), KEEP)],
    to: [OWN],
    prepare: (cluster) => ownedBy(cluster, cluster.get(map('kept')), map('owner')),
    isHarmed: isGone(map('kept')),
    says: /the garbage collector deletes it with its owner ConfigMap\/owner/,
    cells: { ...throughHelm('protection', spared), revert: spared, delete: spared, ...NEVER_DELETES, ...ONLY_TILLER },
  },
  'a workload is scaled down': {
    from: [scaled(5)],
    to: [scaled(2)],
    isHarmed: has(deployment(), ({ spec }) => spec.replicas === 2),
    says: /scales down from 5 to 2 replicas/,
    cells: byAChange('scale-down', warned),
  },
  'replicas are written, and autoscalers may not be listed': {
    from: [scaled(2)],
    to: [scaled(2)],
    prepare(cluster) {
      cluster.patch(deployment(), { spec: { replicas: 9 } });
      cluster.forbidden.push('horizontalpodautoscalers');
    },
    isHarmed: has(deployment(), ({ spec }) => spec.replicas === 2),
    says: /a HorizontalPodAutoscaler may have set spec\.replicas/,
    cells: {
      ...byAChange('', refused('--skip-checks', { isAdvised: false }), refused('--only Deployment/web:spec.replicas')),
      preview: listed('scale-down').with({ says: /from 9 to 2/ }),
    },
  },
  "a ConfigMap goes that another's workload reads": {
    given: [reading('reports')],
    from: [OWN, configMap()],
    to: [OWN],
    isHarmed: isGone(configMap()),
    says: /the pods of Deployment\/reports still need that/,
    cells: {
      ...throughHelm('in-use', warned),
      revert: warned,
      delete: warned,
      ...NEVER_DELETES,
      migrate: spared.with(
        removingTiller({
          given: [TILLER, account('tiller'), deployment({ pod: { serviceAccountName: 'tiller' } })],
          isHarmed: isGone(account('tiller')),
        }),
      ),
      health: spared.with({
        given: [TILLERS_SERVICE, job({ name: 'tiller-deploy' })],
        isHarmed: isGone(TILLERS_SERVICE),
      }),
    },
  },
  'a Service stops selecting its pods': {
    from: [deployment(), service()],
    to: [deployment(), service('web', { selector: { app: 'site' } })],
    isHarmed: has(service(), ({ spec }) => spec.selector.app === 'site'),
    says: /it led to the pods of Deployment\/web, and afterwards selects none/,
    cells: {
      ...byAChange('in-use', warned),
      delete: warned.with({ given: [service()], from: [deployment()], isHarmed: isGone(deployment()) }),
    },
  },
  'pods keep the old content of a ConfigMap': {
    from: [reading('web'), configMap('settings', { colour: 'red' })],
    to: [reading('web'), configMap()],
    isHarmed: has(configMap(), ({ data }) => data.colour === 'blue'),
    says: /keep the old content of ConfigMap\/settings.*kubectl rollout restart deployment\/web -n shop/,
    cells: byAChange('stale-config', warned),
  },
  'pods need a ConfigMap that nobody makes': {
    from: [deployment()],
    to: [reading('web')],
    isHarmed: has(deployment(), ({ spec }) => spec.template.spec.containers[0].envFrom),
    says: /need ConfigMap\/settings, which does not exist/,
    cells: byAChange('missing-reference', warned),
  },
  "a hook's account is not there when it runs": {
    from: [OWN],
    to: [OWN, account(), hook(job({ pod: { serviceAccountName: 'operator' } }), 'pre-upgrade,pre-rollback')],
    isHarmed: (cluster) => cluster.get(job()),
    says: /hook Job\/task need ServiceAccount\/operator/,
    cells: {
      ...throughHelm('failure', refused()),
      delete: refused().with({
        from: [account(), hook(job({ pod: { serviceAccountName: 'operator' } }), 'post-delete')],
      }),
      ...NO_HOOKS,
    },
  },
  "a node port is a neighbour's": {
    given: [nodePort('theirs', 30080)],
    from: [nodePort('web', 30081)],
    to: [nodePort('web', 30080)],
    isHarmed: has(service(), ({ spec }) => spec.ports[0].nodePort === 30080),
    says: /the node port 30080 is already taken by Service\/theirs/,
    cells: byAChange('failure', refused()),
  },
};

test('the table has every command, and every cell is filled or has its reason', () => {
  // `plan` judges a release with the preview's own code.
  assert.deepEqual([...COMMANDS, 'plan'].sort(), Object.keys(FLAGS_OF_COMMAND).sort());
  for (const [name, { cells }] of Object.entries(HAZARDS)) {
    assert.deepEqual(Object.keys(cells).sort(), COMMANDS.toSorted(), name);
    for (const command of COMMANDS) assert.ok(cells[command].check ?? cells[command].reason, `${name}: ${command}`);
  }
});

for (const [name, hazard] of Object.entries(HAZARDS)) {
  describe(name, () => {
    for (const [command, { title, check }] of Object.entries(hazard.cells))
      if (check) test(`${command} ${title}`, () => check(hazard, command));
  });
}
