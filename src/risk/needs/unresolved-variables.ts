// Finds variables that a container does not get, or gets too early. The kubelet passes an unset `$(NAME)` on as it is written.
import { groupBy, unique } from '../../core/collections.ts';
import { type Json, listAt, own, stringAt } from '../../core/json.ts';
import { identityOf, type KubeObject, type ObjectRef, refOf } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import { commandLineOf, variablesUsedIn } from '../../manifest/settings.ts';
import { counterpartOf } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import { perPlan, type RuleContext } from '../rule-context.ts';
import { type ConfigLookup, type PodStart, podStartsIn } from './pod-starts.ts';
import { type Origin, originsOf, variableDataOf, variableSourcesOf } from './variables.ts';

const VARIABLE_LOST: Cause<{ container: string; names: string[] }> = {
  id: 'missing-reference',
  message: ({ container, names }, wording) =>
    `its container ${container} would get ${wording.some(names.map((name) => `$(${name})`))} as plain text, since no such variable is set before it`,
  remedy: () => 'set that variable, or use its new name',
};

type Variables = { names: string[]; sources: ObjectRef[] };

const TAKEN_FROM_NEIGHBOUR: Cause<{ names: string[]; related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ names, related }, wording) =>
    `it loses a key, so the pods of ${wording.names(related)}, outside the release, would next start without ${wording.some(names)}`,
  remedy: () => 'keep the key until they no longer need it',
};

const SET_TOO_LATE: Cause<Variables> = {
  id: 'missing-reference',
  message: ({ names, sources }, wording) =>
    `this hook would get ${wording.some(names.map((name) => `$(${name})`))} as plain text, since ${wording.names(sources)} gets that key only afterwards`,
  remedy: () => 'set that variable in the hook itself',
};

const CHANGED_TOO_LATE: Cause<Variables> = {
  id: 'stale-config',
  message: ({ names, sources }, wording) =>
    `this hook gets the old value of ${wording.some(names)}, since ${wording.names(sources)} changes only afterwards`,
  remedy: () => 'if it needs the new one, set that in the hook itself',
};

const ONLY_BINARY: Cause<Variables> = {
  id: 'missing-reference',
  message: ({ names, sources }, wording) =>
    `its pods cannot get ${wording.some(names)} from the binaryData of ${wording.names(sources)}, which is not read for variables`,
  remedy: () => 'put the key in data',
};

/** A hook uses little of what `envFrom` gives it, so only what says where to connect, or as whom, counts there. */
const FOR_CONNECTING =
  /(^|_)(db|database|dsn|(pg)?(host|user)(name)?|ur[il]|addr(ess)?|endpoint|(pg)?password)$|^(db|database)_(name|port)$/i;

/** Each `$(NAME)` of a container. A variable's value sees only the entries of `env` that come before it. */
function usesIn(container: Json | undefined): { name: string; isInEnv: boolean }[] {
  const defined = new Set<string | undefined>();
  const usesOf = (text?: string) => variablesUsedIn(text).map((name) => ({ name, isInEnv: defined.has(name) }));
  const ofValues = listAt(container, 'env').flatMap((entry) => {
    const uses = usesOf(stringAt(entry, 'value'));
    defined.add(stringAt(entry, 'name'));
    return uses;
  });
  return [...ofValues, ...commandLineOf(container ?? null).flatMap(usesOf)];
}

/** Whether each source of `envFrom` sets the variable. `undefined` where the source is absent or unread. */
function setBySources(name: string, container: Json, namespace: string, get: ConfigLookup) {
  return variableSourcesOf(container, namespace)
    .filter(({ prefix }) => name.startsWith(prefix))
    .map(({ ref, prefix }) => {
      const config = get(ref);
      return config && Object.hasOwn(variableDataOf(config), name.slice(prefix.length));
    });
}

