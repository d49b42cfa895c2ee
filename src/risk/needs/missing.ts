// Finds pods that start before a Secret, ConfigMap, account or claim that they need exists.

import { foldStringData } from '../../compare/server-rewrites.ts';
import { groupBy, once, unique } from '../../core/collections.ts';
import { objectAt, stringAt, valuesAlong } from '../../core/json.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { identityOfRef } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { isInEveryNamespace } from '../cascade.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Need } from './graph.ts';
import { getAfterThePlan, namedBy, needsOfPods, servicePortsUsedBy, servicesUsedBy } from './graph.ts';
import { madeByPods } from './made-by-pods.ts';
import type { Moment } from './timeline.ts';

interface UnmetNeed {
  needed: ObjectRef;
  /** `late`: a later write creates the object. `keys`: the object exists, but lacks some keys. */
  why: 'deleted' | 'late' | 'absent' | 'keys';
  keys?: string[];
  event?: string;
  /** A hook's Job or Pod runs earlier, and may create the object. */
  followsHookJob: boolean;
  /** As the cluster stands, a hook's pod cannot start. */
  stopsHook: boolean;
}

const BY_WEIGHT = ' (the same event, a lower helm.sh/hook-weight)';

const UNMET_NEED_WORDING: Omit<Cause<UnmetNeed & { related: KubeObject[] }>, 'id'> = {
  message({ needed, why, keys = [], event, followsHookJob, related }, wording) {
    const fate = {
      deleted: `which is deleted ${event ? 'before it runs' : 'by this run'}`,
      late: `which ${wording.writer} ${keys.length > 0 ? `gives ${wording.some(keys)}` : 'creates'} only afterwards`,
      absent: `which does not exist and is not in the ${wording.command === 'plan' && wording.deployer !== 'helmfile' ? 'merge' : 'chart'}`,
      keys: `which lacks ${wording.some(keys)}`,
    }[why];
    const doubt = followsHookJob && why !== 'late' && why !== 'deleted' ? ' (unless a hook makes it)' : '';
    return `the pods of ${event ? `the ${event} hook ` : ''}${wording.names(related)} need ${needed.kind}/${needed.name}, ${fate}${doubt}`;
  },
  remedy({ needed, why, event, keys }, wording) {
    // Helm deletes a hook before each run, and with a claim its data. It prunes an object that becomes a hook.
    const sooner =
      needed.kind === 'PersistentVolumeClaim' || keys
        ? `add ${keys ? 'that to ' : ''}${needed.kind}/${needed.name} in one upgrade, and what needs it in the next`
        : `make ${needed.kind}/${needed.name} a hook that runs earlier${event ? BY_WEIGHT : ''}`;
    // A delete runs the hooks as they are recorded, whatever the chart says now.
    return wording.command === 'delete'
      ? `to go on without the hook, ${wording.pass('--no-hooks')}`
      : eitherOf((why === 'late' || (event && why === 'deleted')) && sooner);
  },
};
const NEED_UNMET = { ...UNMET_NEED_WORDING, id: 'missing-reference' } as const;
const HOOK_CANNOT_START = { ...UNMET_NEED_WORDING, id: 'rejected' } as const;

const NAMESPACE_LATE: Cause<{ related: KubeObject[] }> = {
  id: 'rejected',
  message: ({ related }, wording) =>
    `it lies in ${wording.names(related)}, which ${wording.writer} creates only afterwards`,
  remedy: () => `create the namespace first, or make it a hook that runs earlier${BY_WEIGHT}`,
};

export const stopsHook = ({ facts }: Risk) => 'stopsHook' in facts && facts.stopsHook === true;

/** A later hook's pod lacks what it needs, unless an earlier hook makes that. */
export function mayStopHook({ cause, facts }: Risk): boolean {
  if (cause.message !== UNMET_NEED_WORDING.message) return false;
  const { stopsHook, event, needed, related } = facts as UnmetNeed & { related: KubeObject[] };
  const isVital = (need: Need) => !need.isForPulling && identityOfRef(need.needed) === identityOfRef(needed);
  return (
    !stopsHook && event !== undefined && related.some((user) => isJobOrPod(user) && needsOfPods(user).some(isVital))
  );
}

const POINTED_AT_NOTHING: Cause<{ absent: ObjectRef[] }> = {
  id: 'missing-reference',
  message: ({ absent }, wording) => `it would refer to ${wording.names(absent)}, which does not exist`,
};

const PORT_ABSENT: Cause<{ service: ObjectRef; ports: string[] }> = {
  id: 'missing-reference',
  message: ({ service, ports }, wording) =>
    `it would refer to port ${wording.some(ports)}, which ${wording.name(service)} lacks`,
  remedy: () => "name one of the Service's own ports, and not its targetPort",
};

