// Who stays, and needs something that goes?
import { SERVICES } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { type JsonObject, jsonEqual } from '../../core/json.ts';
import { isClaim } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { podLabelsOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { isRecordOf } from '../../release/ownership.ts';
import type { Effect } from '../effect.ts';
import { changesIn } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import { KEEP_IT, NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import type { Scene } from '../scene.ts';
import { backendsOf, callersIn, isBehind, neededBy, needsOfPods, selectorOf, workloadsIn } from './graph.ts';
import { keysLacking } from './missing.ts';

const NEEDED_BY_PODS = ['Secret', 'ConfigMap', 'ServiceAccount', 'PersistentVolumeClaim'];

type Users = { related: KubeObject[] };

const STILL_NEEDED: Cause<Users & { keys?: string[] }> = {
  id: 'in-use',
  message: ({ related, keys }, wording) =>
    `${keys ? `it loses ${wording.some(keys)}` : 'it is deleted'}, and the pods of ${wording.names(related)} still need that`,
  remedy: ({ keys }) => (keys ? 'change those first' : `change those first; or, ${KEEP_IT}`),
};

/** Kubernetes holds the claim until those pods stop, and then nothing can save its data. */
const CLAIM_IN_USE: Cause<Users & { isGoing: boolean }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  isFlagUnadvised: true,
  ruling: ({ isGoing }) => (isGoing ? 'warning' : undefined),
  message: ({ related }, wording) =>
    `it is in use: the pods of ${wording.names(related)} mount it, and would lose its data`,
  remedy: () => `move those to another claim first; or, ${KEEP_IT}`,
};

export const SERVICE_STILL_CALLED: Cause<Users> = {
  id: 'in-use',
  // The plan of a delete has a line for each.
  ruling: (_, { command }) => (command === 'delete' ? 'note' : undefined),
  message: ({ related }, wording) => `it is deleted, and ${wording.names(related)} then leads nowhere`,
  remedy: () => 'change or delete that too',
};

const SERVICE_WITHOUT_PODS: Cause<Users> = {
  id: 'in-use',
  message: ({ related }, wording) => `it led to the pods of ${wording.names(related)}, and afterwards selects none`,
};

export function findBystanders(scene: Scene): Risk[] {
  const { effects, surroundings, timeline } = scene;
  const going = effects.flatMap(({ action, before, hook }) =>
    action === 'delete' && before && !hook && !timeline.atTheEnd(before) && !isRecordOf(before, surroundings.release)
      ? before
      : [],
  );
  const namespacesOf = (objects: KubeObject[]) => unique(objects.map(({ metadata }) => metadata.namespace ?? ''));
  const forPods = going.filter((object) => NEEDED_BY_PODS.includes(groupKind(object)));
  const services = going.filter((object) => groupKind(object) === 'Service');
  const shrinking = effects.filter(dropsKeys);
  const places = namespacesOf([...forPods, ...shrinking.map(({ object }) => object)]);
  const workloads = places.flatMap((namespace) => workloadsIn(surroundings, namespace).found);
  const callers = services.length > 0 ? callersIn(surroundings, namespacesOf(services)) : [];

  // The workloads that the plan writes are judged as it starts them.
  const stays = (user: KubeObject) =>
    timeline.effectsOn(refOf(user)).length === 0 &&
    !scene.cascade.goes(user) &&
    scene.cascade.fateOf(user).is !== 'orphaned';
  const leftCalling = callers.flatMap((user) => (scene.cascade.goes(user) ? [] : (timeline.atTheEnd(user) ?? [])));
  const edges = [...workloads, ...leftCalling].flatMap((user) => neededBy(user).map((needed) => ({ user, needed })));
  const edgesTo = groupBy(edges, ({ needed }) => identityOfRef(needed));
  const usersOf = (object: KubeObject) => (edgesTo.get(identityOf(object)) ?? []).map(({ user }) => user);
  const needOf = (user: KubeObject, object: KubeObject) =>
    needsOfPods(user).find(({ needed }) => identityOfRef(needed) === identityOf(object));

  return [
    ...forPods.flatMap((object) => {
      const related = usersOf(object).filter((user) => stays(user) && !needOf(user, object)?.optional);
      if (related.length === 0) return [];
      const isGoing = object.metadata.deletionTimestamp !== undefined;
      return isClaim(object)
        ? riskOf(CLAIM_IN_USE, object, { related, isGoing })
        : riskOf(STILL_NEEDED, object, { related });
    }),
    ...shrinking.flatMap(({ object, before = object, after = object }) => {
      const lost = (user: KubeObject) => {
        const keys = needOf(user, object)?.keys ?? [];
        return keysLacking(after, keys).filter((key) => keysLacking(before, [key]).length === 0);
      };
      const related = usersOf(object).filter((user) => stays(user) && lost(user).length > 0);
      return related.length > 0 ? riskOf(STILL_NEEDED, object, { related, keys: related.flatMap(lost) }) : [];
    }),
    ...services.flatMap((service) => {
      const related = usersOf(service);
      return related.length > 0 ? riskOf(SERVICE_STILL_CALLED, service, { related }) : [];
    }),
    ...servicesWithoutPods(scene),
  ];
}

function dropsKeys(effect: Effect): boolean {
  const isConfig = ['Secret', 'ConfigMap'].includes(groupKind(effect.object)) && !effect.hook;
  return isConfig && changesIn(effect).some(({ change, path }) => change === 'removed' && path[0] !== 'metadata');
}

function servicesWithoutPods({ effects, surroundings, timeline, cascade }: Scene): Risk[] {
  const differs = ({ before, after, hook }: Effect, partOf: (object: KubeObject) => JsonObject) =>
    before !== undefined && !hook && (!after || !jsonEqual(partOf(before), partOf(after)));
  const relabelled = effects.filter((effect) => podSpecOf(effect.object) && differs(effect, podLabelsOf));
  const redirected = effects.filter(
    (effect) => groupKind(effect.object) === 'Service' && effect.after && differs(effect, selectorOf),
  );
  const places = unique([...relabelled, ...redirected].map(({ object }) => object.metadata.namespace ?? ''));
  const written = places.length > 0 ? timeline.written().filter((object) => podSpecOf(object)) : [];
  const former = effects.flatMap(({ before, hook }) => (before && !hook && podSpecOf(before) ? before : []));
  return places
    .flatMap((namespace) => surroundings.list(SERVICES, namespace).found)
    .flatMap((live) => {
      const service = cascade.goes(live) ? undefined : timeline.atTheEnd(live);
      const related = service ? former.filter((workload) => isBehind(live, workload)) : [];
      if (!service || related.length === 0 || Object.keys(selectorOf(service)).length === 0) return [];
      if (written.some((workload) => isBehind(service, workload))) return [];
      const { found, unread } = backendsOf(service, surroundings);
      // A pod of a workload that the plan rewrites is on its way out.
      const isLasting = (other: KubeObject) =>
        timeline.effectsOn(refOf(other)).length === 0 &&
        !cascade.goes(other) &&
        !(other.kind === 'Pod' && other.metadata.ownerReferences?.length);
      return unread || found.some(isLasting) ? [] : riskOf(SERVICE_WITHOUT_PODS, live, { related });
    });
}
