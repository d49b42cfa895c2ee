import type { V1ResourceAttributes, V1SubjectAccessReviewSpec } from '@kubernetes/client-node';
import { dig } from '../core/json.ts';
import type { Cluster } from './cluster.ts';

/** Asks whether this user, or else `subject`, may do something. A review stores nothing. */
export async function isAllowed(
  cluster: Cluster,
  resourceAttributes: V1ResourceAttributes,
  subject?: Pick<V1SubjectAccessReviewSpec, 'user' | 'groups'>,
): Promise<boolean> {
  const kind = subject ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const body = { apiVersion: 'authorization.k8s.io/v1', kind, spec: { ...subject, resourceAttributes } };
  const path = `/apis/${body.apiVersion}/${kind.toLowerCase()}s`;
  return dig(await cluster.send({ method: 'POST', path, body, repeatable: true }), 'status', 'allowed') === true;
}
