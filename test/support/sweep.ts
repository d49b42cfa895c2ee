// Changes, adds and removes fields of a release's live objects at random, and holds the check to each stored change.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { findChanges } from '../../src/compare/changes.ts';
import { nameOf } from '../../src/manifest/object.ts';
import { parseManifest } from '../../src/manifest/parse.ts';
import { literalChart, manifestOf } from './lab.ts';
import { seededRandom } from './random.ts';

const SERVER_METADATA = /^(name|namespace|uid|resourceVersion|generation|creationTimestamp|managedFields|selfLink)$/;
// What a cluster assigns is no drift whoever writes it, and neither is a mirror of another field.
const ASSIGNED =
  /nodePort|clusterIP|ipFamilies|\.serviceAccount$|kubernetes\.io\/(revision|metadata|.*protection|bind-|bound-|storage-prov|service-account|legacy)|deprecated\.daemonset|autoscaling\.alpha|claimRef|volumeName|^spec\.finalizers|volumeClaimTemplates|^secrets|^data\.(token|namespace|ca\.crt)$/;
// The one default that the server does not put back when it is removed. A StatefulSet rolls alike without it.
const OPTIONAL_DEFAULT = { partition: 0 };
const EXTRA_FIELDS = [
  ['metadata.labels', { swept: 'yes' }],
  ['metadata.annotations', { swept: 'yes' }],
  ['data', { swept: 'eWVz' }],
  ['spec', { minReadySeconds: 7 }],
  ['spec', { publishNotReadyAddresses: true }],
  ['spec.template.spec', { hostPID: true }],
  ['spec.template.spec', { nodeSelector: { swept: 'yes' } }],
  ['spec.template.spec', { tolerations: [{ key: 'swept', operator: 'Exists' }] }],
  ['spec.template.spec.containers.0', { tty: true }],
  ['spec.template.spec.containers.0', { workingDir: '/swept' }],
];

function content({ apiVersion: _apiVersion, kind: _kind, status: _status, metadata, ...fields }) {
  return {
    ...fields,
    metadata: Object.fromEntries(Object.entries(metadata).filter(([key]) => !SERVER_METADATA.test(key))),
  };
}

function pathsOf(value, path = []) {
  const children = value && typeof value === 'object' ? Object.entries(value) : [];
  return [
    path,
    ...children.flatMap(([key, item]) => pathsOf(item, [...path, Array.isArray(value) ? Number(key) : key])),
  ];
}

const valueAt = (root, path) => path.reduce((value, key) => value?.[key], root);

function otherValue(value) {
  if (typeof value === 'boolean') return !value;
  if (typeof value === 'bigint') return value / 2n;
  if (typeof value === 'number') return value + 1;
  if (/^\d+[a-zA-Z%]*$/.test(value)) return `1${value}`;
  return /^[\w+/]+=+$/.test(value) ? 'c3dlcHQ=' : `${value}x`;
}

/** Makes one change to `object`, and gives the path of it. */
function mutate(object, random) {
  const paths = pathsOf(content(object)).filter(
    (path) =>
      path.length > 1 && !ASSIGNED.test(path.join('.')) && !isDeepStrictEqual(valueAt(object, path), OPTIONAL_DEFAULT),
  );
  const operation = random.pick(['change', 'change', 'remove', 'add']);
  if (operation === 'add') {
    const [where, fields] = random.pick(EXTRA_FIELDS.filter(([where]) => valueAt(object, where.split('.'))));
    Object.assign(valueAt(object, where.split('.')), fields);
    return [...where.split('.').map((key) => (key === '0' ? 0 : key)), Object.keys(fields)[0]];
  }
  const path = random.pick(paths.filter((path) => operation === 'remove' || typeof valueAt(object, path) !== 'object'));
  const [parent, key] = [valueAt(object, path.slice(0, -1)), path.at(-1)];
  if (operation === 'change') parent[key] = otherValue(parent[key]);
  else if (Array.isArray(parent)) parent.splice(key, 1);
  else delete parent[key];
  return path;
}

const fieldNames = (reported) =>
  [...reported.matchAll(/\["((?:[^"\\]|\\.)*)"\]|\[(?:"(?:[^"\\]|\\.)*"|[^\]])*\]|([^.[]+)/g)].flatMap(
    (match) => match[1] ?? match[2] ?? [],
  );

/** The right path is the changed one, something inside it, or the list or element that holds it. */
function isAt(reported, path, before) {
  const [found, changed] = [fieldNames(reported), path.filter((key) => typeof key === 'string')];
  const shared = Math.min(found.length, changed.length);
  if (isDeepStrictEqual(found.slice(0, shared), changed.slice(0, shared))) return true;
  // A changed merge key makes it another element.
  return (
    typeof path.at(-2) === 'number' &&
    isDeepStrictEqual(found.slice(0, changed.length - 1), changed.slice(0, -1)) &&
    valueAt(before, path) !== undefined
  );
}

