// Counts the reads of rules that relate many objects, since a count does not depend on the machine's load.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { foldStringData } from '../../src/compare/server-rewrites.ts';
import { indexBy } from '../../src/core/collections.ts';
import { freedAmong } from '../../src/declared/needs.ts';
import { identityOf } from '../../src/manifest/object.ts';
import { claimsDeletedByUndo } from '../../src/preview/made-by-run.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { assess } from '../../src/risk/assess.ts';
import { findLostAddresses } from '../../src/risk/needs/addresses.ts';
import { findLostAccess } from '../../src/risk/needs/permissions.ts';
import { generatedAnew } from '../../src/risk/rules/regenerated-secrets.ts';
import { base64, configMap, deployment, secret, service } from '../support/objects.ts';
import { liveOf, ownLive, placed, resourceOf, storedRevision } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const names = (count) => Array.from({ length: count }, (_, index) => `n${index}`);
const updates = (old, next) => ({ action: 'update', object: liveOf(next), before: liveOf(old), after: liveOf(next) });

async function assertLinear(readsFor) {
  const [few, many] = [await readsFor(20), await readsFor(80)];
  assert.ok(few > 0 && many <= few * 4.5, `${few} reads for 20, and ${many} for 80`);
}

/** Counts how often a field of `objects` is read. */
function counted(objects, count) {
  const get = (target, key) => {
    count.reads++;
    return target[key];
  };
  return objects.map((object) => new Proxy(object, { get }));
}

const workload = (name, app) =>
  deployment({
    name,
    spec: { template: { metadata: { labels: { app } }, spec: { serviceAccountName: name, containers: [{ name }] } } },
  });
const binding = (name, role) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'RoleBinding',
  metadata: { name },
  roleRef: { kind: 'Role', name: role },
  subjects: [{ kind: 'ServiceAccount', name }],
});

for (const [title, rule, effectsFor] of [
  [
    'Services that get a new selector',
    findLostAddresses,
    (name) => [
      updates(service(name, { selector: { app: name } }), service(name, { selector: { app: `${name}-new` } })),
      updates(workload(name, name), workload(name, `${name}-new`)),
    ],
  ],
  ['bindings that get another role', findLostAccess, (name) => [updates(binding(name, 'old'), binding(name, 'new'))]],
]) {
  test(`the work grows in step with the ${title}`, () =>
    assertLinear((size) => {
      const count = { reads: 0 };
      const live = names(size).flatMap((name) => [liveOf(workload(name, name)), liveOf(binding(name, 'old'))]);
      const objects = counted(live, count);
      const surroundings = { ...surroundingsOf({ objects }), get: () => ({ found: undefined }) };
      assert.equal(assess(names(size).flatMap(effectsFor), surroundings, [rule]).length, size);
      return count.reads;
    }));
}

/** A revision of a chart whose one template generates values. */
async function generatingRevision(objects) {
  const stored = storedRevision(objects);
  stored.revision.manifest = objects
    .map((one) => `---\n# Source: app/templates/a.yaml\n${JSON.stringify(one)}\n`)
    .join('');
  const chart = { templates: [{ name: 'templates/a.yaml', data: base64('{{ randAlphaNum 16 }}') }] };
  const json = { name: 'app', namespace: 'shop', version: 1, info: { status: 'deployed' }, chart };
  stored.record.object = await encodeHelm3Record(json, 'Secret');
  return stored;
}

test('the work grows in step with the Secrets that are generated anew', () =>
  assertLinear(async (size) => {
    const count = { reads: 0 };
    const login = (name, password) => foldStringData(secret(name, { password }));
    const old = names(size).map((name) => login(name, 'Xk29fLq0aZ7mB4tR'));
    const stored = await generatingRevision(old);
    const live = names(size).flatMap((name) => [
      deployment({
        name,
        pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: name } }] },
        container: { envFrom: [{ secretRef: { name } }] },
      }),
      { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name } },
    ]);
    const objects = counted(
      live.map((one) => liveOf(one)),
      count,
    );
    const effects = old.map((one) => updates(one, login(one.metadata.name, 'p7Vd3Nw8Qs1Jh6Ye')));
    const risks = assess(effects, surroundingsOf({ revisions: [stored], objects }), [generatedAnew]);
    assert.deepEqual(
      risks.map(({ facts }) => facts.claims.map(({ metadata }) => metadata.name).join()),
      names(size),
    );
    return count.reads;
  }));

test("the work grows in step with a chain of helmfile's needs", () =>
  assertLinear((size) => {
    const count = { reads: 0 };
    const declared = names(size).map((name, at) => ({ name, namespace: 'shop', file: 'f', needs: [`n${at - 1}`] }));
    const releases = counted(declared, count);
    const planned = ({ name }) => ({
      action: 'upgrade',
      upgrade: {
        attention: [{ id: 'failure' }],
        objects: [
          { apiVersion: 'v1', kind: 'Service', name, namespace: 'shop', status: name === 'n0' ? 'missing' : 'same' },
        ],
      },
    });
    const freedFor = freedAmong(new Map(releases.map((release) => [release, planned(release)])));
    assert.deepEqual(
      releases.slice(1).map((release) => freedFor(release).map(({ metadata }) => metadata.name)),
      releases.slice(1).map(() => ['n0']),
    );
    return count.reads;
  }));

