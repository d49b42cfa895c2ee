// Decides which new workload takes the place of a deleted one, as after a rename, a move or a change of kind.

import { groupByEach, unique } from '../../core/collections.ts';
import { dig, listAt, objectAt, stringifyJson } from '../../core/json.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf } from '../../manifest/object.ts';
import { podLabelsOf, podSpecOf, selectorText } from '../../manifest/pod-spec.ts';
import { imageNameOf, isWritten, volumesOf } from '../../manifest/volumes.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook } from '../effect.ts';
import { workloadsBehind } from './selected-pods.ts';

export interface Succession {
  predecessor: KubeObject;
  successor: KubeObject;
}

/** What two workloads may have in common, the strongest first. `likeness` only settles a tie. */
const SIGNS = ['claim', 'name', 'labels', 'service', 'image', 'path', 'likeness'] as const;
type Sign = (typeof SIGNS)[number];

interface Profile {
  workload: KubeObject;
  traits: Record<Sign, string[]>;
}

/** A trait that more workloads share tells little, and trying them all would take quadratic time. */
const MOST_CANDIDATES = 32;

export function successionsIn(effects: Effect[]): Succession[] {
  const lasting = effects.filter((effect) => !isPassingHook(effect));
  const workloads = lasting.filter(({ object }) => podSpecOf(object) && !isJobOrPod(object));
  const deleted = workloads.flatMap(({ before, after }) => (before && !after ? before : []));
  const created = workloads.flatMap(({ action, after, isUnread }) => (action === 'create' && !isUnread && after) || []);
  if (deleted.length === 0 || created.length === 0) return [];

  const services = lasting.filter(({ object }) => groupKind(object) === 'Service');
  const olds = profilesOf(
    deleted,
    services.flatMap(({ before }) => before ?? []),
  );
  const news = profilesOf(
    created,
    services.flatMap(({ after }) => after ?? []),
  );
  const keysOf = ({ traits }: Profile) => SIGNS.flatMap((sign) => traits[sign].map((trait) => `${sign} ${trait}`));
  const byTrait = groupByEach(news, keysOf);
  const pairs = olds.flatMap((old) =>
    unique(keysOf(old).flatMap((key) => byTrait.get(key)?.slice(0, MOST_CANDIDATES) ?? [])).flatMap((next) => {
      const score = scoreOf(old, next);
      return score ? { predecessor: old.workload, successor: next.workload, score } : [];
    }),
  );
  pairs.sort((a, b) => b.score.map((points, at) => points - (a.score[at] ?? 0)).find(Boolean) ?? 0);
  const paired = new Set<KubeObject>();
  return pairs.filter(
    ({ predecessor, successor }) =>
      !paired.has(predecessor) && !paired.has(successor) && paired.add(predecessor).add(successor),
  );
}

function profilesOf(workloads: KubeObject[], services: KubeObject[]): Profile[] {
  const behind = workloadsBehind(workloads);
  const servicesOf = groupByEach(services, (service) => behind(service).map(identityOf));
  const sorted = (labels: object) => selectorText(Object.fromEntries(Object.entries(labels).sort()));
  return workloads.map((workload) => {
    const { name, namespace } = workload.metadata;
    const containers = listAt(podSpecOf(workload), 'containers');
    const images = containers.flatMap((container) => imageNameOf(container) ?? []);
    const volumes = volumesOf(workload).filter(({ claims }) => claims.length > 0);
    const written = volumes.filter(isWritten);
    const traits = {
      claim: written.flatMap(({ claims }) => claims.map((claim) => `${namespace}/${claim}`)),
      name: [name],
      labels: [objectAt(workload, 'spec', 'selector', 'matchLabels'), podLabelsOf(workload)].map(sorted),
      service: (servicesOf.get(identityOf(workload)) ?? []).map(identityOf),
      // Unrelated workloads often have a sidecar in common.
      image: [...images.slice(0, 1), images.toSorted().join()],
      path: written.flatMap(({ mounts }) => mounts.map(({ path }) => path)),
      likeness: [
        ...name.split('-'),
        ...containers.flatMap((one) => ['name', 'command', 'args'].flatMap((key) => dig(one, key) ?? [])),
      ].map((value) => stringifyJson(value)),
    };
    return { workload, traits };
  });
}

/** Points in order of weight. `undefined` where the new workload cannot be the old one's successor. */
function scoreOf(old: Profile, next: Profile): number[] | undefined {
  const isScheduled = ({ workload }: Profile) => dig(workload, 'spec', 'jobTemplate') !== undefined;
  if (isScheduled(old) !== isScheduled(next)) return undefined;
  const shared = (sign: Sign) => {
    const traits = new Set(next.traits[sign]);
    return unique(old.traits[sign]).filter((trait) => trait && traits.has(trait)).length;
  };
  const signs = SIGNS.slice(0, -1).map((sign) => Math.min(shared(sign), 1));
  const isBeside = old.workload.metadata.namespace === next.workload.metadata.namespace;
  // A move to another namespace is rare, so it takes two signs.
  return signs.filter(Boolean).length >= (isBeside ? 1 : 2)
    ? [Number(isBeside), ...signs, shared('likeness')]
    : undefined;
}
