// A stand-in for an API server and its garbage collector, in memory. It fills in no defaults and validates nothing.
import { randomUUID } from 'node:crypto';
import { ApiError } from '../../src/cluster/api-error.ts';
import { Cluster } from '../../src/cluster/cluster.ts';
import { groupPath } from '../../src/cluster/resource.ts';
import { foldStringData } from '../../src/compare/server-rewrites.ts';
import { isCrd } from '../../src/manifest/kinds.ts';
import { applyMergePatch } from '../../src/manifest/merge-patch.ts';
import { groupKind, identityOf, placeObject } from '../../src/manifest/object.ts';
import { parseLabelSelector } from '../../src/release/label-selector.ts';
import { holds } from '../../src/risk/cascade.ts';

export const HOME = 'shop';
export const SERVER = 'https://127.0.0.1:6443/';

const KINDS = {
  v1: 'ConfigMap Secret Service ServiceAccount Pod PersistentVolumeClaim Event ResourceQuota Namespace PersistentVolume',
  'apps/v1': 'Deployment StatefulSet DaemonSet ReplicaSet',
  'batch/v1': 'Job CronJob',
  'autoscaling/v1': 'HorizontalPodAutoscaler',
  'coordination.k8s.io/v1': 'Lease',
  'discovery.k8s.io/v1': 'EndpointSlice',
  'apiextensions.k8s.io/v1': 'CustomResourceDefinition',
  'admissionregistration.k8s.io/v1': 'ValidatingWebhookConfiguration',
  'rbac.authorization.k8s.io/v1': 'RoleBinding ClusterRoleBinding',
};
const CLUSTER_WIDE = /^(Namespace|PersistentVolume|CustomResourceDefinition|Cluster.*|.*WebhookConfiguration)$/;
const VERBS = ['get', 'list', 'create', 'update', 'patch', 'delete'];
const OBJECT_PATH = /^(\/api\/v1|\/apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?=\/))?(?:\/([^/]+))?(?:\/([^/]+))?$/;

export const placed = (object) => placeObject(object, !CLUSTER_WIDE.test(object.kind), HOME);

export const resourceOf = ({ apiVersion, kind }) => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: !CLUSTER_WIDE.test(kind),
  verbs: VERBS,
});

const refusal = (status, reason, message = reason) => new ApiError(status, { kind: 'Status', reason, message }, '');
const overTheWire = (value) => JSON.parse(JSON.stringify(value));

export class MemoryCluster {
  objects = new Map();
  /** The plurals that this user may not read. */
  forbidden = [];
  version = 0;

  constructor() {
    this.put({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: HOME } });
  }

  connect() {
    const connection = { context: 'memory', namespace: HOME, url: new URL(SERVER), cluster: {}, user: {} };
    const send = async (request) => overTheWire(this.answer(request));
    const access = () => Promise.reject(refusal(403, 'Forbidden'));
    return new Cluster(connection, undefined, { send, access, close() {} });
  }

  get(object) {
    return this.objects.get(identityOf(placed(object)));
  }

  /** Creates or replaces. */
  put(object) {
    const stored = this.asStored(object);
    this.objects.set(identityOf(stored), stored);
    return stored;
  }

  patch(object, patch) {
    return this.put(applyMergePatch(this.get(object), patch));
  }

  delete(object, { orphans = false } = {}) {
    const live = this.get(object);
    if (!live) return;
    this.objects.delete(identityOf(live));
    for (const other of this.objects.values()) {
      const owners = other.metadata.ownerReferences ?? [];
      const left = owners.filter(({ uid }) => uid !== live.metadata.uid);
      const isOwned = left.length < owners.length;
      if (holds(live, other) || (isOwned && left.length === 0 && !orphans)) this.delete(other);
      else if (isOwned) this.patch(other, { metadata: { ownerReferences: left } });
    }
  }

  asStored(written) {
    const object = overTheWire(placed(written.kind === 'Secret' ? foldStringData(written) : written));
    const { uid = randomUUID(), creationTimestamp = new Date().toISOString() } = this.get(object)?.metadata ?? {};
    object.metadata = { creationTimestamp, ...object.metadata, uid, resourceVersion: String(++this.version) };
    if (isCrd(object)) object.status = { conditions: [{ type: 'Established', status: 'True' }], ...object.status };
    return object;
  }

  resources() {
    const builtIn = Object.entries(KINDS).flatMap(([apiVersion, kinds]) =>
      kinds.split(' ').map((kind) => ({ apiVersion, kind })),
    );
    const custom = [...this.objects.values()]
      .filter(isCrd)
      .map(({ spec }) => ({ apiVersion: `${spec.group}/${spec.versions[0].name}`, kind: spec.names.kind }));
    return [...builtIn, ...custom].map(resourceOf);
  }

  answer(request) {
    const { path } = request;
    if (path === '/version') return { gitVersion: 'v1.34.0' };
    if (path === '/api') return {};
    if (path.endsWith('accessreviews')) return { status: { allowed: true } };
    const resources = this.resources();
    if (path === '/apis') {
      const named = new Set(resources.map(({ apiVersion }) => apiVersion).filter((version) => version !== 'v1'));
      return {
        groups: [...named].map((groupVersion) => ({ name: groupVersion.split('/')[0], versions: [{ groupVersion }] })),
      };
    }
    const [, group, namespace, plural, name] = OBJECT_PATH.exec(path) ?? [];
    const served = resources.filter(({ apiVersion }) => groupPath(apiVersion) === group);
    if (served.length > 0 && !plural) return { resources: served.map((entry) => ({ ...entry, name: entry.plural })) };
    const resource = served.find((entry) => entry.plural === plural);
    if (!resource) throw new ApiError(404, undefined, '404 page not found');
    if (this.forbidden.includes(plural)) throw refusal(403, 'Forbidden', `cannot list resource "${plural}"`);
    return name || request.method
      ? this.actOn({ ...resource, metadata: { name: name ?? request.body.metadata.name, namespace } }, request)
      : this.list(resource, namespace, request);
  }

  list(resource, namespace, { query: { labelSelector }, accept }) {
    const matches = labelSelector ? parseLabelSelector(labelSelector) : () => true;
    const items = [...this.objects.values()]
      .filter((object) => groupKind(object) === groupKind(resource) && matches(object.metadata.labels ?? {}))
      .filter(({ metadata }) => !namespace || metadata.namespace === namespace);
    return { kind: 'List', items: accept?.includes('Metadata') ? items.map(({ metadata }) => ({ metadata })) : items };
  }

  actOn(target, { method = 'GET', body, query, contentType }) {
    const live = this.get(target);
    if (live && method === 'POST') throw refusal(409, 'AlreadyExists');
    if (!live && method !== 'POST' && !contentType?.includes('apply')) throw refusal(404, 'NotFound');
    if (method === 'GET') return live;
    const expected = (body.preconditions ?? body.metadata)?.resourceVersion;
    if (live && expected && expected !== live.metadata.resourceVersion) throw refusal(409, 'Conflict');
    if (method === 'DELETE') {
      if (!body.dryRun) this.delete(live, { orphans: body.propagationPolicy === 'Orphan' });
      return live;
    }
    const next = method === 'PATCH' ? applyMergePatch(live, overTheWire(body)) : body;
    return query.dryRun ? this.asStored(next) : this.put(next);
  }
}
