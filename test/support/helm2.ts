// Helm 2 releases for tests, with no Tiller: records that a real one wrote, or made-up ones in its format.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../build/paths.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { parseManifest } from '../../src/manifest/parse.ts';
import { convertRemoved, removalOf } from '../../src/manifest/removed-apis.ts';
import { DELETE_POLICIES, HOOK_EVENTS, readHelm2Message } from '../../src/release/helm2-codec.ts';
import { encodeHelm2Message } from '../../src/release/helm2-messages.ts';
import { HELM2_STATUSES } from '../../src/release/helm2-status.ts';
import { packPayload } from '../../src/release/payload.ts';
import { base64, customKind } from './objects.ts';

export const HELM2_FIXTURES = join(ROOT, 'test/fixtures/helm2');
export const TILLERS_MANAGER = 'Go-http-client';

const read = (...path) => readFileSync(join(HELM2_FIXTURES, ...path), 'utf8');
const textOf = (object) => (typeof object === 'string' ? object : stringifyJson(object, 2));

export const caseNames = () => readdirSync(join(HELM2_FIXTURES, 'records')).map((file) => file.replace('.yaml', ''));
export const recordsOfCase = (name) => parseManifest(read('records', `${name}.yaml`), name);
export const answersOfCase = (name) => JSON.parse(read('answers', `${name}.json`));

/** The ConfigMap or Secret that Tiller would store for a protobuf Release. */
export function recordOf(message, { kind = 'ConfigMap', namespace } = {}) {
  const { name, version, info } = message;
  const payload = packPayload(encodeHelm2Message(message));
  const [STATUS] = HELM2_STATUSES[info.status.code];
  const labels = {
    OWNER: 'TILLER',
    NAME: name,
    VERSION: String(version),
    STATUS,
    MODIFIED_AT: String(info.lastDeployed.seconds),
  };
  const metadata = { name: `${name}.v${version}`, ...(namespace && { namespace }), labels };
  return { apiVersion: 'v1', kind, metadata, data: { release: kind === 'Secret' ? base64(payload) : payload } };
}

/** A protobuf Release. `objects` are objects or YAML text; `hooks` are objects with `helm.sh/hook` annotations. */
export function messageOf({
  name = 'app',
  namespace,
  revision = 1,
  status = 'DEPLOYED',
  objects = [],
  hooks = [],
  values = {},
  ageSeconds = 3600,
  description = 'Install complete',
}) {
  const time = { seconds: Math.floor(Date.now() / 1000) - ageSeconds };
  const code = HELM2_STATUSES.findIndex(([word]) => word === status);
  return {
    name,
    namespace,
    version: revision,
    info: { status: { code }, firstDeployed: time, lastDeployed: time, description },
    chart: { metadata: { name: 'app', version: '1.0.0', apiVersion: 'v1' } },
    config: { raw: stringifyJson(values) },
    manifest: [objects]
      .flat()
      .map((object) => `\n---\n# Source: app/templates/objects.yaml\n${textOf(object)}`)
      .join(''),
    hooks: hooks.map(hookOf),
  };
}

function hookOf(object) {
  const { name, annotations } = object.metadata;
  const codes = (key, words) => annotations[key]?.split(',').map((word) => words.indexOf(word.trim())) ?? [];
  return {
    name,
    kind: object.kind,
    path: `app/templates/${name}.yaml`,
    manifest: textOf(object),
    events: codes('helm.sh/hook', HOOK_EVENTS),
    weight: Number(annotations['helm.sh/hook-weight'] ?? 0),
    deletePolicies: codes('helm.sh/hook-delete-policy', DELETE_POLICIES),
  };
}

/**
 * Stores one revision, and unless `live` is false creates its objects as Tiller would. It takes what `messageOf` does,
 * and `kind` and `tillerNamespace` for the record, which it returns. Both namespaces default to the scene's.
 */
export async function installWithHelm2(scene, objects, { kind, tillerNamespace, live = true, ...release } = {}) {
  const message = messageOf({ namespace: scene.namespace, objects, ...release });
  if (live) await createObjects(scene, message.manifest);
  return scene.create(recordOf(message, { kind, namespace: tillerNamespace }), TILLERS_MANAGER);
}

/**
 * Loads a case of test/fixtures/helm2 into the scene's namespace. The release gets a name of its own, since some cases
 * have cluster-wide objects. `elsewhere` stands in for the second namespace of the case other-namespace.
 * `withHooks` also makes the ConfigMaps that its hooks left.
 * Gives `{ name, records, objects }`; `objects` are the deployed revision's, and none for a release that has none.
 */
export async function loadCase(
  scene,
  caseName,
  { tillerNamespace, elsewhere = scene.namespace, live = true, withHooks = false } = {},
) {
  const originals = recordsOfCase(caseName);
  const { name: oldName, namespace: oldNamespace } = readHelm2Message(originals[0]);
  const name = `${oldName}-${scene.namespace}`;
  const { crd, group } = customKind();
  const move = (text) =>
    text
      .replace(new RegExp(`((?:(?<!- )name|release|serviceAccountName): )${oldName}\\b`, 'g'), `$1${name}`)
      .replace(/(?<=namespace: )\S+/g, (written) => (written === oldNamespace ? scene.namespace : elsewhere))
      .replaceAll('hooked.example.com', group);
  const messages = originals.map(readHelm2Message).map((message) => ({
    ...message,
    name,
    namespace: scene.namespace,
    manifest: move(message.manifest),
    hooks: message.hooks?.map((hook) => ({
      ...hook,
      name: move(`name: ${hook.name}`).slice(6),
      manifest: move(hook.manifest),
    })),
  }));
  const place = { kind: originals[0].kind, namespace: tillerNamespace };
  const records = await Promise.all(messages.map((message) => scene.create(recordOf(message, place), TILLERS_MANAGER)));
  const deployed = messages.findLast(({ info }) => HELM2_STATUSES[info.status.code][0] === 'DEPLOYED');
  if (!live || !deployed) return { name, records, objects: [] };
  if (deployed.manifest.includes(group)) await scene.create(crd, TILLERS_MANAGER);
  for (const { kind, lastRun, manifest } of (withHooks && deployed.hooks) || [])
    if (kind === 'ConfigMap' && lastRun && !manifest.includes('hook-succeeded')) await createObjects(scene, manifest);
  return { name, records, objects: await createObjects(scene, deployed.manifest) };
}

/** Objects of a removed API are made as a cluster upgrade would have left them. */
async function createObjects(scene, manifest) {
  const created = [];
  for (const object of parseManifest(manifest, 'the manifest', { storedByHelm: true })) {
    const successor = removalOf(object)?.successor;
    if (removalOf(object) && !successor) continue;
    created.push(await scene.create(successor ? convertRemoved(object, successor) : object, TILLERS_MANAGER));
  }
  return created;
}

/** Whether the cluster is old enough to serve this very version. */
export async function stillServes({ cluster }, ref) {
  return (await cluster.discovery.find(ref))?.apiVersion === ref.apiVersion;
}
