// Finds pods that keep the old content of a ConfigMap or Secret, because they read it only when they start.
import { groupBy, unique } from '../../core/collections.ts';
import { shellWord } from '../../core/text.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { hasPods, restartsPods } from '../../manifest/pod-spec.ts';
import { changesIn } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { generatedAnew } from '../rules/regenerated-secrets.ts';
import { needsOfPods, ROLLING_KINDS, workloadsIn } from './graph.ts';
import { keysOf } from './missing.ts';

/** With one of these annotations, Reloader or Wave restarts the workload. */
const RELOADED = /reloader\.stakater\.com\/(auto|search|reload)$|^wave\.pusher\.com\/update-on-config-change$/;

const STALE_CONFIG: Cause<{ workload: KubeObject; related: KubeObject[]; losesKey: boolean }> = {
  id: 'stale-config',
  message: ({ related }, wording) => `its pods keep the old content of ${wording.names(related)} until they restart`,
  remedy: ({ workload: { kind, metadata }, losesKey }) =>
    losesKey
      ? 'put the old value back before they do, since the new one may not unlock their data'
      : `afterwards run: kubectl rollout restart ${shellWord(`${kind.toLowerCase()}/${metadata.name}`)} -n ${metadata.namespace}`,
};

export function findStaleConfig(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline, cascade } = context;
  const changed = effects.flatMap((effect) => {
    if (!['ConfigMap', 'Secret'].includes(groupKind(effect.object)) || !timeline.atTheEnd(effect.object)) return [];
    const keys = changesIn(effect).flatMap(({ path: [section, key] }) =>
      /^(data|binaryData)$/.test(String(section)) ? String(key) : [],
    );
    return keys.length > 0 ? { config: effect.object, keys, held: keysOf(effect.after ?? effect.object) } : [];
  });
  const byIdentity = groupBy(changed, ({ config }) => identityOf(config));
  const regenerated = new Set(
    effects.filter((effect) => generatedAnew(effect, context).length > 0).map(({ object }) => object),
  );
  const restarts = (workload: KubeObject) =>
    timeline
      .effectsOn(refOf(workload))
      .some(({ effect }) => !effect.after || restartsPods(effect.after, changesIn(effect))) ||
    Object.entries(workload.metadata.annotations ?? {}).some(([key, value]) => RELOADED.test(key) && value !== 'false');

  return unique(changed.map(({ config }) => config.metadata.namespace ?? ''))
    .flatMap((namespace) => workloadsIn(surroundings, namespace, ROLLING_KINDS).found)
    .flatMap((workload) => {
      const related = needsOfPods(workload).flatMap(({ needed, readAtStart, keys: required }) =>
        (byIdentity.get(identityOfRef(needed)) ?? [])
          // Do not advise a restart if a required key is gone: the pods would not start again.
          .filter(({ held }) => required.every((key) => held.includes(key)))
          .filter(({ keys }) => readAtStart === 'all' || keys.some((key) => readAtStart.includes(key)))
          .map(({ config }) => config),
      );
      const isStale = related.length > 0 && hasPods(workload) && !restarts(workload) && !cascade.isRemoved(workload);
      return isStale
        ? riskOf(STALE_CONFIG, workload, {
            workload,
            related,
            losesKey: related.some((config) => regenerated.has(config)),
          })
        : [];
    });
}
