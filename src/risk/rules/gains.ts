// Finds what an object gains: privileges, exposure to outside traffic, and new images.
import { groupBy, unique } from '../../core/collections.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { placeObject } from '../../manifest/object.ts';
import type { Effect } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { Scene } from '../scene.ts';
import type { Surroundings } from '../surroundings.ts';
import { imagesOf } from './images.ts';
import type { Privilege } from './privileges.ts';
import { exposureOf, privilegesOf } from './privileges.ts';

const PRIVILEGE: Cause<{ privileges: Privilege[] }> = {
  id: 'privilege',
  message: ({ privileges }) =>
    [...groupBy(privileges, ({ what }) => what)]
      .map(([what, alike]) =>
        alike[0]?.verb ? `allows ${unique(alike.map(({ verb }) => verb)).join(', ')} on ${what}` : what,
      )
      .join('; '),
};

const EXPOSURE: Cause<{ ways: string[] }> = { id: 'exposure', message: ({ ways }) => ways.join('; ') };

const POLICY_DELETED: Cause<object> = { id: 'exposure', message: () => 'no longer limits the traffic of its pods' };

const IMAGE: Cause<{ from?: string; to: string }> = {
  id: 'image',
  message: ({ from, to }, { masker }) => masker.text(from ? `${from} -> ${to}` : `runs ${to}`),
};

export function findGains({ effects, surroundings }: Scene): Risk[] {
  const seen = new Set<KubeObject>();
  return effects.flatMap((effect): Risk[] => {
    const { object, after, hook } = effect;
    if (!after)
      return effect.before && !hook && object.kind.endsWith('NetworkPolicy')
        ? [riskOf(POLICY_DELETED, object, {})]
        : [];
    // Report a hook once, even if it runs for two events.
    if (after === effect.before || seen.has(object) || !seen.add(object)) return [];
    const before = hook ? lastRunOf(effect, surroundings) : effect.before;
    const gained = <T>(factsOf: (object: KubeObject) => T[]): T[] => {
      const known = new Set((before ? factsOf(before) : []).map((fact) => JSON.stringify(fact)));
      return factsOf(after).filter((fact) => !known.has(JSON.stringify(fact)) && known.add(JSON.stringify(fact)));
    };
    const [privileges, ways] = [gained(privilegesOf), gained(exposureOf)];
    const earlier = imagesOf(before);
    const images = [...imagesOf(after)]
      .map(([place, to]) => ({ from: earlier.get(place), to }))
      .filter(({ from, to }) => from !== to);
    return [
      ...(privileges.length > 0 ? [riskOf(PRIVILEGE, object, { privileges })] : []),
      ...(ways.length > 0 ? [riskOf(EXPOSURE, object, { ways })] : []),
      ...[...groupBy(images, ({ from, to }) => `${from} ${to}`).values()].flatMap(([image]) =>
        image ? riskOf(IMAGE, object, image) : [],
      ),
    ];
  });
}

/** The hook as last recorded. The live object is no basis for comparison, since it is often deleted after its run. */
function lastRunOf({ object }: Effect, surroundings: Surroundings): KubeObject | undefined {
  const listing = surroundings.listingsOf(object).findLast(({ origin }) => origin === 'hook');
  return (
    listing && placeObject(listing.object, object.metadata.namespace !== undefined, surroundings.release.namespace)
  );
}
