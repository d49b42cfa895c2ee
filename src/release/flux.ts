// How a HelmRelease of Flux and its Helm release name each other.
import { createHash } from 'node:crypto';
import { stringAt } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { type KindRef, type KubeObject, labelOf } from '../manifest/object.ts';

/** The field manager under which Flux runs Helm. */
export const FLUX_MANAGER = 'helm-controller';
export const HELM_RELEASE: KindRef = { apiVersion: 'helm.toolkit.fluxcd.io/v2', kind: 'HelmRelease' };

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
