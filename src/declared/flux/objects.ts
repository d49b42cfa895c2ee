// The objects that Flux is steered by, and how they are read.
import { canonicalJson, isObject, type Json, type JsonObject, objectAt, stringAt } from '../../core/json.ts';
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

/** Among the kinds that matter here, a kind's name alone tells it. */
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

/** A switch under `kustomize.toolkit.fluxcd.io/`, which may be a label or an annotation. */
export function hasSwitch(object: KubeObject | undefined, name: string, value: string): boolean {
  const key = `kustomize.toolkit.fluxcd.io/${name}`;
  return Boolean(
    object && [labelOf(object, key), annotationOf(object, key)].some((set) => set?.toLowerCase() === value),
  );
}

/** Whether kustomize-controller is told not to apply it. */
export function isNotApplied(object: KubeObject | undefined, exists = true): boolean {
  return (
    hasSwitch(object, 'reconcile', 'disabled') ||
    hasSwitch(object, 'ssa', 'ignore') ||
    (exists && hasSwitch(object, 'ssa', 'ifnotpresent'))
  );
}

export const applierLabels = ({ metadata: { name, namespace = '' } }: KubeObject) => ({
  'kustomize.toolkit.fluxcd.io/name': name,
  'kustomize.toolkit.fluxcd.io/namespace': namespace,
});

/** The Kustomization that applied a live object. */
export function applierOf(live: KubeObject): string | undefined {
  const applier = kustomizationOf(live);
  return applier && fluxName({ kind: 'Kustomization', ...applier });
}

/** A ConfigMap is as good as a Secret where SOPS encrypts it. */
export const holdsSecrets = (object: KubeObject | undefined) => object?.kind === 'Secret' || object?.sops !== undefined;

/** All of it that has a bearing on Flux, for `isSameSpec`. */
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