export function findUnresolvedVariables(context: RuleContext): Risk[] {
  const taken = [...groupBy(variablesTaken(context), ({ config }) => identityOf(config)).values()].map((alike) =>
    riskOf(TAKEN_FROM_NEIGHBOUR, alike[0]?.config, {
      names: unique(alike.map(({ name }) => name)),
      related: unique(alike.map(({ workload }) => workload)),
    }),
  );
  return [...podStartsIn(context).flatMap((start) => [...lostVariables(start), ...unreadKeys(start)]), ...taken];
}

/** What workloads outside the release no longer get by `envFrom`. The chart's own are taken to change with their keys. */
export const variablesTaken = perPlan((context) =>
  podStartsIn(context).flatMap(({ after: workload, today, atTheEnd }) => {
    const { timeline, surroundings } = context;
    if (timeline.effectsOn(refOf(workload)).length > 0 || surroundings.listingsOf(workload).length > 0) return [];
    const { namespace = '' } = workload.metadata;
    return containersOf(workload).flatMap((container) => {
      const left = originsOf(container, namespace, atTheEnd);
      return [...originsOf(container, namespace, today)].flatMap(([name, origin]) => {
        const config = origin && !left.has(name) && atTheEnd(origin.ref);
        return config ? { workload, config, name } : [];
      });
    });
  }),
);

const namesFromSources = (container: Json) =>
  unique(usesIn(container).flatMap(({ name, isInEnv }) => (isInEnv ? [] : name)));

function lostVariables({ before, after, today, atStart, atTheEnd }: PodStart): Risk[] {
  if (!before) return [];
  return containersOf(before).flatMap((old) => {
    const next = counterpartOf(old, before, after);
    if (!next) return [];
    const isUnset = (name: string) =>
      [atStart, atTheEnd].every((get) =>
        setBySources(name, next, after.metadata.namespace ?? '', get).every((isSet) => isSet === false),
      );
    const used = usesIn(old);
    const wasResolved = (name: string) =>
      used.some((use) => use.name === name) &&
      (used.every((use) => use.name !== name || use.isInEnv) ||
        setBySources(name, old, before.metadata.namespace ?? '', today).includes(true));
    const names = namesFromSources(next).filter((name) => wasResolved(name) && isUnset(name));
    const container = stringAt(next, 'name') ?? '';
    return names.length > 0 ? riskOf(VARIABLE_LOST, after, { container, names }) : [];
  });
}

/** Keys that are in `binaryData`, or that get their value only after a hook has read them. */
function unreadKeys({ after, event, today, atStart, atTheEnd }: PodStart): Risk[] {
  const { namespace = '' } = after.metadata;
  const valueIn = (get: ConfigLookup, { ref, key }: Origin) => own(variableDataOf(get(ref)), key);
  function report(
    cause: Cause<Variables>,
    get: ConfigLookup,
    applies: (origin: Origin, name: string, container: Json) => unknown,
  ) {
    const found = containersOf(after).flatMap((container) =>
      [...originsOf(container, namespace, get)].flatMap(([name, origin]) =>
        origin && applies(origin, name, container) ? { name, ref: origin.ref } : [],
      ),
    );
    const facts = { names: found.map(({ name }) => name), sources: found.map(({ ref }) => ref) };
    return found.length > 0 ? [riskOf(cause, after, facts)] : [];
  }
  const binary = report(ONLY_BINARY, today, (origin) => {
    if (origin.ref.kind !== 'ConfigMap' || stringAt(atStart(origin.ref), 'binaryData', origin.key) === undefined)
      return false;
    return !own(origin.keyRef, 'optional') || valueIn(today, origin) !== undefined;
  });
  if (!event) return binary;
  return [
    ...binary,
    ...report(
      SET_TOO_LATE,
      atTheEnd,
      ({ keyRef }, name, container) =>
        !keyRef &&
        namesFromSources(container).includes(name) &&
        setBySources(name, container, namespace, atStart).every((isSet) => isSet === false),
    ),
    ...report(CHANGED_TOO_LATE, atStart, (origin, name) => {
      if (!origin.keyRef && !FOR_CONNECTING.test(name)) return false;
      const [old, next] = [valueIn(atStart, origin), valueIn(atTheEnd, origin)];
      return old !== undefined && next !== undefined && old !== next;
    }),
  ];
}