export function findMissingNeeds(context: RuleContext): Risk[] {
  return [
    ...lateNamespaces(context),
    ...unmetNeedsOfPods(context),
    ...danglingReferences(context),
    ...absentPorts(context),
  ];
}

/** Ports that a route or a webhook in service starts to use. `interfaces.ts` reports those that a Service loses. */
function absentPorts(context: RuleContext): Risk[] {
  return context.effects.flatMap((effect) => {
    const { before, after } = effect;
    if (!after || isPassingHook(effect) || (!before && !after.metadata.namespace)) return [];
    return servicesUsedBy(after).flatMap((service) => {
      const known = ['use-annotation', ...(before ? servicePortsUsedBy(before, service) : [])];
      const added = servicePortsUsedBy(after, service).filter((port) => !known.includes(port));
      const spec = added.length > 0 ? getAfterThePlan(service, context).found?.spec : undefined;
      // An ExternalName passes on any port.
      if (!spec || stringAt(spec, 'type') === 'ExternalName') return [];
      const offered = ['ports.port', 'ports.name'].flatMap((path) => valuesAlong(spec, path)).map(String);
      const ports = added.filter((port) => !offered.includes(port));
      return ports.length > 0 ? riskOf(PORT_ABSENT, after, { service, ports }) : [];
    });
  });
}

const MUST_EXIST = ['Service', 'Secret', 'IngressClass', 'Deployment', 'StatefulSet'];

/** An Ingress, route, webhook or autoscaler that is in service, and is pointed at an object that does not exist. */
function danglingReferences(context: RuleContext): Risk[] {
  const requested = once(() => new Set(context.timeline.written().flatMap(secretsRequestedBy)));
  return context.effects.flatMap((effect) => {
    const { before, after } = effect;
    if (!before || !after || isPassingHook(effect)) return [];
    const known = new Set(namedBy(before).map(identityOfRef));
    const isIssued = Object.keys(after.metadata.annotations ?? {}).some((key) => /cert-manager|tls-acme/.test(key));
    const absent = namedBy(after).filter((ref) => {
      if (known.has(identityOfRef(ref)) || !MUST_EXIST.includes(ref.kind)) return false;
      // Some controllers go by a class's name alone, so its absence tells only where the old class exists.
      const isOldClass = (old: ObjectRef) => old.kind === ref.kind && context.surroundings.get(old).found;
      if (ref.kind === 'IngressClass' && !namedBy(before).some(isOldClass)) return false;
      if (ref.kind === 'Secret' && (isIssued || requested().has(identityOfRef(ref)))) return false;
      // The AWS load balancer controller takes a backend with this port for an action, and not for a Service.
      if (servicePortsUsedBy(after, ref).includes('use-annotation')) return false;
      const { found, unread } = getAfterThePlan(ref, context);
      // `still-in-use.ts` reports what the plan deletes.
      return !found && !unread && context.timeline.effectsOn(ref).length === 0;
    });
    return absent.length > 0 ? riskOf(POINTED_AT_NOTHING, before, { absent }) : [];
  });
}

function lateNamespaces({ timeline, surroundings }: RuleContext): Risk[] {
  return timeline.moments.flatMap(({ at, effect: { object, after, hook } }) => {
    const { namespace: name } = object.metadata;
    // The release's own namespace is made ahead of Helm.
    if (!hook || !after || !name || name === surroundings.release.namespace) return [];
    const [first] = timeline.effectsOn({ apiVersion: 'v1', kind: 'Namespace', name, namespace: '' });
    const isLate = first && first.at > at && first.effect.action === 'create';
    return isLate ? riskOf(NAMESPACE_LATE, object, { related: [first.effect.object] }) : [];
  });
}

