// Rewrites that the API server makes when it stores a struct, by Go type. Each is applied to both sides.
import { canonicalJson, isObject, type Json, type JsonObject, jsonEqual, listAt, objectAt } from '../core/json.ts';
import { SCALING_DEFAULTS } from './defaults.ts';

const withoutNulls = (value: JsonObject) =>
  Object.fromEntries(Object.entries(value).filter(([, item]) => item !== null));

export function foldStringData({ stringData, ...secret }: JsonObject): JsonObject {
  if (!isObject(stringData)) return secret;
  const encoded = Object.entries(stringData).map(([key, value]) => [
    key,
    value === null
      ? null
      : Buffer.from(typeof value === 'object' ? canonicalJson(value) : String(value)).toString('base64'),
  ]);
  return { ...secret, data: { ...objectAt(secret, 'data'), ...Object.fromEntries(encoded) } };
}

function requestLimits(container: Json): Json {
  const resources = objectAt(container, 'resources');
  const requests = { ...objectAt(resources, 'limits'), ...objectAt(resources, 'requests') };
  return { ...objectAt(container), resources: { ...resources, requests } };
}

export const SERVER_REWRITES: Record<string, (value: JsonObject) => JsonObject> = {
  Secret: foldStringData,

  // `serviceAccount` is a deprecated mirror of `serviceAccountName`.
  PodSpec: ({ serviceAccount, ...spec }) => ({
    ...spec,
    serviceAccountName: spec.serviceAccountName || serviceAccount,
  }),

  Pod(pod) {
    const spec = objectAt(pod, 'spec');
    const containers = listAt(spec, 'containers').map(requestLimits);
    return { ...pod, spec: { ...spec, containers, initContainers: listAt(spec, 'initContainers').map(requestLimits) } };
  },

  // As a StatefulSet's claim template, a claim gains these.
  PersistentVolumeClaim: ({ apiVersion: _apiVersion, kind: _kind, status: _status, ...claim }) => claim,

  PersistentVolumeClaimSpec(spec) {
    const mirrored = spec.dataSource ?? spec.dataSourceRef;
    return mirrored ? { ...spec, dataSource: mirrored, dataSourceRef: spec.dataSourceRef ?? mirrored } : spec;
  },

  ServiceSpec: (spec) => ({
    ...spec,
    // With one address, `clusterIPs` only mirrors `clusterIP`.
    clusterIPs: jsonEqual(spec.clusterIPs, [spec.clusterIP ?? null]) ? undefined : spec.clusterIPs,
    sessionAffinityConfig: spec.sessionAffinity === 'ClientIP' ? spec.sessionAffinityConfig : undefined,
  }),

  ResourceFieldSelector: (selector) => ({ ...selector, divisor: selector.divisor ?? '0' }),

  HorizontalPodAutoscalerBehavior: (behavior) => ({
    scaleUp: { ...SCALING_DEFAULTS.scaleUp, ...withoutNulls(objectAt(behavior, 'scaleUp')) },
    scaleDown: { ...SCALING_DEFAULTS.scaleDown, ...withoutNulls(objectAt(behavior, 'scaleDown')) },
  }),

  LimitRangeItem(item) {
    if (item.type !== 'Container') return item;
    const limits = { ...objectAt(item, 'max'), ...objectAt(item, 'default') };
    const defaultRequest = { ...objectAt(item, 'min'), ...limits, ...objectAt(item, 'defaultRequest') };
    return { ...item, default: limits, defaultRequest };
  },
};

/** A Secret's values in base64, those of `stringData` included. */
export const storedDataOf = (secret: JsonObject) => objectAt(foldStringData(secret), 'data');
