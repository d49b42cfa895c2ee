// The garbage collector knows nothing of keep policies, so a kept object stays only once it has no owner that goes.
import type { Present } from '../cluster/resource.ts';
import { nameOf } from '../manifest/object.ts';
import type { Step } from './steps.ts';

export function disownStep({ resource, live }: Present, namespace: string): Step {
  return {
    action: 'patch',
    resource,
    object: live,
    patch: { metadata: { uid: live.metadata.uid, ownerReferences: null } },
    description: `remove the ownerReferences of ${nameOf(live, namespace)}, so that its policy keeps it`,
  };
}