function unmetNeedsOfPods(context: RuleContext): Risk[] {
  const { timeline } = context;
  const users = timeline.moments.filter(({ effect: { after } }) => after && podSpecOf(after));
  const tasks = users.filter(({ effect }) => effect.hook && isJobOrPod(effect.object));
  const [firstTask] = tasks;
  const tasksByEvent = groupBy(tasks, ({ effect }) => `${effect.event}`);
  const requested = new Map(
    timeline.moments.flatMap((moment) => secretsRequestedBy(moment.effect.after).map((key) => [key, moment])),
  );
  const isMadeByPods = madeByPods(users, context);
  const lacks = users.flatMap((moment) =>
    needsOfPods(moment.effect.after as KubeObject).flatMap((need) => {
      const lack = whyUnmet(need, moment, context, requested.get(identityOfRef(need.needed)));
      if (!lack || (lack.why === 'absent' && isMadeByPods(need.needed, timeline.startOfPods(moment)))) return [];
      const { object } = moment.effect;
      const event = lack.why === 'deleted' && !isPassingHook(moment.effect) ? undefined : moment.effect.event;
      const followsHookJob = firstTask !== undefined && firstTask !== moment;
      // A pod may pull its image without the Secret that it names for that.
      const runsFirst = moment === (lack.why === 'deleted' ? tasksByEvent.get(`${event}`)?.[0] : firstTask);
      const stopsHook = runsFirst && !need.isForPulling;
      const isCertain = stopsHook && (lack.why === 'late' || lack.why === 'deleted');
      return { ...lack, needed: need.needed, event, followsHookJob, stopsHook, isCertain, user: object };
    }),
  );
  return [...groupBy(lacks, ({ needed, event, why }) => `${identityOfRef(needed)} ${event} ${why}`).values()].flatMap(
    ([first, ...rest]) => {
      if (!first) return [];
      const { user, isCertain, ...lack } = first;
      const related = [user, ...rest.map((other) => other.user)];
      return riskOf<UnmetNeed & { related: KubeObject[] }, Risk['id']>(
        isCertain ? HOOK_CANNOT_START : NEED_UNMET,
        undefined,
        { ...lack, related },
      );
    },
  );
}

function whyUnmet(
  { needed, optional, keys, subPaths }: Need,
  user: Moment,
  { timeline, surroundings }: RuleContext,
  request?: Moment,
): Pick<UnmetNeed, 'why' | 'keys'> | undefined {
  if (optional || isInEveryNamespace(needed.kind, needed.name)) return undefined;
  const moment = timeline.startOfPods(user);
  // An operator makes the Secret for its resource, but gives it other keys only if that changes.
  const isRequested = request !== undefined && request.at < moment;
  if (isRequested && (!request.effect.before || changesIn(request.effect).length > 0)) return undefined;
  const last = timeline.lastBefore(needed, moment);
  const effects = timeline.effectsOn(needed).map(({ effect }) => effect);
  // The pods of a hook that stays go on needing it after their start.
  const goesLater = user.effect.hook && !isPassingHook(user.effect) && effects.at(-1)?.action === 'delete';
  if ((last && !last.after) || goesLater) return isRequested ? undefined : { why: 'deleted' };
  const known = last?.after ?? effects[0]?.before;
  const { found, unread } = known ? { found: known, unread: undefined } : surroundings.get(needed);
  if (unread || (isRequested && !found)) return undefined;
  if (!found) return { why: effects.some(({ after }) => after) || request ? 'late' : 'absent' };
  const [first] = effects;
  // Kubernetes fills a token Secret again.
  const mayLose = first && !isPassingHook(first) && found.type !== 'kubernetes.io/service-account-token';
  const lost = mayLose && first.before ? keysLost(first.before, found, [...keys, ...subPaths]) : [];
  const absent = unique([...keysLacking(found, keys), ...lost]);
  if (absent.length === 0) return undefined;
  const final = effects.at(-1)?.after;
  return { why: final && lost.length === 0 && keysLacking(final, keys).length === 0 ? 'late' : 'keys', keys: absent };
}

/** An empty Secret or ConfigMap lacks nothing: charts ship those for a program to fill. */
function keysLacking(config: KubeObject, keys: string[]): string[] {
  const held = keys.length > 0 ? keysOf(config) : [];
  return held.length > 0 ? keys.filter((key) => !held.includes(key)) : [];
}

/** Charts mount keys that were never there, to no harm, so a `subPath` counts only where its key goes. */
function keysLost(before: KubeObject, after: KubeObject, keys: string[]): string[] {
  if (keys.length === 0) return [];
  const [held, left] = [new Set(keysOf(before)), new Set(keysOf(after))];
  return keys.filter((key) => held.has(key) && !left.has(key));
}

export function keysOf(config: KubeObject): string[] {
  return Object.keys({ ...objectAt(foldStringData(config), 'data'), ...objectAt(config, 'binaryData') });
}

/** The Secret that an operator will create for a custom resource, such as a Certificate or an ExternalSecret. */
export function secretsRequestedBy(object: KubeObject | undefined): string[] {
  if (!object) return [];
  const { kind, metadata, spec } = object;
  const name =
    stringAt(spec, 'secretName') ?? stringAt(spec, 'target', 'name') ?? (/.Secret$/.test(kind) && metadata.name);
  return name ? [identityOfRef({ apiVersion: 'v1', kind: 'Secret', name, namespace: metadata.namespace ?? '' })] : [];
}
