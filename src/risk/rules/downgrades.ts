// Finds programs that go back to an older version, on data that the newer one has written.

import type { Json } from '../../core/json.ts';
import { stringAt } from '../../core/json.ts';
import { hasPods } from '../../manifest/pod-spec.ts';
import { counterpartOf, imageNameOf, volumesOf } from '../../manifest/volumes.ts';
import { isPassingHook } from '../effect.ts';
import { sharesAClaim } from '../needs/changed-mounts.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

const DOWNGRADED: Cause<{ from: number; to: number; claims: string[] }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ from, to, claims }, wording) =>
    `its image goes back from major version ${from} to ${to}, which may be unable to read the data in ${wording.some(claims)}`,
  remedy: () => 'back that data up first',
};

/** `NaN` for a tag that is no version, such as a commit, a date or a build's number. */
const majorVersionOf = (container: Json | undefined) =>
  Number(/:v?(\d{1,2})([.-][^:/@]*)?(@.*)?$/.exec(stringAt(container, 'image') ?? '')?.[1]);

export function findDowngrades({ effects, timeline }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { object, after } = effect;
    const before = timeline.formerOf(effect);
    if (!before || !after || isPassingHook(effect) || !hasPods(before)) return [];
    const volumes = volumesOf(before).filter((old) => volumesOf(after).some((next) => sharesAClaim(next, old)));
    return volumes
      .flatMap(({ claims, mounts }) =>
        mounts.flatMap(({ container, isReadOnly }) => {
          const next = counterpartOf(container, before, after);
          if (!next || imageNameOf(next) !== imageNameOf(container)) return [];
          const [from, to] = [majorVersionOf(container), majorVersionOf(next)];
          return !isReadOnly && to < from ? riskOf(DOWNGRADED, object, { from, to, claims }) : [];
        }),
      )
      .slice(0, 1);
  });
}
