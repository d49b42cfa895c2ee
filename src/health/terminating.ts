// Finds objects of a release that someone has deleted, and that only a finalizer still holds.
import { isClaim } from '../manifest/kinds.ts';
import { nameOf } from '../manifest/object.ts';
import { expires } from '../manifest/resource-policy.ts';
import type { HealthFinding, Inspected } from './model.ts';

export function terminatingObjects({ observed }: Pick<Inspected, 'observed'>): HealthFinding[] {
  return observed.flatMap(({ object, live }): HealthFinding[] => {
    if (!live?.metadata.deletionTimestamp || expires(object)) return [];
    const holders = live.metadata.finalizers?.join(', ');
    const loss = isClaim(live) ? '; its data goes when the last pod that mounts it stops' : '';
    return [
      {
        id: 'release-object-terminating',
        severity: 'warning',
        breaks: 'upgrade',
        object: nameOf(object),
        message: `it has been deleted${holders ? `, and only ${holders} still holds it` : ''}${loss}`,
        remedy: isClaim(live)
          ? "Before any upgrade or restart, copy the data out, or set the volume's reclaim policy to Retain"
          : 'A deletion cannot be cancelled. Once the object has gone, an upgrade makes it again',
      },
    ];
  });
}
