// Finds a `$(NAME)` that loses its variable. The kubelet then passes it on as it is written.
import { unique } from '../../core/collections.ts';
import { type Json, listAt, stringAt } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { containersOf, hasPods } from '../../manifest/pod-spec.ts';
import { commandLineOf } from '../../manifest/settings.ts';
import { counterpartOf } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { getAfterThePlan } from './graph.ts';
import { keysOf } from './missing.ts';
import { variableSourcesOf } from './variables.ts';

const VARIABLE_LOST: Cause<{ container: string; names: string[] }> = {
  id: 'missing-reference',
  message: ({ container, names }, wording) =>
    `its container ${container} would get ${wording.some(names.map((name) => `$(${name})`))} as plain text, since no such variable is set before it`,
  remedy: () => 'set that variable, or use its new name',
};

/** `$$` is an escaped `$`. */
const namesIn = (text = '') => [...text.matchAll(/\$\$|\$\(([\w.-]+)\)/g)].flatMap(([, name]) => name ?? []);

/** Each `$(NAME)` of a container. A variable's value sees only the entries of `env` that come before it. */
function usesIn(container: Json | undefined): { name: string; isInEnv: boolean }[] {
  const defined = new Set<string | undefined>();
  const usesOf = (text?: string) => namesIn(text).map((name) => ({ name, isInEnv: defined.has(name) }));
  const ofValues = listAt(container, 'env').flatMap((entry) => {
    const uses = usesOf(stringAt(entry, 'value'));
    defined.add(stringAt(entry, 'name'));
    return uses;
  });
  return [...ofValues, ...commandLineOf(container ?? null).flatMap(usesOf)];
}

/** Whether each source of `envFrom` sets the variable. `undefined` where the source is absent or unread. */
function setBySources(
  name: string,
  container: Json,
  namespace: string,
  get: (ref: ObjectRef) => KubeObject | undefined,
) {
  return variableSourcesOf(container, namespace)
    .filter(({ prefix }) => name.startsWith(prefix))
    .map(({ ref, prefix }) => {
      const config = get(ref);
      return config && keysOf(config).includes(name.slice(prefix.length));
    });
}

export function findUnresolvedVariables(context: RuleContext): Risk[] {
  const { effects, timeline, surroundings } = context;
  function today(ref: ObjectRef): KubeObject | undefined {
    const [first] = timeline.effectsOn(ref);
    return first ? first.effect.before : surroundings.get(ref).found;
  }
  const afterwards = (ref: ObjectRef) => getAfterThePlan(ref, context).found;
  return effects.flatMap((effect) => {
    const [before, { after }] = [timeline.formerOf(effect), effect];
    if (!before || !after || !hasPods(after)) return [];
    return containersOf(before).flatMap((old) => {
      const next = counterpartOf(old, before, after);
      if (!next) return [];
      const isUnset = (name: string) =>
        setBySources(name, next, after.metadata.namespace ?? '', afterwards).every((isSet) => isSet === false);
      const used = usesIn(old);
      const wasResolved = (name: string) =>
        used.some((use) => use.name === name) &&
        (used.every((use) => use.name !== name || use.isInEnv) ||
          setBySources(name, old, before.metadata.namespace ?? '', today).includes(true));
      const names = unique(usesIn(next).flatMap(({ name, isInEnv }) => (isInEnv ? [] : name))).filter(
        (name) => wasResolved(name) && isUnset(name),
      );
      const container = stringAt(next, 'name') ?? '';
      return names.length > 0 ? riskOf(VARIABLE_LOST, effect.object, { container, names }) : [];
    });
  });
}
