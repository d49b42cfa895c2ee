// What a Rollout asks of the Services and routers that carry its traffic.
import type { Json, JsonObject } from '../../core/json.ts';
import { dig, jsonEqual, listAt, objectAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import type { FieldPath, ListElement } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Witness } from './controller-write.ts';
import { newElementOf } from './controller-write.ts';
import { refersTo } from './shorthands.ts';

const ROUTING = 'spec.strategy.canary.trafficRouting';
const itemAt = (path: FieldPath, index: number) => (path[index] as ListElement | undefined)?.item;
const canaryOf = (rollout: KubeObject) => objectAt(rollout, 'spec', 'strategy', 'canary');
const destinationRuleOf = (rollout: KubeObject) =>
  objectAt(canaryOf(rollout), 'trafficRouting', 'istio', 'destinationRule');

/** A Rollout names a VirtualService as `NAME` or `NAME.NAMESPACE`. */
function referenceTo(rollout: KubeObject, { kind, metadata }: KubeObject): Json | undefined {
  if (kind !== 'VirtualService') return undefined;
  return ['virtualService', 'virtualServices']
    .flatMap((field) => valuesAlong(rollout, `${ROUTING}.istio.${field}`))
    .find((reference) => {
      const [name, namespace = rollout.metadata.namespace] = stringAt(reference, 'name')?.split('.') ?? [];
      return name === metadata.name && namespace === metadata.namespace;
    });
}

const aRollout = (asksFor: Witness['asksFor']): Witness => ({
  apiVersion: 'argoproj.io/v1alpha1',
  kind: 'Rollout',
  asksFor,
});
const aRolloutRouting = (asksFor: Witness['asksFor']): Witness => ({
  ...aRollout(asksFor),
  namesFromAfar: (rollout, live) => referenceTo(rollout, live) !== undefined,
});

export const rolloutOfWorkload = aRollout(({ spec }, live) => refersTo(objectAt(spec, 'workloadRef'), live));

export const rolloutInExperiment = aRolloutRouting(
  ({ status }) => dig(status, 'canary', 'currentExperiment') !== undefined,
);

/** `nameOf` reads the name of a header or mirror route from the element that was added. */
export const rolloutManagingRoute = (nameOf: (element: Json | undefined) => Json | undefined) =>
  aRolloutRouting((rollout, _, change) =>
    valuesAlong(rollout, `${ROUTING}.managedRoutes.name`).some((name) => name === nameOf(newElementOf(change))),
  );

export const rolloutSelectingPods = aRollout((rollout, live, { to: hash }) => {
  const { spec, status } = rollout;
  const canary = canaryOf(rollout);
  const blueGreen = objectAt(spec, 'strategy', 'blueGreen');
  const stable = own(status, 'stableRS');
  // A canary's Service selects the stable pods until its own are ready, and after an abort.
  const either = [stable, own(status, 'currentPodHash')];
  const selected: [Json | undefined, (Json | undefined)[]][] = [
    [blueGreen.activeService, [dig(status, 'blueGreen', 'activeSelector')]],
    [blueGreen.previewService, [dig(status, 'blueGreen', 'previewSelector')]],
    [canary.stableService, [stable]],
    [canary.canaryService, either],
    [dig(canary, 'pingPong', 'pingService'), either],
    [dig(canary, 'pingPong', 'pongService'), either],
  ];
  return selected.some(([service, hashes]) => service === live.metadata.name && hashes.includes(hash));
});

/** The entry of `status.canary.weights` for one of Istio's destinations. */
function shareOf(rollout: KubeObject, destination: Json | undefined): JsonObject {
  const { stable, canary, additional } = objectAt(rollout, 'status', 'canary', 'weights');
  const { stableSubsetName, canarySubsetName } = destinationRuleOf(rollout);
  const subset = stringAt(destination, 'subset');
  if (subset && subset === stableSubsetName) return objectAt(stable);
  if (subset && subset === canarySubsetName) return objectAt(canary);
  const service = stringAt(destination, 'host')?.split('.')[0];
  return objectAt(
    [stable, canary, ...listAt(additional)].find((share) => service && own(share, 'serviceName') === service),
  );
}

const hasItsWeight = (rollout: KubeObject, backend: Json | undefined) =>
  shareOf(rollout, own(backend, 'destination')).weight === (own(backend, 'weight') ?? 0);

export const rolloutLabellingSubset = aRollout(
  (rollout, live, { path, to: hash }) =>
    destinationRuleOf(rollout).name === live.metadata.name &&
    shareOf(rollout, { subset: own(itemAt(path, 2), 'name') ?? '' }).podTemplateHash === hash,
);

/** For a change at or below `spec.http[].route[]`. */
export const rolloutWeightingRoute = aRolloutRouting((rollout, live, { path }) => {
  const reference = referenceTo(rollout, live);
  const names = listAt(reference, 'routes');
  const isItsRoute = names.length === 0 || names.includes(own(itemAt(path, 2), 'name') ?? null);
  return reference !== undefined && isItsRoute && hasItsWeight(rollout, itemAt(path, 4));
});

export const rolloutWithRouteStep = aRolloutRouting((rollout, live, change) => {
  const route = objectAt(newElementOf(change));
  const steps = (type: string) =>
    valuesAlong(canaryOf(rollout), `steps.${type}`).filter((step) => own(step, 'name') === route.name);
  return (
    referenceTo(rollout, live) !== undefined &&
    (steps('setHeaderRoute').some((step) => isHeaderRoute(rollout, step, route)) ||
      steps('setMirrorRoute').some((step) => isMirrorRoute(rollout, step, route)))
  );
});

const isCanary = (rollout: KubeObject, destination: Json | undefined) =>
  shareOf(rollout, destination) === dig(rollout, 'status', 'canary', 'weights', 'canary');

function isHeaderRoute(rollout: KubeObject, step: Json, route: JsonObject): boolean {
  const match = listAt(step, 'match').map((rule) => ({
    headers: { [String(own(rule, 'headerName'))]: objectAt(rule, 'headerValue') },
  }));
  const destination = objectAt(listAt(route, 'route')[0], 'destination');
  return (
    isCanary(rollout, destination) &&
    jsonEqual(route, { name: route.name ?? null, match, route: [{ destination, weight: 100 }] })
  );
}

function isMirrorRoute(rollout: KubeObject, step: Json, { name, mirror, route, ...rest }: JsonObject): boolean {
  const match = listAt(step, 'match').map((rule) => {
    const { path, ...others } = objectAt(rule);
    return path ? { ...others, uri: path } : others;
  });
  return (
    isCanary(rollout, mirror) &&
    listAt(route).every((backend) => hasItsWeight(rollout, backend)) &&
    jsonEqual(rest, { match, mirrorPercentage: { value: own(step, 'percentage') ?? 100 } })
  );
}
