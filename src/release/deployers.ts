// Recognizes releases that Flux, Fleet or k3s manage. These tools run Helm from a desired state of their own.

import { objectAt, stringAt } from '../core/json.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { KubeObject, ObjectMeta } from '../manifest/object.ts';
import { annotationOf, labelOf } from '../manifest/object.ts';
import { RESOURCE_POLICY_ANNOTATION } from '../manifest/resource-policy.ts';
import { FLUX_NAME, FLUX_NAMESPACE, originOf } from './flux.ts';
import type { StoredRevision } from './history.ts';
import type { Revision, StoredRecord } from './model.ts';

/** The labels and annotations that the post-renderers of Flux and Fleet add to every object. */
const POST_RENDER_MARKS = {
  labels: [FLUX_NAME, FLUX_NAMESPACE, 'objectset.rio.cattle.io/hash'],
  annotations: ['objectset.rio.cattle.io/id'],
};

export const hasFluxMarks = (object: KubeObject) => labelOf(object, FLUX_NAME) !== undefined;

export function isDeployedByFlux({ manifest }: Pick<Revision, 'manifest'>): boolean {
  return manifest.includes(FLUX_NAME);
}

/**
 * Copies to a freshly rendered object what a post-renderer added to the recorded one, so that the two can be compared.
 */
export function withPostRenderMarks(rendered: KubeObject, recorded: KubeObject | undefined): KubeObject {
  if (!recorded) return rendered;
  // Fleet also puts a keep policy on every CRD.
  const isFleetCrd = isCrd(recorded) && annotationOf(recorded, 'objectset.rio.cattle.io/id') !== undefined;
  const marked = (section: 'labels' | 'annotations', keys: string[]) => {
    const marks = Object.entries(objectAt(recorded.metadata, section)).filter(([key]) => keys.includes(key));
    return { ...Object.fromEntries(marks), ...objectAt(rendered.metadata, section) };
  };
  const labels = marked('labels', POST_RENDER_MARKS.labels);
  const annotations = marked('annotations', [
    ...POST_RENDER_MARKS.annotations,
    ...(isFleetCrd ? [RESOURCE_POLICY_ANNOTATION] : []),
  ]);
  return { ...rendered, metadata: { ...rendered.metadata, labels, annotations } as ObjectMeta };
}

const bundleOf = ({ chartAnnotations }: Revision) => stringAt(chartAnnotations, 'fleet.cattle.io/bundle-id');

export function deployerOf(record: StoredRecord, revision: Revision): 'Flux' | 'Fleet' | 'k3s' | undefined {
  if (isDeployedByFlux(revision)) return 'Flux';
  if (bundleOf(revision)) return 'Fleet';
  return labelOf(record.object, 'helmcharts.helm.cattle.io/configHash') === undefined ? undefined : 'k3s';
}

/** Warns that the managing tool will undo a new revision or an uninstall. */
export function deployerWarnings({
  record,
  revision,
  objects,
}: Pick<StoredRevision, 'record' | 'revision' | 'objects'>): string[] {
  const warning = (tool: string, instead: string) => [
    `${tool} manages release ${revision.name}, and will undo this; ${instead} instead`,
  ];
  const origin = originOf(objects);
  if (origin) return warning('Flux', `change, suspend or delete HelmRelease/${origin.name} (${origin.namespace})`);
  const bundle = bundleOf(revision);
  if (bundle) return warning('Fleet', `change the bundle ${bundle}`);
  return deployerOf(record, revision) === 'k3s' ? warning('k3s', `change or delete HelmChart/${revision.name}`) : [];
}
