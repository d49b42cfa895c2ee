// How Flux's objects and what they deploy name each other.

import { createHash } from 'node:crypto';
import { type Json, objectAt, stringAt } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { type KindRef, type KubeObject, labelOf } from '../manifest/object.ts';

/** The field manager under which Flux runs Helm. */
export const FLUX_MANAGER = 'helm-controller';
export const HELM_RELEASE: KindRef = { apiVersion: 'helm.toolkit.fluxcd.io/v2', kind: 'HelmRelease' };
export const KUSTOMIZATION: KindRef = { apiVersion: 'kustomize.toolkit.fluxcd.io/v1', kind: 'Kustomization' };

export const FLUX_NAME = 'helm.toolkit.fluxcd.io/name';
export const FLUX_NAMESPACE = 'helm.toolkit.fluxcd.io/namespace';
const LONGEST_NAME = 53;

export interface ReleaseTarget extends ReleaseName {
  storageNamespace: string;
}

/** The release that a HelmRelease asks for. */
export function targetOf({ metadata: { name, namespace = '' }, spec }: KubeObject): ReleaseTarget {
  const target = stringAt(spec, 'targetNamespace');
  return {
    name: shortened(stringAt(spec, 'releaseName') || (target ? `${target}-${name}` : name)),
    namespace: target || namespace,
    storageNamespace: stringAt(spec, 'storageNamespace') || namespace,
  };
}

function shortened(name: string): string {
  if (name.length <= LONGEST_NAME) return name;
  return `${name.slice(0, 40)}-${createHash('sha256').update(name).digest('hex').slice(0, 12)}`;
}

/** What Flux puts on every object of a release. */
export function originLabels({ name, namespace }: ReleaseName): Record<string, string> {
  return { [FLUX_NAME]: name, [FLUX_NAMESPACE]: namespace };
}

/** The HelmRelease that a release's objects name. */
export function originOf(objects: KubeObject[]): ReleaseName | undefined {
  const marked = objects.find((object) => labelOf(object, FLUX_NAME) !== undefined);
  return marked && { name: labelOf(marked, FLUX_NAME) ?? '', namespace: labelOf(marked, FLUX_NAMESPACE) ?? '' };
}

/** The Kustomization that a live object names. */
export function kustomizationOf(live: KubeObject): ReleaseName | undefined {
  const [name, namespace = ''] = ['name', 'namespace'].map((key) =>
    labelOf(live, `kustomize.toolkit.fluxcd.io/${key}`),
  );
  return name ? { name, namespace } : undefined;
}

/** The field manager of what a Kustomization applies. */
export const APPLIER = 'kustomize-controller';

/** The entries of a ConfigMap or a Secret, as text. */
export function entriesOf({ kind, data, stringData }: KubeObject): Map<string, string> {
  const decoded = (text: Json | undefined) =>
    kind === 'Secret' ? Buffer.from(String(text ?? ''), 'base64').toString() : String(text ?? '');
  return new Map([
    ...Object.entries(objectAt(data)).map(([key, text]) => [key, decoded(text)] as const),
    ...Object.entries(objectAt(stringData)).map(([key, text]) => [key, String(text ?? '')] as const),
  ]);
}