/** Each round changes one field of every object, checks, and reverts. Gives the number of stored changes. */
export async function sweep(scene, release, { rounds, seed }) {
  const check = async () => (await scene.runJson(['diff', release])).json.releases[0];
  const refs = (await check()).objects.map(({ apiVersion, kind, name, namespace }) => ({
    apiVersion,
    kind,
    metadata: { name, namespace },
  }));
  let stored = 0;
  for (let round = 0; round < rounds; round++) {
    const changes = [];
    for (const [index, ref] of refs.entries()) {
      const change = { index, ref };
      // Seeded afresh, so that a write which a controller makes us repeat does not change what follows.
      const random = () => seededRandom(`${seed}:${round}:${index}`);
      const edit = (live) => Object.assign(change, { before: structuredClone(live), path: mutate(live, random()) });
      const after = await scene.edit(ref, edit).catch((error) => assert.ok(error.status >= 400, error));
      if (after && !isDeepStrictEqual(content(after), content(change.before))) changes.push({ ...change, after });
    }
    const { objects } = await check();
    for (const { index, ref, path, before, after } of changes) {
      const { differences, expected } = objects[index];
      // A Secret that the chart ships empty, a placeholder CA bundle and autoscaled replicas are listed as expected.
      const reported = [
        ...differences,
        ...expected.filter(({ reason }) => /autoscaled|ca-injected|aggregated/.test(reason)),
      ].map((found) => found.path);
      const what = `seed ${seed}, round ${round}: ${ref.kind}/${ref.metadata.name} ${path.join('.')}`;
      const now = await scene.get(ref);
      // A controller may have undone it already.
      if (
        isDeepStrictEqual(valueAt(now, path), valueAt(after, path)) &&
        !isDeepStrictEqual(valueAt(before, path), valueAt(after, path))
      ) {
        assert.ok(
          reported.some((found) => isAt(found, path, before)),
          `${what} was reported as [${reported}], and as expected: ${JSON.stringify(expected)}`,
        );
        stored++;
      }
    }
    await assertReverted(scene, release, changes, round === rounds - 1);
    for (const { ref, before } of changes) await restore(scene, ref, before);
  }
  return stored;
}

/** Revert makes the check clean or says why not, its backup brings the edits back, and Helm can then change those fields. */
async function assertReverted(scene, release, changes, withUpgrade) {
  const revert = async (...args) => {
    const { json, output } = await scene.runJson(['revert', ...args, '--yes', '--no-wait']);
    assert.ok(['unchanged', 'reverted', 'remains'].includes(json.result), output);
    return json;
  };
  const edited = await Promise.all(changes.map(({ ref }) => scene.get(ref)));
  const [{ stays }] = (await scene.runJson(['revert', release, '--dry-run'])).json.releases;
  const { backup, releases } = await revert(release);
  const explained = stays.map(({ object }) => `${object.kind}/${object.name}`);
  const drifted = releases[0].drift?.objects.filter(
    ({ status, kind, name }) => status !== 'same' && !explained.includes(`${kind}/${name}`),
  );
  assert.deepEqual(drifted ?? [], [], JSON.stringify(drifted));
  if (!backup) return;

  await revert('--restore', backup);
  for (const [index, { ref }] of changes.entries())
    assert.deepEqual(findChanges(edited[index], await scene.get(ref), 'both'), [], nameOf(ref));
  const reverted = (await revert(release)).releases[0].objects.map(({ kind, name }) => `${kind}/${name}`);
  if (!withUpgrade) return;
  const objects = parseManifest(await scene.helm('get', 'manifest', release), release);
  for (const { ref, path, after } of changes.filter(({ ref }) =>
    reverted.includes(`${ref.kind}/${ref.metadata.name}`),
  )) {
    const parent = valueAt(
      objects.find(({ kind, metadata }) => kind === ref.kind && metadata.name === ref.metadata.name),
      path.slice(0, -1),
    );
    if (parent && !Array.isArray(parent) && valueAt(after, path) !== undefined)
      parent[path.at(-1)] = valueAt(after, path);
  }
  const { stderr } = await scene.exec(scene.helmProgram, [
    'upgrade',
    release,
    literalChart(manifestOf(objects)),
    '--disable-openapi-validation',
  ]);
  // An edit that was said to stay may well be in the way.
  const unexplained = stderr.split(/(?=conflict occurred while applying object)/).filter((failure) => {
    const [, name, kind] = /^conflict occurred while applying object \S*\/(\S+) \S+ Kind=(\w+)/.exec(failure) ?? [];
    return /conflicts? with \\?"(kubectl-edit|tillerless-)/.test(failure) && !explained.includes(`${kind}/${name}`);
  });
  assert.deepEqual(unexplained, []);
}

async function restore(scene, ref, before) {
  await scene
    .edit(ref, (live) => {
      const metadata = Object.fromEntries(Object.entries(live.metadata).filter(([key]) => SERVER_METADATA.test(key)));
      for (const key of Object.keys(content(live))) delete live[key];
      Object.assign(live, content(before), { metadata: { ...content(before).metadata, ...metadata } });
    })
    // Some changes cannot be taken back, such as a grown claim.
    .catch((error) => assert.ok(error.status >= 400, error));
}
