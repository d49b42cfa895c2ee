// Whether the accounts, Secrets and ConfigMaps that pods need exist at the moment when those pods start.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import { CONFIG_MAPS, SECRETS, SERVICE_ACCOUNTS } from '../../cluster/resource.ts';
import type { Concern } from '../../compare/result.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { stringAt } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { isTask } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { nameOf } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { referencesOf } from '../../manifest/references.ts';
import { keepPolicyOf } from '../../manifest/resource-policy.ts';
import { hooksOfEvent } from '../../release/hooks.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Upgrade } from '../model.ts';

const NEEDED = { Secret: SECRETS, ConfigMap: CONFIG_MAPS, ServiceAccount: SERVICE_ACCOUNTS };
const IN_EVERY_NAMESPACE = ['ServiceAccount/default', 'ConfigMap/kube-root-ca.crt'];

/** Helm runs the hooks before the operation one by one, writes the manifest, prunes, and runs the hooks after it. */
interface Moment {
  objects: KubeObject[];
  /** What Helm deletes when it has passed. */
  deleted?: KubeObject[];
  event?: string;
}

function timelineOf({ hooks, targets, dropped, operation }: Upgrade): Moment[] {
  const hookMoments = (event: string): Moment[] => {
    const due = hooksOfEvent(hooks, event);
    const deleted = due
      .filter(({ hook }) => hook.deletePolicies.includes('hook-succeeded'))
      .map(({ object }) => object);
    return [...due.map(({ object }) => ({ objects: [object], event })), { objects: [], deleted }];
  };
  const pruned = dropped.filter(({ live }) => live && !keepPolicyOf(live)).map(({ object }) => object);
  return [
    ...hookMoments(`pre-${operation}`),
    { objects: [], deleted: pruned },
    { objects: targets.map(({ object, prediction }) => prediction?.stored ?? object) },
    ...hookMoments(`post-${operation}`),
  ];
}

const keyOf = (kind: string, name: string, { metadata }: KubeObject) => `${kind}/${name}/${metadata.namespace}`;
const keysMadeBy = (object: KubeObject) => [
  keyOf(object.kind, object.metadata.name, object),
  ...secretsOrderedBy(object).map((name) => keyOf('Secret', name, object)),
];

/** It is a failure only where the chart itself makes it too late for the first hook that runs. */
export async function findMissingReferences({ cluster }: Snapshot, upgrade: Upgrade): Promise<Concern[]> {
  const timeline = timelineOf(upgrade);
  const everMade = new Set(timeline.flatMap(({ objects }) => objects.flatMap(keysMadeBy)));
  const runsFirst = timeline.find(({ objects }) => objects.some((object) => podSpecOf(object)));
  const hasTasks = timeline.some(({ objects, event }) => event && objects.some(isTask));
  const exists = new Map<string, boolean>();
  const needs = timeline.flatMap((moment) => {
    for (const key of moment.objects.flatMap(keysMadeBy)) exists.set(key, true);
    for (const key of moment.deleted?.flatMap(keysMadeBy) ?? []) exists.set(key, false);
    return moment.objects.flatMap((user) =>
      referencesOf(user).flatMap(({ kind, name, optional }) => {
        const key = keyOf(kind, name, user);
        const isMet = optional || exists.get(key) || IN_EVERY_NAMESPACE.includes(`${kind}/${name}`);
        return isMet || kind === 'PersistentVolumeClaim'
          ? []
          : [{ key, kind, name, user, moment, isDeleted: exists.has(key) }];
      }),
    );
  });

  const concerns = [...groupBy(needs, ({ key, moment }) => `${key} ${moment.event}`).values()].map(async (group) => {
    const { key, kind, name, user, moment, isDeleted } = group[0] as (typeof needs)[number];
    const isThere =
      !isDeleted &&
      (await unless(isForbidden, cluster.get(NEEDED[kind], user.metadata.namespace ?? '', name).then(Boolean)));
    const isLate = !isDeleted && everMade.has(key);
    // The pods of the manifest wait for what a later hook makes, unless Helm waits for them first.
    if (isThere !== false || (isLate && !moment.event && !upgrade.request.apply.wait)) return [];
    const users = someOf(unique(group.map((need) => nameOf(need.user, upgrade.request.namespace))), 10);
    const absent = `which does not exist and is not in the chart${hasTasks ? ' (unless a hook makes it)' : ''}`;
    const fate = isDeleted
      ? `which this ${upgrade.operation} deletes`
      : isLate
        ? 'which Helm creates only afterwards'
        : absent;
    const isCertain = isLate && moment === runsFirst && moment.event !== undefined;
    return [
      {
        id: isCertain ? ('failure' as const) : ('missing-reference' as const),
        message: `the pods of ${moment.event ? `the ${moment.event} hook ` : ''}${users} need ${kind}/${name}, ${fate}`,
        remedy: isLate ? `make ${kind}/${name} a hook that runs earlier` : undefined,
      },
    ];
  });
  return (await Promise.all(concerns)).flat();
}

/** Custom resources such as certificates and sealed or external secrets have an operator make a Secret. */
function secretsOrderedBy({ kind, metadata, spec }: KubeObject): string[] {
  const named = stringAt(spec, 'secretName') ?? stringAt(spec, 'target', 'name');
  return named ? [named] : /.Secret$/.test(kind) ? [metadata.name] : [];
}
