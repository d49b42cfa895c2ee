// Helm's `lookup` of a name needs the verb `get`. For a user who has `list` alone, Helm reads through this process,
// which finds one object by a list. It can also show Helm a cluster that is yet to be.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, STATUS_CODES } from 'node:http';
import type { AddressInfo } from 'node:net';
import { groupBy, unique } from '../core/collections.ts';
import { messageOf } from '../core/errors.ts';
import { type Json, listAt, objectAt, own, stringifyJson } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import type { KubeObject } from '../manifest/object.ts';
import { ApiError, hasStatus, unless } from './api-error.ts';
import { kubeconfigText } from './child-kubeconfig.ts';
import type { Cluster } from './cluster.ts';
import type { Resource } from './resource.ts';

const OBJECTS = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?$/;
// Helm's discovery asks every API, also one that is down.
const ATTEMPTS = 3;

/** The objects to answer a read with, given those that the cluster has. */
export type View = (
  asked: { resource: Resource; namespace: string; name?: string },
  found: KubeObject[],
) => KubeObject[];

/** A kind that a CRD starts or ceases to serve in one version. */
export interface ApiChange extends Pick<Resource, 'apiVersion' | 'kind' | 'plural' | 'namespaced'> {
  isServed: boolean;
}

/** Serves reads on loopback for as long as this process lives. Gives the environment that leads a child there. */
export async function startReadRelay(
  cluster: Cluster,
  view?: View,
  apis: ApiChange[] = [],
): Promise<NodeJS.ProcessEnv> {
  // Go's client sends no credential without TLS, so the password is part of the address.
  const prefix = `/${randomUUID()}`;
  const server = createServer(async ({ method, url = '' }, response) => {
    const isAllowed = method === 'GET' && url.startsWith(`${prefix}/`);
    const [code, body] = isAllowed
      ? await readWithApis(cluster, url.slice(prefix.length), apis, view).then(
          (found): Answer => (found ? [200, found] : failure(404, 'not found')),
          (error) => failure(error instanceof ApiError ? error.status : 502, messageOf(error)),
        )
      : failure(403, 'this address serves only the reads of one run');
    response.writeHead(code, { 'content-type': 'application/json' }).end(stringifyJson(body));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const { context, namespace } = cluster.connection;
  const entry = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}${prefix}` };
  const folder = privateFolder();
  // Helm would otherwise keep a discovery cache for each run's address.
  return {
    KUBECONFIG: folder.write('kubeconfig', kubeconfigText(context, entry, {}, namespace)),
    KUBECACHEDIR: folder.path,
  };
}

type Answer = [code: number, body: Json];

function failure(code: number, message: string): Answer {
  const reason = STATUS_CODES[code]?.replaceAll(' ', '') ?? '';
  return [code, { apiVersion: 'v1', kind: 'Status', status: 'Failure', code, reason, message }];
}

/** Answers discovery, and so `.Capabilities`, as it will be after `apis`. */
async function readWithApis(cluster: Cluster, url: string, apis: ApiChange[], view?: View): Promise<Json | undefined> {
  const [path] = url.split('?');
  const byVersion = groupBy(apis, ({ apiVersion }) => apiVersion);
  async function resourcesOf(version: string): Promise<Json[]> {
    const changes = byVersion.get(version) ?? [];
    const today = await unless((error) => hasStatus(error, 404), cluster.send({ path: `/apis/${version}` }));
    const verbs = ['create', 'delete', 'get', 'list', 'patch', 'update'];
    return [
      ...listAt(today, 'resources').filter(
        (each) => !changes.some(({ plural }) => plural === String(own(each, 'name')).split('/')[0]),
      ),
      ...changes.flatMap(({ plural, kind, namespaced, isServed }) =>
        isServed ? { name: plural, singularName: '', kind, namespaced, verbs } : [],
      ),
    ];
  }
  const groupVersion = path?.replace(/^\/apis\//, '') ?? '';
  if (byVersion.has(groupVersion))
    return { apiVersion: 'v1', kind: 'APIResourceList', groupVersion, resources: await resourcesOf(groupVersion) };
  const found = await read(cluster, url, view);
  if (path !== '/apis' || apis.length === 0) return found;
  const today = listAt(found, 'groups').flatMap((group) => [
    own(group, 'preferredVersion'),
    ...listAt(group, 'versions'),
  ]);
  const served: string[] = [];
  for (const version of unique([...today.map((each) => String(own(each, 'groupVersion'))), ...byVersion.keys()]))
    if (!byVersion.has(version) || (await resourcesOf(version)).length > 0) served.push(version);
  const groups = [...groupBy(served, (version) => version.split('/')[0] ?? '')].map(([name, all]) => {
    const versions = all.map((each) => ({ groupVersion: each, version: each.slice(name.length + 1) }));
    return { name, versions, preferredVersion: versions[0] ?? null };
  });
  return { ...objectAt(found), groups };
}

async function read(cluster: Cluster, url: string, view?: View): Promise<Json | undefined> {
  const [, core, named, namespace = '', plural, encoded] = OBJECTS.exec(url.split('?')[0] ?? '') ?? [];
  const [apiVersion, name] = [core ?? named, encoded && decodeURIComponent(encoded)];
  if (!apiVersion || !(name || view)) return cluster.send({ path: url, attempts: ATTEMPTS });
  const resource = (await cluster.discovery.fetchResources(apiVersion)).find((served) => served.plural === plural);
  if (!resource) return undefined;
  const found = name
    ? [(await cluster.get(resource, namespace, name)) ?? []].flat()
    : await cluster.list(resource, namespace);
  const items = view ? view({ resource, namespace, name }, found) : found;
  return name ? items[0] : { apiVersion, kind: `${resource.kind}List`, metadata: {}, items };
}
