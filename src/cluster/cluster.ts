import { setMaxListeners } from 'node:events';
import type { V1DeleteOptions } from '@kubernetes/client-node';
import { PatchStrategy } from '@kubernetes/client-node/dist/patch.js';
import { type Json, listAt, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { hasStatus, isForbidden, isNotFound, unexpectedAnswer, unless } from './api-error.ts';
import type { Connection } from './connection.ts';
import { Discovery } from './discovery.ts';
import { Requester } from './http/requester.ts';
import type { ApiRequest } from './http/retry.ts';
import { type Resource, resourcePath } from './resource.ts';

export interface ListOptions {
  labelSelector?: string;
  fieldSelector?: string;
  /** Leaves out everything but the metadata. */
  metadataOnly?: boolean;
  pageSize?: number;
  /** Takes what the server has cached, which spares it a call to etcd and may be a moment old. It comes in one page. */
  mayBeStale?: boolean;
}

export interface WriteOptions extends Pick<ApiRequest, 'onWarning' | 'attempts'> {
  dryRun?: boolean;
  /** Defaults to `tillerless`. */
  fieldManager?: string;
  /** Refuses unknown fields instead of dropping them. */
  strict?: boolean;
}

/**
 * Whether `list` was the verb that last succeeded in reading one object. That verb is tried first, to save refused
 * requests.
 */
export interface ReadPreference {
  readsByList?: boolean;
}

const METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';
const LIST_RESTARTS = 3;

/** The objects of one cluster, as one identity sees them. An empty namespace means all, or none for a cluster-scoped kind. */
export class Cluster {
  readonly connection: Connection;
  readonly requester: Requester;
  readonly discovery = new Discovery((request) => this.send(request));
  /** Ends every request, and every wait that is made on this cluster's behalf. */
  readonly signal: AbortSignal | undefined;
  private readonly readPreference: ReadPreference;

  constructor(
    connection: Connection,
    signal?: AbortSignal,
    requester = new Requester(connection),
    readPreference: ReadPreference = {},
  ) {
    this.readPreference = readPreference;
    this.connection = connection;
    this.requester = requester;
    this.signal = signal;
    // Every open request listens to the signal, and Node 20 warns when there are more than ten listeners.
    if (signal) setMaxListeners(0, signal);
  }

  /**
   * The same connection with another signal and an empty discovery cache. With no signal, it keeps working after
   * Ctrl-C.
   */
  fork(signal?: AbortSignal): Cluster {
    return new Cluster(this.connection, signal, this.requester, this.readPreference);
  }

  send(request: ApiRequest): Promise<Json> {
    return this.requester.send({ signal: this.signal, ...request });
  }

  /** `undefined` only where the server itself says that the object does not exist. */
  async get(resource: Resource, namespace: string, name: string): Promise<KubeObject | undefined> {
    const path = resourcePath(resource, namespace, name);
    const byGet = () => unless(isNotFound, this.object({ path }));
    // A role with `get` on everything can run commands in pods, so a careful one grants `list` alone.
    const byList = async () => {
      const fieldSelector = `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
      return (await this.list(resource, namespace, { fieldSelector })).find(({ metadata }) => metadata.name === name);
    };
    const { readsByList } = this.readPreference;
    const [first, second] = readsByList ? [byList, byGet] : [byGet, byList];
    try {
      return await first();
    } catch (refusal) {
      if (!isForbidden(refusal)) throw refusal;
      const found = await second().catch((error) => {
        // Where both are forbidden, the error names `list`, which is the verb to grant.
        throw hasStatus(error, 405) || (readsByList && isForbidden(error)) ? refusal : error;
      });
      this.readPreference.readsByList = !readsByList;
      return found;
    }
  }

  async list(resource: Resource, namespace: string, options: ListOptions = {}): Promise<KubeObject[]> {
    const { labelSelector, fieldSelector, metadataOnly, mayBeStale, pageSize = 500 } = options;
    const path = resourcePath(resource, namespace);
    let items: KubeObject[] = [];
    let token: string | undefined;
    for (let restarts = 0; ; ) {
      const resourceVersion = mayBeStale && !token ? '0' : undefined;
      const query = { labelSelector, fieldSelector, limit: pageSize, continue: token, resourceVersion };
      try {
        const page = await this.send({ path, query, accept: metadataOnly ? METADATA_LIST : undefined });
        if (!stringAt(page, 'kind')?.endsWith('List')) throw unexpectedAnswer(path);
        for (const item of listAt(page, 'items') as KubeObject[]) {
          items.push(Object.assign(item, { apiVersion: resource.apiVersion, kind: resource.kind }));
        }
        token = stringAt(page, 'metadata', 'continue');
        if (!token) return items;
      } catch (error) {
        // The snapshot behind the pages has expired; only a fresh start gives a consistent list.
        if (!hasStatus(error, 410) || restarts++ >= LIST_RESTARTS) throw error;
        items = [];
        token = undefined;
      }
    }
  }

  create(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<KubeObject> {
    const path = resourcePath(resource, object.metadata.namespace ?? '');
    return this.object({ method: 'POST', path, ...asWrite(options), body: object });
  }

  /** Fails with 409 if the object changed since `metadata.resourceVersion`. */
  replace(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<KubeObject> {
    return this.object({ method: 'PUT', path: pathOf(resource, object), ...asWrite(options), body: object });
  }

  /** A JSON merge patch, which gives the same result when sent twice. */
  patch(resource: Resource, target: KubeObject, body: object, options: WriteOptions = {}): Promise<KubeObject> {
    const request = { path: pathOf(resource, target), ...asWrite(options), body, repeatable: true };
    return this.object({ ...request, method: 'PATCH', contentType: PatchStrategy.MergePatch });
  }

  /** Server-side apply. */
  apply(resource: Resource, body: KubeObject, options: WriteOptions & { force?: boolean } = {}): Promise<KubeObject> {
    const request = {
      path: pathOf(resource, body),
      ...asWrite({ ...options, fieldManager: options.fieldManager ?? 'tillerless' }),
      body,
      repeatable: true,
    };

    return this.object({ ...request, method: 'PATCH', contentType: PatchStrategy.ServerSideApply });
  }

  /**
   * Deletes exactly the object that was read. A newer object with the same name has another UID, and is left alone.
   * With `ifUnchanged`, any change since the read fails with 409.
   */
  async delete(
    resource: Resource,
    live: KubeObject,
    options: { propagation?: string; ifUnchanged?: boolean; dryRun?: boolean } = {},
  ) {
    const { uid, resourceVersion } = live.metadata;
    const preconditions = options.ifUnchanged ? { uid, resourceVersion } : { uid };
    const body: V1DeleteOptions = {
      apiVersion: 'v1',
      kind: 'DeleteOptions',
      propagationPolicy: options.propagation ?? 'Background',
      preconditions,
      dryRun: options.dryRun ? ['All'] : undefined,
    };
    const isGone = (error: unknown) => isNotFound(error) || (hasStatus(error, 409) && /UID in/.test(error.message));
    await unless(isGone, this.send({ method: 'DELETE', path: pathOf(resource, live), body, repeatable: true }));
  }

  /** Such as `v1.34.3`. */
  async version(): Promise<string> {
    return stringAt(await this.send({ path: '/version' }), 'gitVersion') ?? 'unknown';
  }

  /** When the API server's process began, in milliseconds. Undefined where it does not say. */
  async startedAt(): Promise<number | undefined> {
    const metrics = await this.send({ path: '/metrics/slis', accept: 'text/plain', text: true, attempts: 1 });
    return Number(/^process_start_time_seconds (\S+)/m.exec(String(metrics))?.[1]) * 1000 || undefined;
  }

  /** Whether the server is Kubernetes 1.`minor` or later. False where its version cannot be read. */
  async isAtLeast(minor: number): Promise<boolean> {
    const version = await unless(isForbidden, this.version());
    return Number(/^v1\.(\d+)/.exec(version ?? '')?.[1]) >= minor;
  }

  close(): void {
    this.requester.close();
  }

  private async object(request: ApiRequest): Promise<KubeObject> {
    const answer: Json = await this.send(request);
    if (stringAt(answer, 'metadata', 'name') === undefined) throw unexpectedAnswer(request.path);
    return answer as KubeObject;
  }
}

function pathOf(resource: Resource, { metadata }: KubeObject): string {
  return resourcePath(resource, metadata.namespace ?? '', metadata.name);
}

function asWrite({ dryRun, fieldManager, strict, force, onWarning, attempts }: WriteOptions & { force?: boolean }) {
  return {
    query: { dryRun: dryRun ? 'All' : undefined, fieldManager, fieldValidation: strict ? 'Strict' : undefined, force },
    onWarning,
    attempts,
  };
}
