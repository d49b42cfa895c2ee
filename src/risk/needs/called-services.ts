// Finds Services that go, or lose a port, while a workload still calls them by their DNS name.

import { SECRETS } from '../../cluster/resource.ts';
import { storedDataOf } from '../../compare/server-rewrites.ts';
import { groupBy, indexBy, oncePer, unique } from '../../core/collections.ts';
import { type Json, listAt, objectAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { outcomeOfJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { byName, groupKind, refOf } from '../../manifest/object.ts';
import { containersOf, hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import { type Call, callsInSetting, callsInText } from '../../manifest/service-names.ts';
import {
  type ConfigData,
  commandLineOf,
  mountedConfigOf,
  type Settings,
  settingsOf,
  withVariables,
} from '../../manifest/settings.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import { listAfterThePlan, workloadsIn } from './graph.ts';

const STILL_CALLED_BY_NAME: Cause<{ related: KubeObject[]; ports?: string[] }> = {
  id: 'in-use',
  message: ({ related, ports }, wording) =>
    ports
      ? `it loses the port ${wording.some(ports)}, which the pods of ${wording.names(related)} still call`
      : `it is deleted, and the pods of ${wording.names(related)} still call it by name`,
  remedy: () => 'change those first',
};

/** Without `ports`, the whole Service goes. */
interface Loss {
  service: KubeObject;
  ports?: string[];
}

const portsOf = ({ spec }: KubeObject) => valuesAlong(spec, 'ports.port').map(String);
export const isHeadless = ({ spec }: KubeObject) => stringAt(spec, 'clusterIP') === 'None';
/** Such a Service is only a name in DNS, so its clients reach ports that it does not list. */
const takesAnyPort = (service: KubeObject) => isHeadless(service) || stringAt(service.spec, 'type') === 'ExternalName';

export function findCalledServices(context: RuleContext): Risk[] {
  const losses = indexBy(lossesIn(context), ({ service: { metadata } }) => `${metadata.namespace}/${metadata.name}`);
  if (losses.size === 0) return [];
  const homes = [...losses.values()].map(({ service }) => service.metadata.namespace ?? '');
  const broken = unique([...homes, context.surroundings.release.namespace]).flatMap((home) => {
    const keyOf = ({ name, namespace = home }: Call) => `${namespace}/${name}`;
    const callsOf = callsFrom(home, context, (call) => breaks(call, losses.get(keyOf(call))));
    return clientsIn(home, context).flatMap((client) =>
      callsOf(client).map((call) => ({ client, key: keyOf(call), port: call.port ?? call.impliedPort })),
    );
  });
  const byService = groupBy(broken, ({ key }) => key);
  return [...losses].flatMap(([key, { service, ports }]) => {
    const calls = byService.get(key) ?? [];
    const related = unique(calls.map(({ client }) => client));
    const called = ports?.filter((port) => calls.some((call) => call.port === port));
    return related.length > 0 ? riskOf(STILL_CALLED_BY_NAME, service, { related, ports: called }) : [];
  });
}

function lossesIn({ effects, timeline }: RuleContext): Loss[] {
  return effects.flatMap((effect): Loss[] => {
    const { before: service } = effect;
    if (!service || isPassingHook(effect) || groupKind(service) !== 'Service') return [];
    const after = timeline.atTheEnd(service);
    if (!after) return [{ service }];
    const withProtocol = (port: Json) => `${own(port, 'port')}/${own(port, 'protocol') || 'TCP'}`;
    const kept = new Set(listAt(after.spec, 'ports').map(withProtocol));
    const lost = listAt(service.spec, 'ports').filter((port) => !kept.has(withProtocol(port)));
    const ports = unique(lost.map((port) => String(own(port, 'port'))));
    return ports.length > 0 && !takesAnyPort(after) ? [{ service, ports }] : [];
  });
}

function breaks({ port, impliedPort, isToPod }: Call, loss: Loss | undefined): boolean {
  if (!loss || (isToPod && !isHeadless(loss.service))) return false;
  if (loss.ports) return loss.ports.includes(port ?? impliedPort ?? '');
  // A number that the Service never served is something else, such as the tag in `postgres:16`.
  return port === undefined || takesAnyPort(loss.service) || portsOf(loss.service).includes(port);
}

const effectsByUid = perPlan(({ effects }) => indexBy(effects, ({ before }) => before?.metadata.uid ?? ''));

/** Whether a live object stays as it is. What an owner will write into it after a change cannot be told. */
function staysAsItIs(live: KubeObject, context: RuleContext): boolean {
  const followsItsOwner = live.metadata.ownerReferences?.some(({ uid }) => {
    const effect = uid ? effectsByUid(context).get(uid) : undefined;
    return effect && changesIn(effect).length > 0;
  });
  return !followsItsOwner && !context.cascade.isRemoved(live) && context.timeline.effectsOn(refOf(live)).length === 0;
}

const writtenByNamespace = perPlan(({ timeline }) =>
  groupBy(timeline.written(), ({ metadata }) => metadata.namespace ?? ''),
);

/** The workloads that run in a namespace when the plan ends. A passing hook has finished by then. */
export function clientsIn(namespace: string, context: RuleContext): KubeObject[] {
  const { surroundings, timeline } = context;
  const untouched = workloadsIn(surroundings, namespace).found.filter((live) => staysAsItIs(live, context));
  const written = (writtenByNamespace(context).get(namespace) ?? [])
    .filter((object) => podSpecOf(object) && !outcomeOfJobOrPod(object))
    .filter((workload) => !timeline.effectsOn(refOf(workload)).every(({ effect }) => isPassingHook(effect)));
  return [...written, ...untouched].filter(hasPods);
}

/** Helm's records are large, and no pod reads them. */
const NO_RECORDS = { fieldSelector: 'type!=helm.sh/release.v1' };

/** Gives the decoded data that a Secret has when the plan ends. It is only searched for hosts, and is in no risk's facts. */
function secretsIn(namespace: string, context: RuleContext): ConfigData {
  return oncePer((name: string | undefined) => {
    if (!name) return {};
    const last = context.timeline.effectsOn({ apiVersion: 'v1', kind: SECRETS.kind, name, namespace }).at(-1);
    const live = last ? undefined : byName(context.surroundings.list(SECRETS, namespace, NO_RECORDS).found).get(name);
    const secret = live && staysAsItIs(live, context) ? live : last?.effect.after;
    const entries = Object.entries(storedDataOf(objectAt(secret)));
    return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(String(value), 'base64').toString()]));
  });
}

