// Helm's `lookup` of a name needs the verb `get`. For a user who has `list` alone, Helm reads through this process,
// which finds one object by a list. It can also show Helm a cluster that is yet to be.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, STATUS_CODES } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf } from '../core/errors.ts';
import { type Json, stringifyJson } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import type { KubeObject } from '../manifest/object.ts';
import { ApiError } from './api-error.ts';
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

/** Serves reads on loopback for as long as this process lives. Gives the environment that leads a child there. */
export async function startReadRelay(cluster: Cluster, view?: View): Promise<NodeJS.ProcessEnv> {
  // Go's client sends no credential without TLS, so the password is part of the address.
  const prefix = `/${randomUUID()}`;
  const server = createServer(async ({ method, url = '' }, response) => {
    const isAllowed = method === 'GET' && url.startsWith(`${prefix}/`);
    const [code, body] = isAllowed
      ? await read(cluster, url.slice(prefix.length), view).then(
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
