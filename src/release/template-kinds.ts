// The kinds that a chart's templates name, whether or not the values have them rendered.
import { unique } from '../core/collections.ts';
import type { KindRef } from '../manifest/object.ts';

const HEAD_LINE = /^(kind|apiVersion):(.*)/gm;
const API_VERSION = /[a-z][a-z\d.-]*\/v\d\w*|(?<![\w/])v1\b/g;
const KIND = /(?<![\w.$])[A-Z][A-Za-z\d]+/g;

/** Where charts take an `apiVersion` from a helper, it is mostly one of these. */
const USUAL_VERSIONS = [
  'v1 apps/v1 batch/v1 autoscaling/v2 policy/v1 networking.k8s.io/v1 rbac.authorization.k8s.io/v1',
  'admissionregistration.k8s.io/v1 apiregistration.k8s.io/v1 scheduling.k8s.io/v1 storage.k8s.io/v1',
  'autoscaling.k8s.io/v1 gateway.networking.k8s.io/v1 monitoring.coreos.com/v1',
].flatMap((versions) => versions.split(' '));

/** Each kind comes with every version that it may have, so most pairs are not served. */
export function kindsNamedIn(templates: string[]): KindRef[] {
  const pairs = templates.flatMap((text) => {
    const lines = [...text.matchAll(HEAD_LINE)];
    const valuesOf = (field: string) => unique(lines.flatMap(([, key, value = '']) => (key === field ? value : [])));
    const versions = valuesOf('apiVersion').flatMap((value) => value.match(API_VERSION) ?? USUAL_VERSIONS);
    const kinds = valuesOf('kind').flatMap((value) => value.match(KIND) ?? []);
    return unique(versions).flatMap((apiVersion) => kinds.map((kind) => `${apiVersion} ${kind}`));
  });
  return unique(pairs).map((pair) => {
    const [apiVersion = '', kind = ''] = pair.split(' ');
    return { apiVersion, kind };
  });
}
