// "Marks" are the label and the two annotations by which Helm 3 and 4 show that a release owns an object.
import { objectAt } from '../core/json.ts';
import { annotationOf, type KubeObject, labelOf, type ObjectMeta } from './object.ts';

export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';
export const RELEASE_NAME_ANNOTATION = 'meta.helm.sh/release-name';
export const RELEASE_NAMESPACE_ANNOTATION = 'meta.helm.sh/release-namespace';

export interface ReleaseName {
  name: string;
  namespace: string;
}

export function marksOf({ name, namespace }: ReleaseName) {
  return {
    labels: { [MANAGED_BY_LABEL]: 'Helm' },
    annotations: { [RELEASE_NAME_ANNOTATION]: name, [RELEASE_NAMESPACE_ANNOTATION]: namespace },
  };
}

/** The object as Helm sends it. */
export function withMarks(object: KubeObject, release: ReleaseName): KubeObject {
  const marks = marksOf(release);
  const labels = { ...objectAt(object.metadata, 'labels'), ...marks.labels };
  const annotations = { ...objectAt(object.metadata, 'annotations'), ...marks.annotations };
  return { ...object, metadata: { ...object.metadata, labels, annotations } as ObjectMeta };
}

export function withoutMarks(object: KubeObject): KubeObject {
  const { [MANAGED_BY_LABEL]: _managedBy, ...labels } = objectAt(object.metadata, 'labels');
  const {
    [RELEASE_NAME_ANNOTATION]: _name,
    [RELEASE_NAMESPACE_ANNOTATION]: _namespace,
    ...annotations
  } = objectAt(object.metadata, 'annotations');
  return { ...object, metadata: { ...object.metadata, labels, annotations } as ObjectMeta };
}

/** The release that a live object's annotations name. */
export function claimedBy(object: KubeObject): ReleaseName | undefined {
  const name = annotationOf(object, RELEASE_NAME_ANNOTATION);
  return name ? { name, namespace: annotationOf(object, RELEASE_NAMESPACE_ANNOTATION) ?? '' } : undefined;
}

export function belongsTo(object: KubeObject, release: ReleaseName): boolean {
  const owner = claimedBy(object);
  return owner?.name === release.name && owner.namespace === release.namespace;
}

export function releaseLabel({ name, namespace }: ReleaseName): string {
  return `${name} (${namespace})`;
}

/** Whether the object has the label and both annotations. Helm adopts it only then. */
export function hasMarks(object: KubeObject, release: ReleaseName): boolean {
  return belongsTo(object, release) && labelOf(object, MANAGED_BY_LABEL) === 'Helm';
}
