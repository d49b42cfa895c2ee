// helmfile's `suppressDiff`, with which a user keeps a release's content out of logs.
import type { ObjectResult } from '../compare/result.ts';
import type { PlannedRelease } from './model.ts';

const SUPPRESSED = 'suppressDiff hides the details';

function bare<T extends ObjectResult>(object: T): T {
  const note = object.status === 'same' ? undefined : SUPPRESSED;
  return { ...object, differences: [], expected: [], content: undefined, schema: undefined, note };
}

/** Keeps the action, the objects' names and the risks' classes. A risk's words go too, since they may quote values. */
export function withDiffSuppressed(release: PlannedRelease): PlannedRelease {
  const { objects, hooks, upgrade } = release;
  return {
    ...release,
    objects: objects.map(bare),
    hooks: hooks?.map(bare),
    values: undefined,
    notes: undefined,
    upgrade: upgrade && {
      ...upgrade,
      attention: upgrade.attention.map(({ id, object }) => ({ id, object, message: SUPPRESSED })),
      defaults: [],
      objects: upgrade.objects.map(bare),
      hooks: upgrade.hooks.map(bare),
      crds: upgrade.crds.map(bare),
    },
  };
}
