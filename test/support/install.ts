import assert from 'node:assert/strict';
import { SECRETS } from '../../src/cluster/resource.ts';
import { listRecords } from '../../src/release/records.ts';
import { chartWith } from './lab.ts';
import { writeStatus } from './records.ts';

const asChart = (content, files) => (content.folder ? content.folder : chartWith(content, files));

/** Runs `install app` on a chart with this content, or on `{ folder }`. It waits only if `args` say how. */
export async function install(scene, content, args = [], { files, ...options } = {}) {
  const waits = args.some((arg) => /^--(timeout|wait|atomic|stable-for)/.test(arg));
  const result = await scene.runJson(
    ['install', 'app', asChart(content, files), ...(waits ? [] : ['--no-wait']), ...args],
    options,
  );
  const problems = result.json.problems.map(({ id, object }) => (object ? `${id} ${object.kind}/${object.name}` : id));
  return { ...result, problems: problems.toSorted() };
}

export async function assertInstalls(scene, content, args, options) {
  const result = await install(scene, content, args, options);
  assert.equal(result.code, 0, result.output);
  return result;
}

/** Refused for exactly these problems, with the records as they were. */
export async function assertRefused(scene, content, problems, args, options) {
  const before = await recordsOf(scene);
  const result = await install(scene, content, args, options);
  assert.deepEqual(result.problems, problems.toSorted(), result.output);
  assert.equal(result.code, 2, result.output);
  assert.deepEqual(await recordsOf(scene), before);
  return result;
}

/** Runs `diff app CHART`, and flattens the upgrade and the drift into lines. */
export async function preview(scene, content, args = [], { files, ...options } = {}) {
  const result = await scene.runJson(['diff', 'app', asChart(content, files), ...args], options);
  const [release] = result.json.releases;
  const lines = (objects) =>
    objects.flatMap(({ kind, name, status, differences, expected }) =>
      (['same', 'changed'].includes(status) ? [...differences, ...expected] : [{ path: status }]).map(
        ({ path, reason, onUpgrade }) => [`${kind}/${name}`, path, reason, onUpgrade].filter(Boolean).join(' '),
      ),
    );
  const { objects, hooks, crds } = release.upgrade;
  return {
    ...result,
    release,
    changes: lines(objects),
    hooks: lines(hooks),
    crds: lines(crds),
    drift: lines(release.objects),
  };
}

export function recordsOf({ cluster, namespace }) {
  return listRecords(cluster, { storage: 'helm3', resource: SECRETS, namespace, name: 'app' });
}

export const statusesOf = async (scene) => (await recordsOf(scene)).map(({ status }) => status);

export async function setNewestStatus(scene, status) {
  await writeStatus(scene.cluster, (await recordsOf(scene)).at(-1), status, 'set by a test');
}

export const hookFor = (events, deletePolicy) => ({
  annotations: { 'helm.sh/hook': events, ...(deletePolicy && { 'helm.sh/hook-delete-policy': deletePolicy }) },
});
