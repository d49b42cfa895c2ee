// The annotations by which a chart keeps an object: Helm's own, and those of werf and nelm.
import { dig } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { annotationOf, groupKind } from './object.ts';

export const RESOURCE_POLICY_ANNOTATION = 'helm.sh/resource-policy';

const KEEP_POLICIES: [annotation: string, value: RegExp][] = [
  [RESOURCE_POLICY_ANNOTATION, /^\s*keep\s*$/i],
  ['werf.io/resource-policy', /\b(keep|skip-delete)\b/],
  ['werf.io/ownership', /^anyone$/],
];

/** The policy that keeps the object when a chart drops it, as `annotation: value`. */
export function keepPolicyOf(object: KubeObject): string | undefined {
  const [key] = KEEP_POLICIES.find(([key, value]) => value.test(annotationOf(object, key) ?? '')) ?? [];
  return key && `${key}: ${annotationOf(object, key)}`;
}

/**
 * The policy that keeps the object on uninstall. Helm 3 keeps it for any value of helm.sh/resource-policy, and Helm 2
 * for any but "delete".
 */
export function uninstallPolicyOf(object: KubeObject, isHelm2 = false): string | undefined {
  const value = annotationOf(object, RESOURCE_POLICY_ANNOTATION);
  return value === undefined || (isHelm2 && value === 'delete')
    ? keepPolicyOf(object)
    : `${RESOURCE_POLICY_ANNOTATION}: ${value}`;
}

/**
 * Whether an upgrade that drops the object leaves it. Helm checks only the live object, and only for exactly "keep".
 */
export function survivesPruning(live: KubeObject): boolean {
  return annotationOf(live, RESOURCE_POLICY_ANNOTATION) === 'keep';
}

/** Whether nelm lets several releases share the object. It puts no marks on such an object. */
export const isShared = (object: KubeObject) => annotationOf(object, 'werf.io/ownership') === 'anyone';

/** A Job that removes itself, or an object that nelm removes after a deploy. */
export function expires(object: KubeObject): boolean {
  if (groupKind(object) === 'Job.batch' && dig(object, 'spec', 'ttlSecondsAfterFinished') != null) return true;
  return /\bsucceeded\b/.test(annotationOf(object, 'werf.io/delete-policy') ?? '');
}
