// What Helm does to each object in an install, upgrade or rollback, in the order in which it does so.
import type { Observed } from '../cluster/live-objects.ts';
import { ruleVerdicts } from '../compare/accepted-parts.ts';
import { shapeOf } from '../compare/builtin-shapes.ts';
import type { Policy } from '../compare/policy.ts';
import { forDrift } from '../compare/policy.ts';
import { indexBy, once } from '../core/collections.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, identityOf, identityOfRef } from '../manifest/object.ts';
import { keepPolicyOf, survivesPruning } from '../manifest/resource-policy.ts';
import { volumesOf } from '../manifest/volumes.ts';
import { generatedKeys } from '../release/generated-secrets.ts';
import { deletesPredecessor, hooksOfEvent } from '../release/hooks.ts';
import { newestRecord, storageNamespaceOf } from '../release/model.ts';
import { MAX_HISTORY, recordOutline } from '../release/next-record.ts';
import { driverResource } from '../release/records.ts';
import type { Effect } from '../risk/effect.ts';
import type { DueHook, HelmExtras } from './extras.ts';
import type { Method, Upgrade, UpgradeTarget } from './model.ts';
import { sendsPatch } from './prediction/client-side-patch.ts';
import { predictWrite } from './prediction/predict.ts';

export const FORCED_APPLY: Method = { kind: 'apply', forceConflicts: true, takesOver: false };

/** Whether an object that the chart drops stays. */
export function outlivesPruning(
  { request, unpruned, collected }: Pick<Upgrade, 'request' | 'unpruned' | 'collected'>,
  live: KubeObject,
): boolean {
  // `install` and `rollback` remove such an object's owner references first.
  if (collected?.has(identityOf(live))) return request.honoursEveryPolicy === true;
  if (unpruned?.has(identityOf(live))) return true;
  return request.honoursEveryPolicy ? keepPolicyOf(live) !== undefined : survivesPruning(live);
}

/** A StatefulSet is deleted alone, so that its pods and claims stay. */
export const orphansItsPods = (live: KubeObject) => groupKind(live) === 'StatefulSet.apps';

export function effectOfApply({ object, resource, live }: Observed): Effect {
  if (!live) return { action: 'create', object, resource, after: object };
  const { stored, changes, shape } = predictWrite({ next: object, live }, FORCED_APPLY, shapeOf(object));
  return { action: 'update', object, resource, before: live, after: stored, changes, shape };
}

/** Helm's effects, with what `--upgrade-crds` and `--recreate` do around them. */
export function effectsOfUpgrade(upgrade: Upgrade, extras: HelmExtras, policy: Policy): Effect[] {
  const { first, manifest, last } = effectsThroughHelm(upgrade, extras, policy);
  const recreated = upgrade.targets.flatMap(({ object, resource, live, isRecreated }): Effect[] =>
    isRecreated && live ? [{ action: 'delete', object, resource, before: live, orphans: orphansItsPods(live) }] : [],
  );
  return [...extras.crdUpgrades.map(effectOnCrd), ...first, ...recreated, ...manifest, ...last];
}

