// The objects that send traffic to a Service.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { CRDS } from '../cluster/resource.ts';
import { indexBy } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { dig, own, stringAt, valuesAlong } from '../core/json.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { KindRef, KubeObject, ObjectRef } from '../manifest/object.ts';
import { groupKind, identityOfRef } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';

export interface ServiceUse {
  user: KubeObject;
  service: ObjectRef;
}

const WEBHOOKS = 'webhooks.clientConfig.service';
const ROUTES = 'spec.rules.backendRefs';

/** Where each kind names a Service, as `{ name, namespace }`. A path goes through every element of a list. */
const USERS: [apiVersion: string, kind: string, ...paths: string[]][] = [
  ['admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', WEBHOOKS],
  ['admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', WEBHOOKS],
  ['apiregistration.k8s.io/v1', 'APIService', 'spec.service'],
  [CRDS.apiVersion, CRDS.kind, 'spec.conversion.webhook.clientConfig.service'],
  ['networking.k8s.io/v1', 'Ingress', 'spec.defaultBackend.service', 'spec.rules.http.paths.backend.service'],
  ...['HTTP', 'GRPC', 'TLS', 'TCP', 'UDP'].map((protocol): [string, string, string] => [
    'gateway.networking.k8s.io/v1',
    `${protocol}Route`,
    ROUTES,
  ]),
  ['route.openshift.io/v1', 'Route', 'spec.to', 'spec.alternateBackends'],
  ['traefik.io/v1alpha1', 'IngressRoute', 'spec.routes.services'],
];

export function servicesUsedBy(user: KubeObject): ObjectRef[] {
  const [, , ...paths] = USERS.find(([apiVersion, kind]) => groupKind({ apiVersion, kind }) === groupKind(user)) ?? [];
  const references = paths
    .flatMap((path) => valuesAlong(user, path))
    .filter((reference) => (own(reference, 'kind') ?? 'Service') === 'Service');
  const services = references.map((reference) => ({
    apiVersion: 'v1',
    kind: 'Service',
    namespace: stringAt(reference, 'namespace') ?? user.metadata.namespace ?? '',
    name: stringAt(reference, 'name') ?? '',
  }));
  return [...indexBy(services, identityOfRef).values()];
}

/** As far as this user may look. Where a kind may not be listed everywhere, `namespaces` are searched. */
export async function findServiceUses(snapshot: Snapshot, namespaces: string[]): Promise<ServiceUse[]> {
  const listAll = async (ref: KindRef): Promise<KubeObject[]> => {
    if (isCrd(ref)) return crdsWithWebhooks(snapshot);
    const resource = await snapshot.cluster.discovery.find(ref);
    if (!resource) return [];
    const everywhere = await unless(isForbidden, snapshot.list(resource, ''));
    return (
      everywhere ??
      (resource.namespaced ? (await Promise.all(namespaces.map((name) => snapshot.list(resource, name)))).flat() : [])
    );
  };
  const lists = await Promise.all(
    USERS.map(([apiVersion, kind]) => unless(isUserError, listAll({ apiVersion, kind }))),
  );
  return lists.flatMap((users = []) =>
    users.flatMap((user) => servicesUsedBy(user).map((service) => ({ user, service }))),
  );
}

/** CRDs are large. Their field managers show which of them have a conversion webhook. */
async function crdsWithWebhooks(snapshot: Snapshot): Promise<KubeObject[]> {
  const mayConvert = ({ metadata: { managedFields } }: KubeObject) =>
    managedFields?.some(({ fieldsV1 }) => dig(fieldsV1, 'f:spec', 'f:conversion', 'f:webhook')) ?? true;
  const all = await snapshot.list(CRDS, '', { metadataOnly: true });
  const crds = await Promise.all(all.filter(mayConvert).map(({ metadata }) => snapshot.get(CRDS, '', metadata.name)));
  return crds.flatMap((crd) => crd ?? []);
}
