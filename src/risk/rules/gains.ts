// Finds what an object gains: privileges, exposure to outside traffic, and new images.

import { isCustom } from '../../cluster/absence.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { type Json, own, stringAt } from '../../core/json.ts';
import { groupOf, type KubeObject, placeObject } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook } from '../effect.ts';
import { type Cause, type Risk, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Surroundings } from '../surroundings.ts';
import { droppedGuards, exposureOf, type Privilege, privilegesOf } from './privileges.ts';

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

const POLICY_DELETED: Cause<object> = { id: 'exposure', message: () => 'no longer applies to the traffic of its pods' };

const IMAGE: Cause<{ from?: string; to: string }> = {
  id: 'image',
  message: ({ from, to }, { masker }) => masker.text(from ? `${from} -> ${to}` : `runs ${to}`),
};

export function findGains({ effects, surroundings }: RuleContext): Risk[] {
  const seen = new Set<KubeObject>();
  return effects.flatMap((effect): Risk[] => {
    const { object, after, hook } = effect;
    if (!after)
      return effect.before && !hook && object.kind.endsWith('NetworkPolicy')
        ? [riskOf(POLICY_DELETED, object, {})]
        : [];
    // Report a hook once, even if it runs for two events.
    if (after === effect.before || seen.has(object) || !seen.add(object)) return [];
    const before = hook && (isPassingHook(effect) || !effect.before) ? lastRunOf(effect, surroundings) : effect.before;
    const gained = <T>(factsOf: (object: KubeObject) => T[]): T[] => {
      const known = new Set((before ? factsOf(before) : []).map((fact) => JSON.stringify(fact)));
      return factsOf(after).filter((fact) => !known.has(JSON.stringify(fact)) && known.add(JSON.stringify(fact)));
    };
    const [privileges, ways] = [gained(privilegesOf), [...gained(exposureOf), ...droppedGuards(before, after)]];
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

/** The hook as last recorded, for one that leaves no live object to compare with. */
export function lastRunOf({ object }: Effect, surroundings: Surroundings): KubeObject | undefined {
  const listing = surroundings.listingsOf(object).findLast(({ origin }) => origin === 'hook');
  return (
    listing && placeObject(listing.object, object.metadata.namespace !== undefined, surroundings.release.namespace)
  );
}

const IMAGE_FIELD = /^(image|imageName|[a-z]+Image)$/;

/** Operators that pick the image by a version, with the fields of `spec` that hold it, from their CRDs. */
const VERSION_FIELDS: [group: RegExp, ...path: string[]][] = [
  [/^monitoring\.coreos\.com$|\.k8s\.elastic\.co$|^mongodbcommunity\.mongodb\.com$/, 'version'],
  [/^kafka\.strimzi\.io$/, 'version'],
  [/^kafka\.strimzi\.io$/, 'kafka', 'version'],
  [/^acid\.zalan\.do$/, 'postgresql', 'version'],
];

/** The object's images, keyed by container name or, in a custom resource, by field path. */
function imagesOf(object: KubeObject | undefined): Map<string, string> {
  if (!object || !isCustom(object))
    return new Map(
      containersOf(object).map((container) => [String(own(container, 'name')), String(own(container, 'image'))]),
    );
  const images = imagesIn(object.spec, '');
  const isNamed = images.some(([place]) => place === '.image');
  const versions = VERSION_FIELDS.flatMap(([group, ...path]): [string, string][] => {
    const version = !isNamed && group.test(groupOf(object)) && stringAt(object.spec, ...path);
    return version ? [[path.join('.'), `version ${version}`]] : [];
  });
  return new Map([...images, ...versions]);
}

function imagesIn(value: Json | undefined, place: string): [string, string][] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, member]): [string, string][] => {
    const here = `${place}.${Array.isArray(value) ? (stringAt(member, 'name') ?? key) : key}`;
    const image = IMAGE_FIELD.test(key) && referenceIn(member);
    return image ? [[here, image]] : imagesIn(member, here);
  });
}

/** An image is one string, or a repository with a tag. */
function referenceIn(value: Json | undefined): string {
  if (typeof value === 'string') return value;
  return [stringAt(value, 'repository'), own(value, 'tag')].filter(Boolean).join(':');
}
