// Flux's own kinds, and helpers that read their references and specs.

import { indexBy } from '../../core/collections.ts';
import { canonicalJson, isObject, type Json, type JsonObject, listAt, objectAt, stringAt } from '../../core/json.ts';
import { annotationOf, groupOf, type KindRef, type KubeObject, labelOf } from '../../manifest/object.ts';
import { entriesOf, HELM_RELEASE, KUSTOMIZATION, kustomizationOf } from '../../release/flux.ts';

const source = (kind: string): KindRef => ({ apiVersion: 'source.toolkit.fluxcd.io/v1', kind });

export const GIT_REPOSITORY = source('GitRepository');
export const FLUX_KINDS: KindRef[] = [
  HELM_RELEASE,
  KUSTOMIZATION,
  { apiVersion: 'source.extensions.fluxcd.io/v1beta1', kind: 'ArtifactGenerator' },
  GIT_REPOSITORY,
  ...['OCIRepository', 'HelmRepository', 'HelmChart', 'Bucket'].map(source),
];

export const isAmong = (kinds: KindRef[], kind: KindRef) =>
  kinds.some((known) => known.kind === kind.kind && groupOf(known) === groupOf(kind));

/** A reference has no API group, because the kinds that Flux reads all have different names. */
export interface FluxReference {
  kind: string;
  namespace: string;
  name: string;
}

/** Reads the cluster as it is, or as it will be. Rejects where that is unknown. */
export type ObjectLookup = (reference: FluxReference) => Promise<KubeObject | undefined>;

export const referenceTo = ({ kind, metadata: { name, namespace = '' } }: KubeObject): FluxReference => ({
  kind,
  namespace,
  name,
});

/** A reference in the spec of `holder`, whose namespace is the default. */
export function referenceIn(holder: KubeObject, written: Json | undefined, kind = ''): FluxReference {
  return {
    kind: stringAt(written, 'kind') ?? kind,
    namespace: stringAt(written, 'namespace') || (holder.metadata.namespace ?? ''),
    name: stringAt(written, 'name') ?? '',
  };
}

/** `Kustomization/flux-system/apps`, as Flux writes it. Serves as a key too. */
export const fluxName = ({ kind, namespace, name }: FluxReference) => [kind, namespace, name].filter(Boolean).join('/');
export const keyOfObject = (object: KubeObject) => fluxName(referenceTo(object));

export const specOf = (object: KubeObject | undefined) => objectAt(object, 'spec');

export function withoutSuspension(object: KubeObject): KubeObject {
  const { suspend, ...spec } = specOf(object);
  return suspend && isAmong(FLUX_KINDS, object) ? { ...object, spec } : object;
}

/** A switch under `kustomize.toolkit.fluxcd.io/`, which may be a label or an annotation. */
export function hasSwitch(object: KubeObject | undefined, name: string, value: string): boolean {
  const key = `kustomize.toolkit.fluxcd.io/${name}`;
  return Boolean(
    object && [labelOf(object, key), annotationOf(object, key)].some((set) => set?.toLowerCase() === value),
  );
}

/** Whether a label or annotation tells kustomize-controller not to apply the object. */
export function isNotApplied(object: KubeObject | undefined, exists = true): boolean {
  return (
    hasSwitch(object, 'reconcile', 'disabled') ||
    hasSwitch(object, 'ssa', 'ignore') ||
    (exists && hasSwitch(object, 'ssa', 'ifnotpresent'))
  );
}

/** Whether kustomize-controller skips a built object. `ssa: IfNotPresent` counts only in Git, the other marks on either side. */
export const isSkipped = (written: KubeObject, live: KubeObject | undefined) =>
  isNotApplied(written, live !== undefined) || isNotApplied(live, false);

export const applierLabels = ({ metadata: { name, namespace = '' } }: KubeObject) => ({
  'kustomize.toolkit.fluxcd.io/name': name,
  'kustomize.toolkit.fluxcd.io/namespace': namespace,
});

/** The Kustomization that applied a live object. */
export function applierOf(live: KubeObject): string | undefined {
  const applier = kustomizationOf(live);
  return applier && fluxName({ kind: 'Kustomization', ...applier });
}

/** A ConfigMap that SOPS encrypts counts as a Secret. */
export const holdsSecrets = (object: KubeObject | undefined) => object?.kind === 'Secret' || object?.sops !== undefined;

/** The parts of an object that Flux reads, its spec and data, in a form for `isSameSpec`. */
export const contentOf = (object: KubeObject) => ({ values: Object.fromEntries(entriesOf(object)), ...specOf(object) });

// What the server fills in from Flux's CRDs.
const DEFAULTS: Record<string, Json[]> = {
  version: ['*'],
  reconcileStrategy: ['ChartVersion'],
  deletionPropagation: ['background'],
  provider: ['generic', 'cosign'],
  timeout: ['60s'],
  mode: ['HEAD'],
};

/** Whether two parts of a spec say the same, one perhaps as written and the other as stored. */
export function isSameSpec(one: Json | undefined, other: Json | undefined): boolean {
  return canonicalJson(withoutDefaults(one)) === canonicalJson(withoutDefaults(other));
}

function withoutDefaults(value: Json | undefined): Json | undefined {
  if (Array.isArray(value)) return value.length > 0 ? value.map((item) => withoutDefaults(item) ?? null) : undefined;
  if (!isObject(value)) return value || undefined;
  const members = Object.entries(value)
    .filter(([key, item = null]) => !(Object.hasOwn(DEFAULTS, key) && DEFAULTS[key]?.includes(item)))
    // In the user's own data, every key counts.
    .map(([key, item]) => [
      key,
      /^(values|substitute|labels|annotations)$/.test(key) ? nonEmpty(item) : withoutDefaults(item),
    ])
    .filter(([, item]) => item !== undefined);
  return members.length > 0 ? (Object.fromEntries(members) as JsonObject) : undefined;
}

const nonEmpty = (value: Json | undefined) => (Object.keys(objectAt(value)).length > 0 ? value : undefined);

/** For each object that a cycle of `dependsOn` blocks, a message that names the cycle. All objects are of one kind. */
export function dependencyCycles(objects: KubeObject[]): Map<string, string> {
  const byKey = indexBy(objects, keyOfObject);
  const found = new Map<string, string | undefined>();
  function cycleFrom(key: string, trail: string[]): string | undefined {
    if (trail.includes(key))
      return `dependsOn leads in a cycle: ${[...trail.slice(trail.indexOf(key)), key].join(' > ')}`;
    const object = byKey.get(key);
    if (!object || found.has(key)) return found.get(key);
    const needed = listAt(object, 'spec', 'dependsOn').map((entry) =>
      fluxName(referenceIn(object, entry, object.kind)),
    );
    found.set(key, needed.map((other) => cycleFrom(other, [...trail, key])).find(Boolean));
    return found.get(key);
  }
  return new Map([...byKey.keys()].flatMap((key) => (cycleFrom(key, []) ? [[key, found.get(key) ?? '']] : [])));
}
