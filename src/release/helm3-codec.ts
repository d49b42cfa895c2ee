import {
  holdsMoreValuesThan,
  isNestedDeeperThan,
  isObject,
  type Json,
  type JsonObject,
  listAt,
  objectAt,
  own,
  parseJson,
  stringAt,
  stringifyJson,
} from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Hook, Revision } from './model.ts';
import { CorruptRecordError, packPayload, unpackPayload } from './payload.ts';
import { kindsNamedIn } from './template-kinds.ts';

/** The record's JSON, whole, so that a rewrite keeps the fields that we do not know. */
export function readHelm3Json(object: KubeObject): JsonObject {
  const text = unpackPayload(object).toString();
  let json: Json | undefined;
  try {
    json = holdsMoreValuesThan(LIMITS.values, text) ? undefined : parseJson(text);
  } catch {
    throw new CorruptRecordError(
      object,
      'its key "release" holds no Helm release: it is damaged, or Helm did not write it',
    );
  }
  if (json === undefined)
    throw new CorruptRecordError(object, `it has more keys and values than the limit of ${LIMITS.values}`);
  const isRelease = isObject(json) && typeof json.name === 'string' && typeof json.version === 'number';
  if (!isRelease || typeof (own(json, 'manifest') ?? '') !== 'string')
    throw new CorruptRecordError(object, 'it is not a Helm release');
  if (isNestedDeeperThan(LIMITS.nesting, own(json, 'config'))) {
    throw new CorruptRecordError(object, `its values are nested deeper than the limit of ${LIMITS.nesting} levels`);
  }
  return json as JsonObject;
}

/** Also reads what `helm install -o json` prints, which has the same shape. */
export function revisionFromHelm3Json(json: JsonObject): Revision {
  const metadata = objectAt(json, 'chart', 'metadata');
  const crdFiles = listAt(json, 'chart', 'files').filter((file) =>
    /^crds\/.*\.(ya?ml|json)$/i.test(stringAt(file, 'name') ?? ''),
  );
  const templates = listAt(json, 'chart', 'templates').map((file) =>
    Buffer.from(stringAt(file, 'data') ?? '', 'base64').toString('latin1'),
  );
  const manifest = stringAt(json, 'manifest') ?? '';
  const rendersSubchart = SOURCE_IN_SUBCHART.test(manifest);
  const hasSubchart = rendersSubchart || listAt(metadata, 'dependencies').length > 0;
  return {
    storage: 'helm3',
    name: stringAt(json, 'name') ?? '',
    namespace: stringAt(json, 'namespace') ?? '',
    revision: Number(json.version),
    status: stringAt(json, 'info', 'status') ?? 'unknown',
    chart: `${stringAt(metadata, 'name') ?? 'unknown'}-${stringAt(metadata, 'version') ?? '0'}`,
    appVersion: stringAt(metadata, 'appVersion'),
    chartAnnotations: objectAt(metadata, 'annotations'),
    kubeVersion: stringAt(metadata, 'kubeVersion'),
    updated: stringAt(json, 'info', 'last_deployed'),
    installed: stringAt(json, 'info', 'first_deployed'),
    deleted: stringAt(json, 'info', 'deleted'),
    description: stringAt(json, 'info', 'description') ?? '',
    manifest,
    hooks: listAt(json, 'hooks').map(toHook),
    values: objectAt(json, 'config'),
    defaultValues: objectAt(json, 'chart', 'values'),
    crds: decoderOf(crdFiles),
    serverSideApply: json.apply_method === 'ssa',
    templateKinds: kindsNamedIn(templates),
    rendersSubchart,
    ...(Number(json.version) > 1 && testsForInstall(templates, hasSubchart)),
  };
}

const SOURCE_IN_SUBCHART = /\n# Source: [^/\n]+\/charts\//;
const TEST_FOR_INSTALL = /\.Is(Install|Upgrade)\b|\blookup |\beq .{0,20}\.Release\.Revision\b/;

export const isInstallHookTemplate = (text: string) => text.includes('helm.sh/hook') && TEST_FOR_INSTALL.test(text);

function testsForInstall(
  templates: string[],
  hasSubchart: boolean,
): Pick<Revision, 'mayDifferFromInstall' | 'hasInstallHookTemplate'> {
  const testing = templates.filter((text) => TEST_FOR_INSTALL.test(text));
  return {
    // A record holds no template of a subchart.
    mayDifferFromInstall: testing.length > 0 || hasSubchart,
    hasInstallHookTemplate: testing.some(isInstallHookTemplate),
  };
}

// This is a separate function, so that the closure does not keep the whole chart alive.
function decoderOf(files: Json[]): () => string[] {
  return () => files.map((file) => Buffer.from(stringAt(file, 'data') ?? '', 'base64').toString());
}

function toHook(hook: Json): Hook {
  const words = (key: string) => listAt(hook, key).filter((word) => typeof word === 'string');
  const weight = own(hook, 'weight');
  const timeAt = (key: string) => Date.parse(stringAt(hook, 'last_run', key) ?? '');
  return {
    name: stringAt(hook, 'name') ?? '',
    kind: stringAt(hook, 'kind') ?? '',
    path: stringAt(hook, 'path') ?? '',
    manifest: stringAt(hook, 'manifest') ?? '',
    events: words('events'),
    weight: typeof weight === 'number' ? weight : 0,
    deletePolicies: words('delete_policies'),
    phase: stringAt(hook, 'last_run', 'phase') || undefined,
    ran: { from: timeAt('started_at'), to: timeAt('completed_at') },
  };
}

/** The Secret or ConfigMap for a record's JSON. With `existing`, its metadata is kept, so that it can replace it. */
export function encodeHelm3Record(json: JsonObject, kind: string, existing?: KubeObject): KubeObject {
  const payload = packPayload(stringifyJson(json));
  const { createdAt: _createdAt, ...kept } = existing?.metadata.labels ?? {};
  const labels = {
    ...kept,
    owner: 'helm',
    name: String(json.name),
    status: stringAt(json, 'info', 'status') ?? 'unknown',
    version: String(json.version),
    [existing ? 'modifiedAt' : 'createdAt']: String(Math.floor(Date.now() / 1000)),
  };
  const name = `sh.helm.release.v1.${json.name}.v${json.version}`;
  const metadata = { name, namespace: String(json.namespace), ...existing?.metadata, labels };
  if (kind === 'ConfigMap') return { apiVersion: 'v1', kind, metadata, data: { release: payload } };
  const data = { release: Buffer.from(payload).toString('base64') };
  return { apiVersion: 'v1', kind, type: 'helm.sh/release.v1', metadata, data };
}
