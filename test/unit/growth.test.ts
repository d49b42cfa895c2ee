// Counts the reads of rules that relate many objects, since a count does not depend on the machine's load.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { foldStringData } from '../../src/compare/server-rewrites.ts';
import { freedAmong } from '../../src/declared/needs.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { assess } from '../../src/risk/assess.ts';
import { findLostAddresses } from '../../src/risk/needs/addresses.ts';
import { findLostAccess } from '../../src/risk/needs/permissions.ts';
import { generatedAnew } from '../../src/risk/rules/regenerated-secrets.ts';
import { base64, deployment, secret, service } from '../support/objects.ts';
import { liveOf, storedRevision } from '../support/snapshots.ts';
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

test('the work grows in step with the Secrets that are generated anew', () =>
  assertLinear(async (size) => {
    const count = { reads: 0 };
    const login = (name, password) => foldStringData(secret(name, { password }));
    const old = names(size).map((name) => login(name, 'Xk29fLq0aZ7mB4tR'));
    const stored = storedRevision(old);
    stored.revision.manifest = old
      .map((one) => `---\n# Source: app/templates/a.yaml\n${JSON.stringify(one)}\n`)
      .join('');
    const chart = { templates: [{ name: 'templates/a.yaml', data: base64('{{ randAlphaNum 16 }}') }] };
    const json = { name: 'app', namespace: 'shop', version: 1, info: { status: 'deployed' }, chart };
    stored.record.object = await encodeHelm3Record(json, 'Secret');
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