/** One part of a release: a workload with all that goes with it. `tag` is in everything but the names. */
function partOf(name, tag, kind) {
  const app = `${name}-${tag}`;
  const object = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name }, ...rest });
  const storage = { storageClassName: tag, resources: { requests: { storage: '1Gi' } } };
  const isSet = kind === 'StatefulSet';
  const container = {
    name: app,
    image: `${app}:1`,
    ports: [{ name: tag, containerPort: 80 }],
    env: [{ name: 'URL', value: `http://${name.replace('moved', 'n')}:80` }],
    envFrom: [{ secretRef: { name } }, { configMapRef: { name } }],
    volumeMounts: [{ name: tag, mountPath: `/${app}` }],
  };
  const pod = {
    serviceAccountName: name,
    containers: [container],
    volumes: isSet ? [] : [{ name: tag, persistentVolumeClaim: { claimName: app } }],
  };
  const spec = {
    replicas: tag === 'old' ? 2 : 1,
    selector: { matchLabels: { app } },
    template: { metadata: { labels: { release: 'app', app } }, spec: pod },
    ...(isSet && {
      volumeClaimTemplates: [{ metadata: { name: tag }, spec: storage }],
      persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete', whenScaled: 'Delete' },
    }),
  };
  const backend = { service: { name, port: { name: 'old' } } };
  const host = 'shop.example.com';
  const podSelector = { matchLabels: { release: 'app', app } };
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', spec: storage, status: { phase: 'Bound' } };
  return {
    listed: [
      deployment({ name, kind, spec }),
      service(name, { selector: { release: 'app', app }, ports: [{ name: tag, port: 80, targetPort: tag }] }),
      foldStringData(secret(name, { [`${tag}-password`]: `Xk29fLq0aZ7m${tag}` })),
      configMap(name, { [tag]: app }),
      object('v1', 'ServiceAccount'),
      binding(name, tag),
      object('example.com/v1', 'Widget', { spec: { labels: { widget: app } } }),
      object('networking.k8s.io/v1', 'Ingress', {
        spec: { rules: [{ host, http: { paths: [{ path: `/${app}`, backend }] } }], tls: tag === 'old' ? [{}] : [] },
      }),
      object('networking.k8s.io/v1', 'NetworkPolicy', {
        spec: { podSelector, policyTypes: ['Ingress'], ingress: tag === 'old' ? [{}] : [] },
      }),
    ],
    made: [
      { ...claim, metadata: { name: isSet ? `${tag}-${name}-0` : app } },
      { apiVersion: 'v1', kind: 'Pod', metadata: { name: `${name}-0`, labels: { app } }, spec: pod },
    ],
  };
}

for (const [title, successorOf] of [
  ['deleted', () => undefined],
  ['renamed', (name) => name.replace('n', 'moved')],
  ['changed', (name) => name],
]) {
  test(`the work of all rules grows in step with a release in which everything is ${title}`, async () => {
    const readsFor = async (size) => {
      const count = { reads: 0 };
      const watched = (objects, place = ownLive) =>
        counted(
          objects.map((object) => place(object)),
          count,
        );
      const parts = names(size).map((name, at) => {
        const kind = at % 2 ? 'StatefulSet' : 'Deployment';
        const { listed, made } = partOf(name, 'old', kind);
        const next = successorOf(name) ? partOf(successorOf(name), 'new', kind).listed : [];
        return { old: watched(listed), made: watched(made), next: watched(next, placed) };
      });
      const [old, made, next] = ['old', 'made', 'next'].map((key) => parts.flatMap((part) => part[key]));
      const [lives, kept] = [indexBy(old, identityOf), new Set(next.map(identityOf))];
      const effects = [
        ...next.map((after) => {
          const before = lives.get(identityOf(after));
          return { action: before ? 'update' : 'create', object: after, before, after };
        }),
        ...old.flatMap((before) => (kept.has(identityOf(before)) ? [] : { action: 'delete', object: before, before })),
      ].map((effect) => ({ ...effect, resource: resourceOf(effect.object), origin: 'manifest' }));
      const surroundings = {
        ...surroundingsOf({ revisions: [await generatingRevision(old)], objects: [...old, ...made] }),
        trySample: () => ({ outcome: 'denied', reason: 'a policy says no' }),
      };
      count.reads = 0;
      assert.ok(assess(effects, surroundings).length >= size / 2);
      claimsDeletedByUndo({ targets: old.map((object) => ({ object })) }, made);
      return count.reads;
    };
    const [few, many] = [await readsFor(12), await readsFor(120)];
    assert.ok(many <= few * 10.5, `${few} reads for 12 workloads, and ${many} for 120`);
  });
}
