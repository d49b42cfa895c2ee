// Finds data that is given to a version of its program that may not read it, or to another program.

import type { Json } from '../../core/json.ts';
import { listAt, stringAt } from '../../core/json.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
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

const UPGRADED_TOO_FAR: typeof DOWNGRADED = {
  id: 'unexpected',
  message: ({ from, to, claims }, wording) =>
    `its image goes from major version ${from} to ${to}, which does not start on the old data in ${wording.some(claims)}`,
  remedy: () => "unless the chart converts that data, follow the program's own upgrade steps first",
};

/** Images by name, with how many major versions ahead they still open a data folder. */
const MAJORS_AHEAD: [image: RegExp, most: number][] = [
  // PostgreSQL's manual, "Upgrading a PostgreSQL Cluster"
  [/^(postgres|postgresql(-repmgr)?|postgis)$/, 0],
  // Both upgrade only from the major version before.
  [/^mongo(db)?$/, 1],
  [/^elasticsearch$/, 1],
];

const PROGRAM_REPLACED: Cause<{ from: string; to: string; claims: string[] }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ from, to, claims }, wording) =>
    `its image changes from ${from} to ${to}, which may look for the data of ${wording.some(claims)} in another place`,
  remedy: () => 'check where that image keeps its data',
};

/** `NaN` for a tag that is no version, such as a commit, a date or a build's number. */
const majorVersionOf = (container: Json | undefined) =>
  Number(/:v?(\d{1,2})([.-][^:/@]*)?(@.*)?$/.exec(stringAt(container, 'image') ?? '')?.[1]);

/** For an undo, which returns to the version that wrote the data if that is the newer one. */
export const findDowngrades = (context: RuleContext) =>
  findUnreadableData(context).filter(({ cause }) => cause !== UPGRADED_TOO_FAR);

export function findUnreadableData({ effects, timeline }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { object, after } = effect;
    const before = timeline.formerOf(effect);
    if (!before || !after || isPassingHook(effect) || !hasPods(before)) return [];
    const volumes = volumesOf(before).filter((old) => volumesOf(after).some((next) => sharesAClaim(next, old)));
    return volumes
      .flatMap(({ claims, mounts }) =>
        mounts.flatMap(({ container, isReadOnly }) => {
          const next = counterpartOf(container, before, after);
          if (!next || isReadOnly) return [];
          const names = { from: imageNameOf(container) ?? '', to: imageNameOf(next) ?? '' };
          // An init container or a sidecar only helps the first container.
          const isMain = container === listAt(podSpecOf(before), 'containers')[0];
          if (names.from !== names.to) return isMain ? riskOf(PROGRAM_REPLACED, object, { ...names, claims }) : [];
          const [from, to] = [majorVersionOf(container), majorVersionOf(next)];
          // A task that runs such an image is a client, and its claim holds dumps.
          const isServer = isMain && !/Job$/.test(after.kind);
          if (isServer && MAJORS_AHEAD.some(([image, most]) => image.test(names.to) && to - from > most))
            return riskOf(UPGRADED_TOO_FAR, object, { from, to, claims });
          return to < from ? riskOf(DOWNGRADED, object, { from, to, claims }) : [];
        }),
      )
      .slice(0, 1);
  });
}