const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap' };

/** Finds a workload's `isWanted` calls. A ConfigMap or Secret is searched once, however many workloads read it. */
export function callsFrom(namespace: string, context: RuleContext, isWanted: (call: Call) => boolean) {
  const mapOf: ConfigData = (name) =>
    name ? objectAt(byName(listAfterThePlan(CONFIG_MAPS, namespace, context)).get(name), 'data') : {};
  const secretOf = secretsIn(namespace, context);
  const callsIn = (settings: Settings) =>
    [...settings.keys()].flatMap((key) =>
      callsInSetting(key, settings)
        .filter(isWanted)
        .map((call) => ({ ...call, key })),
    );
  const searchOf = (dataOf: ConfigData) =>
    oncePer((name: string | undefined) =>
      callsIn(new Map(Object.entries(objectAt(dataOf(name))).map(([key, value]) => [key, String(value)]))),
    );
  const searches = [
    ['configMap', searchOf(mapOf)],
    ['secret', searchOf(secretOf)],
  ] as const;
  return (workload: KubeObject): Call[] =>
    containersOf(workload).flatMap((container) => {
      const settings = settingsOf({ ...objectAt(container), envFrom: [] }, mapOf, namespace, secretOf);
      return [
        ...callsIn(settings),
        ...commandLineOf(container)
          .flatMap((word) => callsInText(withVariables(word, settings)))
          .filter(isWanted),
        ...searches.flatMap(([field, search]) => [
          // A variable in `env` overrides the same one from `envFrom`.
          ...listAt(container, 'envFrom').flatMap((source) =>
            search(stringAt(source, `${field}Ref`, 'name')).filter(
              ({ key }) => !settings.has(`${stringAt(source, 'prefix') ?? ''}${key}`),
            ),
          ),
          ...mountedConfigOf(workload, container, field).flatMap(({ name, key }) =>
            search(name).filter((call) => !key || call.key === key),
          ),
        ]),
      ];
    });
}