/** Helm's effects in three parts: `crds/` and the pre-hooks, the manifest and its pruning, and the post-hooks. */
export function effectsThroughHelm(upgrade: Upgrade, { hooks, crds }: HelmExtras, policy: Policy) {
  const { request, operation, method, targets, dropped, inspection } = upgrade;
  const findingsOf = indexBy([...(inspection?.hooks ?? []), ...(inspection?.objects ?? [])], ({ ref }) =>
    identityOfRef(ref),
  );
  const { ignore } = forDrift(policy);
  const withDrift = (effect: Effect): Effect => {
    const { ref, findings = [] } = findingsOf.get(identityOf(effect.object)) ?? {};
    const verdictOn = ref && ruleVerdicts(ignore, request.name, ref, findings);
    const drift = findings.map((finding) => ({
      ...finding,
      isAccepted: verdictOn && verdictOn(finding).rule !== undefined,
    }));
    return { ...effect, drift };
  };
  const inManifest = (effect: Effect): Effect => ({
    ...withDrift(effect),
    origin: 'manifest',
    isAwaited: request.apply.wait,
  });
  const hooksAt = (when: string) =>
    effectsOfHooks(hooks, `${when}-${operation}`, method).map((effect) => (effect.after ? withDrift(effect) : effect));
  const withGenerated = (effect: Effect): Effect =>
    operation !== 'rollback' && effect.after && groupKind(effect.object) === 'Secret'
      ? { ...effect, generatedKeys: () => generatedKeys(effect.object, upgrade.rendered) }
      : effect;
  const shipped = new Set(upgrade.crds.map(({ kind, metadata }) => `${kind}/${metadata.name}`));
  const pruned = dropped
    // A workload that is gone already may have left claims.
    .filter(({ object, live, error }) =>
      live ? !outlivesPruning(upgrade, live) : error || volumesOf(object).length > 0,
    )
    .map(({ object, resource, live, error }): Effect => {
      const isMovedToCrds = shipped.has(`${object.kind}/${object.metadata.name}`);
      return { action: 'delete', object, resource, before: live, isUnread: !live && Boolean(error), isMovedToCrds };
    });
  return {
    first: [...crds.map(effectOnCrd), ...effectOfRecord(upgrade), ...hooksAt('pre').map(withGenerated)],
    manifest: [...targets.flatMap((target) => effectOnTarget(target, method)), ...pruned]
      .map(inManifest)
      .map(withGenerated),
    last: hooksAt('post'),
  };
}

/** The new record counts against a quota, unless the history is full and the oldest goes for it. */
function effectOfRecord(upgrade: Upgrade): Effect[] {
  const { revision, creation } = comingRecord(upgrade);
  return revision > MAX_HISTORY[upgrade.request.deployer ? 'flux' : 'helm'] ? [] : [creation];
}

export function comingRecord({ request, release }: Upgrade): { revision: number; creation: Effect } {
  const stored = release?.storage === 'helm3' ? release : undefined;
  const revision = stored ? newestRecord(stored).revision + 1 : 1;
  const namespace = stored ? storageNamespaceOf(stored) : request.namespace;
  const resource = driverResource();
  const object = recordOutline({ name: request.name, namespace }, revision, resource);
  return { revision, creation: { action: 'create', object, resource, after: object } };
}

const effectOnCrd = (crd: Observed): Effect => ({ ...effectOfApply(crd), origin: 'crds' });

function effectOnTarget(
  { object, resource, recorded, live, error, prediction, isRecreated, interim }: UpgradeTarget,
  method: Method,
): Effect[] {
  const { stored, changes, shape } = prediction ?? {};
  if (error) return [{ action: 'update', object, resource, after: object, isUnread: true }];
  if (!live || (isRecreated && !interim))
    return [
      {
        action: 'create',
        object,
        resource,
        after: stored ?? object,
        changes,
        shape,
        needsFreeName: method.kind !== 'apply',
      },
    ];
  const action = method.kind === 'replace' ? 'replace' : 'update';
  const isSent = once(() => method.kind !== 'patch' || sendsPatch({ next: object, recorded, live }, method));
  return [{ action, object, resource, before: live, after: stored ?? live, changes, shape, isSent }];
}

/** Helm deletes what is in a hook's way, makes the hooks one by one, and clears up after the last. */
export function effectsOfHooks(hooks: DueHook[], event: string, method: Pick<Method, 'kind'>): Effect[] {
  const due = hooksOfEvent(hooks, event);
  const about = ({ object, resource, hook }: DueHook) => ({ object, resource, hook, event, origin: 'hook' }) as const;
  const made = due.flatMap((entry): Effect[] => {
    const { hook, object, live, error } = entry;
    const created: Effect = { ...about(entry), action: 'create', after: object };
    if (deletesPredecessor(hook))
      return [{ ...about(entry), action: 'delete', before: live, isUnread: error !== undefined }, created];
    return [
      method.kind === 'apply'
        ? { ...effectOfApply(entry), ...about(entry) }
        : { ...created, before: live, needsFreeName: true },
    ];
  });
  const cleared = due
    .filter(({ hook }) => hook.deletePolicies.includes('hook-succeeded') && hook.kind !== 'CustomResourceDefinition')
    .map(
      (entry): Effect => ({
        ...about(entry),
        action: 'delete',
        before: deletesPredecessor(entry.hook) ? undefined : entry.live,
      }),
    );
  return [...made, ...cleared.reverse()];
}
