// Hooks that a chart renders only for an install. Once that record is pruned, only the chart's templates name them.
import { ifPossible } from '../core/errors.ts';
import { isObject, type Json, type JsonObject, objectAt, stringAt, textsIn } from '../core/json.ts';
import { annotationOf, type KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { isInstallHookTemplate } from '../release/helm3-codec.ts';
import type { Revision } from '../release/model.ts';
import type { HookObject } from '../release/revision.ts';
import { NOT_KNOWN, outlineOf } from '../release/template-outline.ts';
import { templateFilesIn } from '../release/templates.ts';

/** A hook of which no record has the content. `object` holds only what is known of it. */
export interface OutlinedHook extends HookObject {
  /** The chart makes it only where it is absent, so the user may have brought an object of that name. */
  isOnlyIfAbsent?: boolean;
}

const isKnown = (value: Json | undefined) => !textsIn(value).some((text) => text.includes(NOT_KNOWN));
const knownIn = (map: JsonObject) => Object.fromEntries(Object.entries(map).filter(([, value]) => isKnown(value)));

/** The keys of a Secret or ConfigMap stay, so that a removed one shows. */
function knownPartOf(object: KubeObject): KubeObject {
  const { name, namespace, labels, annotations } = object.metadata;
  const metadata = { name, namespace, labels: knownIn(objectAt(labels)), annotations: knownIn(objectAt(annotations)) };
  const maps = ['data', 'stringData'].flatMap((key) => (isObject(object[key]) ? [[key, object[key]]] : []));
  return { ...knownIn(object), ...Object.fromEntries(maps), metadata };
}

export function asOutlinedHook(object: KubeObject, path = ''): OutlinedHook {
  const words = (key: string) => annotationOf(object, key)?.match(/[\w-]+/g) ?? [];
  const [events, deletePolicies] = [words('helm.sh/hook'), words('helm.sh/hook-delete-policy')];
  const { kind, metadata } = object;
  return {
    object: knownPartOf(object),
    hook: { name: metadata.name, kind, path, manifest: '', weight: 0, events, deletePolicies },
  };
}

function withDefaults(values: JsonObject, defaults: JsonObject): JsonObject {
  const merged = Object.entries(values).map(([key, value]) => [
    key,
    isObject(value) ? withDefaults(value, objectAt(defaults, key)) : value,
  ]);
  return { ...defaults, ...Object.fromEntries(merged) };
}

/** The install hooks that the chart and the values of a record give. `json` is the record's. */
export function outlinedInstallHooks(json: JsonObject, revision: Revision): OutlinedHook[] {
  const files = templateFilesIn(json);
  const chart = (key: string) => stringAt(json, 'chart', 'metadata', key) ?? '';
  const { name, namespace, values, defaultValues = {} } = revision;
  const root = {
    Release: { Name: name, Namespace: namespace, Service: 'Helm', Revision: 1, IsInstall: true, IsUpgrade: false },
    Chart: { Name: chart('name'), Version: chart('version'), AppVersion: chart('appVersion') },
    Values: withDefaults(values, defaultValues),
  };
  return [...files].flatMap(([path, text]) => {
    if (!isInstallHookTemplate(text)) return [];
    const lookedUp = new Set<string>();
    const findNothing = (...[, kind, , name]: (Json | undefined)[]) => lookedUp.add(`${kind}/${name}`) && null;
    const objects = (ifPossible(() => outlineOf(path, files, root, findNothing)) ?? '')
      .split(/^---/m)
      .flatMap((document) => ifPossible(() => parseManifest(document, path)) ?? []);
    // What a lookup of any other object found at the install is not known.
    const made = new Set(objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`));
    if ([...lookedUp].some((key) => !made.has(key))) return [];
    return objects
      .filter(({ apiVersion, kind, metadata }) => isKnown([apiVersion, kind, metadata.name, metadata.namespace ?? '']))
      .filter((object) => isKnown(annotationOf(object, 'helm.sh/hook-delete-policy')))
      .map((object) => ({ ...asOutlinedHook(object, `${chart('name')}/${path}`), isOnlyIfAbsent: lookedUp.size > 0 }))
      .filter(({ hook }) => hook.events.some((event) => event.endsWith('-install')));
  });
}
