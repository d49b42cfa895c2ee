// Finds objects that lose a port or an API version that another object still uses.

import { ENDPOINT_SLICES, ENDPOINTS, SERVICES } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { listAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { isCrd } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, refOf } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import { storedKindOf } from '../cascade.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import { afterThePlan, servicePortsUsedBy, usersOf } from './graph.ts';
import { indexBySelectors } from './label-index.ts';
import { isBehind, possiblePodLabelsOf, selectorOf } from './selected-pods.ts';

const PART_STILL_NAMED: Cause<{ what: string; parts: string[]; related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ what, parts, related }, wording) =>
    `it loses the ${what} ${wording.some(parts)}, still used by ${wording.names(related)}`,
  remedy: () => 'change those too',
};

interface Interface {
  what: string;
  offeredBy(object: KubeObject): string[];
  /** The live objects that may use a port or version of the object. */
  candidates(before: KubeObject, after: KubeObject, context: RuleContext): KubeObject[];
  usedBy(user: KubeObject, object: KubeObject, context: RuleContext): string[];
}

const texts = (values: Json[]) => values.map(String);

const portNamesIn = (holder: unknown, path: string) =>
  valuesAlong(holder, path).map((port) => stringAt(port, 'name') || 'without a name');

/** The live Services, by the selector that they have when the plan ends. */
const servicesBySelector = perPlan(({ surroundings, timeline }, namespace) =>
  indexBySelectors(surroundings.list(SERVICES, namespace).found, (live) =>
    [selectorOf(timeline.atTheEnd(live) ?? live)].filter((selector) => Object.keys(selector).length > 0),
  ),
);

const INTERFACES: Interface[] = [
  {
    what: 'port',
    offeredBy: (workload) => texts(containersOf(workload).flatMap((container) => valuesAlong(container, 'ports.name'))),
    candidates: (_, after, context) =>
      unique(possiblePodLabelsOf(after).flatMap(servicesBySelector(context, after.metadata.namespace))),
    usedBy: (service, workload) =>
      isBehind(service, workload) ? texts(valuesAlong(service.spec, 'ports.targetPort')) : [],
  },
  {
    what: 'port',
    offeredBy: (service) =>
      groupKind(service) === 'Service'
        ? texts(['ports.port', 'ports.name'].flatMap((path) => valuesAlong(service.spec, path)))
        : [],
    candidates: (service, _, context) => usersOf(service, context),
    usedBy: (caller, service) => servicePortsUsedBy(caller, refOf(service)),
  },
  {
    // Kubernetes pairs a Service's ports with those of its endpoints by name, and renames only endpoints that it made.
    what: 'port',
    offeredBy: (service) =>
      groupKind(service) === 'Service' && Object.keys(selectorOf(service)).length === 0
        ? portNamesIn(service.spec, 'ports')
        : [],
    candidates: (service, _, { surroundings }) => {
      const { name, namespace = '' } = service.metadata;
      const labelSelector = `kubernetes.io/service-name=${name}`;
      const endpoints = surroundings.get({ ...refOf(service), kind: ENDPOINTS.kind }).found;
      return endpoints ? [endpoints] : surroundings.list(ENDPOINT_SLICES, namespace, { labelSelector }).found;
    },
    usedBy: (endpoints) => ['ports', 'subsets.ports'].flatMap((path) => portNamesIn(endpoints, path)),
  },
  {
    what: 'version',
    offeredBy: (crd) =>
      (isCrd(crd) ? listAt(crd, 'spec', 'versions') : [])
        .filter((version) => own(version, 'served') === true)
        .map((version) => `${stringAt(crd, 'spec', 'group')}/${stringAt(version, 'name')}`),
    candidates: (crd, _, { surroundings }) =>
      storedKindOf(crd).found.flatMap((kind) => surroundings.list(kind, '', { metadataOnly: true }).found),
    // What the plan writes is checked against the server itself.
    usedBy: (resource, _, { timeline }) =>
      timeline.effectsOn(refOf(resource)).length > 0
        ? []
        : (resource.metadata.managedFields ?? []).flatMap(({ apiVersion, subresource }) =>
            apiVersion && !subresource ? String(apiVersion) : [],
          ),
  },
];

export function findLostInterfaces(context: RuleContext): Risk[] {
  return context.effects.flatMap((effect) =>
    INTERFACES.flatMap(({ what, offeredBy, candidates, usedBy }) => {
      const { after } = effect;
      const before = context.timeline.formerOf(effect);
      if (!before || !after || before === after || isPassingHook(effect)) return [];
      const kept = offeredBy(after);
      const lost = offeredBy(before).filter((part) => !kept.includes(part));
      const users = (lost.length > 0 ? candidates(before, after, context) : []).flatMap((live) => {
        const user = afterThePlan(live, context);
        const parts = user ? usedBy(user, after, context).filter((part) => lost.includes(part)) : [];
        return parts.length > 0 ? { live, parts } : [];
      });
      const facts = {
        what,
        parts: unique(users.flatMap(({ parts }) => parts)),
        related: users.map(({ live }) => live),
      };
      return users.length > 0 ? riskOf(PART_STILL_NAMED, effect.before ?? after, facts) : [];
    }),
  );
}
