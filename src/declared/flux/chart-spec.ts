// Which chart a HelmRelease asks for, in one shape for `chart` and for `chartRef`.
import { unless } from '../../cluster/api-error.ts';
import { isUserError, UserError } from '../../core/errors.ts';
import { dig, type JsonObject, objectAt, stringAt } from '../../core/json.ts';
import type { Repository } from '../../helm/repositories.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { entriesOf } from '../../release/flux.ts';
import {
  type FluxReference,
  fluxName,
  isSameSpec,
  keyOfObject,
  type ObjectLookup,
  referenceIn,
  specOf,
} from './objects.ts';
import { UndeployableError } from './undeployable.ts';

export interface ChartSpec {
  reference: FluxReference;
  /** Absent for an ExternalArtifact. */
  source?: KubeObject;
  /** The HelmChart that builds it, and the spec that this will have. An OCIRepository needs none. */
  helmChart?: FluxReference;
  spec: JsonObject;
}

export async function chartSpecOf(helmRelease: KubeObject, lookup: ObjectLookup): Promise<ChartSpec> {
  const required = async (reference: FluxReference) => {
    const found = await lookup(reference);
    if (found || reference.kind === 'ExternalArtifact') return found;
    throw new UserError(`the chart's source ${fluxName(reference)} does not exist`);
  };
  const { chart, chartRef, interval } = specOf(helmRelease);
  if (Boolean(chart) === Boolean(chartRef)) throw new UserError('it must have either spec.chart or spec.chartRef');
  if (chart) {
    const spec = { interval, ...objectAt(chart, 'spec') };
    const reference = referenceIn(helmRelease, dig(spec, 'sourceRef'));
    const name = `${helmRelease.metadata.namespace}-${helmRelease.metadata.name}`;
    const helmChart = { kind: 'HelmChart', namespace: reference.namespace, name };
    return { reference, source: await required(reference), helmChart, spec };
  }
  const named = referenceIn(helmRelease, chartRef);
  const object = await required(named);
  if (!object || named.kind !== 'HelmChart') return { reference: named, source: object, spec: {} };
  const reference = referenceIn(object, specOf(object).sourceRef);
  return { reference, source: await required(reference), helmChart: named, spec: specOf(object) };
}

/** Whether two ask the same place for the same chart. */
export function isSameChartSpec(one: ChartSpec, other: ChartSpec): boolean {
  const essence = ({ reference, source, spec }: ChartSpec) => {
    const { url, ref, type, layerSelector } = specOf(source);
    return { ...spec, interval: undefined, sourceRef: fluxName(reference), url, ref, type, layerSelector };
  };
  return isSameSpec(essence(one), essence(other));
}

/** With the login that Flux uses, where this user may read it. */
export async function repositoryOf(source: KubeObject, lookup: ObjectLookup): Promise<Repository> {
  const spec = specOf(source);
  if (source.kind === 'HelmRepository' && (spec.type === 'oci') !== String(spec.url).startsWith('oci://'))
    throw new UndeployableError(`${keyOfObject(source)} must have both "type: oci" and a URL with oci://, or neither`);
  const entriesIn = async (field: string) => {
    const secret = spec[field] && (await unless(isUserError, lookup(referenceIn(source, spec[field], 'Secret'))));
    return secret ? entriesOf(secret) : new Map<string, string>();
  };
  const [login, tls] = await Promise.all([entriesIn('secretRef'), entriesIn('certSecretRef')]);
  return {
    url: (stringAt(spec, 'url') ?? '').replace(/\/$/, ''),
    username: login.get('username'),
    password: login.get('password'),
    dockerConfig: login.get('.dockerconfigjson'),
    passCredentials: spec.passCredentials === true,
    plainHttp: spec.insecure === true,
    ca: tls.get('ca.crt') ?? login.get('caFile'),
    certificate: tls.get('tls.crt') ?? login.get('certFile'),
    key: tls.get('tls.key') ?? login.get('keyFile'),
  };
}
