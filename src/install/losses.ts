// What Helm destroys in an install or upgrade, for the guard to judge.
import { dataHeldBy } from '../manifest/kinds.ts';
import { refOf } from '../manifest/object.ts';
import { lossesInManifest, TAKE_OWNERSHIP } from '../preview/losses.ts';
import { deletesPredecessor } from '../release/hooks.ts';
import type { Loss } from '../release/loss.ts';
import type { DueHook, InstallFacts } from './model.ts';

export function lossesThroughHelm({ upgrade, hooks, crds }: InstallFacts): Loss[] {
  return [
    ...lossesInManifest(upgrade),
    ...hooks.flatMap(lossesThroughHook),
    ...crds.flatMap(({ object, ownership }): Loss[] => {
      const message = "Helm 4 would write the chart's crds/ over it, and it";
      return ownership
        ? [
            {
              object: refOf(object),
              message,
              ownership,
              flag: TAKE_OWNERSHIP,
              avoid: 'to leave it as it is, pass --skip-crds',
            },
          ]
        : [];
    }),
  ];
}

export function lossesThroughHook({ hook, object, live, error, ownership }: DueHook): Loss[] {
  const data = deletesPredecessor(hook) && (live || error) && dataHeldBy(live ?? object);
  const loss = { object: refOf(object) };
  const message = `Helm would replace it for a ${hook.events.join(', ')} hook, but it`;
  return [
    ...(ownership
      ? [{ ...loss, message, ownership, flag: TAKE_OWNERSHIP, avoid: 'rename one of the two, or pass --no-hooks' }]
      : []),
    ...(data
      ? [
          {
            ...loss,
            message: `it is a hook that Helm makes anew, so Helm would delete it, and with it ${data}`,
            avoid: 'to keep it, pass --no-hooks',
          },
        ]
      : []),
  ];
}
