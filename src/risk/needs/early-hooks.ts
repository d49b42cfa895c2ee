// Finds a hook that can start, but runs before the permissions or the Service that the same plan makes for it.
import { groupByEach, indexBy, unique } from '../../core/collections.ts';
import { objectAt } from '../../core/json.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOfRef, refOf } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { callsInSetting } from '../../manifest/service-names.ts';
import { settingsOf } from '../../manifest/settings.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { accountOfPods, accountsOf, isBinding } from './permissions.ts';
import type { Moment } from './timeline.ts';

const RUNS_TOO_EARLY: Cause<{ related: KubeObject[]; role: string }> = {
  id: 'missing-reference',
  message: ({ related, role }, wording) => `this hook runs before Helm creates ${wording.names(related)}, ${role}`,
  remedy: () => 'if it needs that, run it on a later event, or make that an earlier hook',
};

export function findEarlyHooks({ timeline }: RuleContext): Risk[] {
  const isTask = ({ effect }: Moment) => effect.hook !== undefined && effect.after && isJobOrPod(effect.object);
  const tasks = timeline.moments.filter(isTask);
  if (tasks.length === 0) return [];
  const creations = timeline.moments.filter(
    ({ at, effect }) => effect.after && !effect.before && !timeline.lastBefore(refOf(effect.object), at),
  );
  const bindings = groupByEach(
    timeline.moments.filter(({ effect }) => effect.after && isBinding(effect.object)),
    ({ effect }) => accountsOf(effect.object).map(identityOfRef),
  );
  const services = indexBy(
    creations.filter(({ effect }) => groupKind(effect.object) === 'Service'),
    ({ effect: { object } }) => `${object.metadata.namespace}/${object.metadata.name}`,
  );
  const isCreation = new Set(creations);
  const accountAt = ({ effect }: Moment) => identityOfRef(accountOfPods(effect.object));
  const lastUseOf = indexBy(
    timeline.moments.filter(({ effect }) => effect.after && podSpecOf(effect.object)),
    accountAt,
  );

  return tasks.flatMap((task) => {
    const { object } = task.effect;
    const comesLater = (moment: Moment) => moment.at > task.at && isCreation.has(moment);
    const bound = bindings.get(accountAt(task)) ?? [];
    // Where later pods share the account, the permissions may be for those alone.
    const isUnbound = lastUseOf.get(accountAt(task)) === task && bound.every(comesLater);
    const called = unique(servicesNamedBy(object).flatMap((key) => services.get(key) ?? [])).filter(comesLater);
    const early = (moments: Moment[], role: string) =>
      moments.length > 0
        ? riskOf(RUNS_TOO_EARLY, object, { related: moments.map(({ effect }) => effect.object), role })
        : [];
    return [
      early(isUnbound ? bound : [], 'which gives its account its permissions'),
      early(called, 'which it calls'),
    ].flat();
  });
}

/** Only a hook's own variables count. Shared settings name much that it does not use, and arguments a certificate's hosts. */
function servicesNamedBy(hook: KubeObject): string[] {
  const { namespace: home = '' } = hook.metadata;
  return containersOf(hook).flatMap((container) => {
    const settings = settingsOf({ ...objectAt(container), envFrom: [], command: [], args: [] }, () => ({}), home);
    return [...settings.keys()]
      .flatMap((key) => callsInSetting(key, settings))
      .map(({ name, namespace = home }) => `${namespace}/${name}`);
  });
}
