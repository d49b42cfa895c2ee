import { cached, cachedUnlessFailed } from '../core/collections.ts';
import { messageOf, UserError } from '../core/errors.ts';
import { type Json, listAt, own, stringAt } from '../core/json.ts';
import { groupOf, type KindRef, splitApiVersion } from '../manifest/object.ts';
import { ApiError, UnreachableError, unexpectedAnswer } from './api-error.ts';
import type { ApiRequest } from './http/retry.ts';
import { groupPath, type Resource } from './resource.ts';

const AGGREGATED = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .concat('application/json')
  .join(',');

type Send = (request: ApiRequest) => Promise<Json>;

/**
 * For each API group: its versions, the preferred one first, with their resources where aggregated discovery gave them.
 */
type Groups = Map<string, Map<string, Resource[] | undefined>>;

/** Which kinds the server serves. One aggregated API that is down affects only the kinds of its own group. */
export class Discovery {
  private readonly send: Send;
  private readonly versions = new Map<string, Promise<Resource[]>>();
  private readonly root = new Map<'groups', Promise<Groups>>();

  constructor(send: Send) {
    this.send = send;
  }

  /** Starts the requests now, so that they overlap with others. */
  prefetch(): void {
    this.groups().catch(() => {});
  }

  /** Forgets what is known, as after a CRD was created or deleted. */
  refresh(): void {
    this.versions.clear();
    this.root.clear();
  }

  /**
   * The resource in the version asked for, else in another served one; `undefined` if the kind is not served at all.
   * Rejects where that cannot be known.
   */
  async find(ref: KindRef): Promise<Resource | undefined> {
    const groups = await this.groups();
    const served = (group: string) => [...(groups.get(group)?.keys() ?? [])];
    const asked = served(splitApiVersion(ref.apiVersion).group).filter((version) => version === ref.apiVersion);
    for (const apiVersion of [...asked, ...served(groupOf(ref))]) {
      const resource = (await this.resourcesOf(apiVersion)).find(({ kind }) => kind === ref.kind);
      if (resource) return resource;
    }
    return undefined;
  }

  /** Whether the kind that a CRD of this name defines is served. */
  async servesCrd(name: string): Promise<boolean> {
    const [plural, ...group] = name.split('.');
    const versions = [...((await this.groups()).get(group.join('.'))?.keys() ?? [])];
    const lists = await Promise.all(versions.map((version) => this.resourcesOf(version).catch(() => [])));
    return lists.flat().some((resource) => resource.plural === plural);
  }

  /** Every kind, in its preferred version, and the API versions that did not answer. */
  async all(): Promise<{ resources: Resource[]; unavailable: string[] }> {
    const answers = await this.answers();
    const byKind = new Map<string, Resource>();
    for (const resource of answers.flatMap(({ resources = [] }) => resources)) {
      cached(byKind, `${groupOf(resource)}/${resource.kind}`, () => resource);
    }
    const unavailable = answers.filter(({ resources }) => !resources).map(({ apiVersion }) => apiVersion);
    return { resources: [...byKind.values()], unavailable };
  }

  /** Every kind in every served version, but for the APIs that do not answer. */
  async everyVersion(): Promise<Resource[]> {
    return (await this.answers()).flatMap(({ resources = [] }) => resources);
  }

  /** Fetches the resources of one API version from the server, bypassing the cache. */
  async fetchResources(apiVersion: string, attempts?: number): Promise<Resource[]> {
    const path = groupPath(apiVersion);
    const list = await this.send({ path, attempts });
    // Believing any other answer would make every object of the group look missing.
    if (own(list, 'resources') === undefined) throw unexpectedAnswer(path);
    return listAt(list, 'resources')
      .filter((entry) => !stringAt(entry, 'name')?.includes('/'))
      .map((entry) =>
        toResource(
          apiVersion,
          entry,
          stringAt(entry, 'name'),
          stringAt(entry, 'kind'),
          own(entry, 'namespaced') === true,
        ),
      );
  }

  private async answers(): Promise<{ apiVersion: string; resources?: Resource[] }[]> {
    const apiVersions = [...(await this.groups()).values()].flatMap((versions) => [...versions.keys()]);
    return Promise.all(
      apiVersions.map(async (apiVersion) => ({
        apiVersion,
        resources: await this.resourcesOf(apiVersion).catch(() => undefined),
      })),
    );
  }

  private resourcesOf(apiVersion: string): Promise<Resource[]> {
    return cachedUnlessFailed(this.versions, apiVersion, async () => {
      const known = (await this.groups()).get(splitApiVersion(apiVersion).group)?.get(apiVersion);
      if (known) return known;
      return this.fetchResources(apiVersion, 4).catch((error) => {
        if (error instanceof UnreachableError) throw error;
        throw new UserError(`the API ${apiVersion} is unavailable: ${messageOf(error)}`, { cause: error });
      });
    });
  }

  private groups(): Promise<Groups> {
    return cachedUnlessFailed(this.root, 'groups', () => this.fetchGroups());
  }

  private async fetchGroups(): Promise<Groups> {
    const [core, named] = await Promise.all(['/api', '/apis'].map((path) => this.send({ path, accept: AGGREGATED })));
    const groups: Groups = new Map([['', new Map([['v1', undefined]])]]);
    for (const group of listAt(named, 'groups')) {
      const versions = [own(group, 'preferredVersion'), ...listAt(group, 'versions')];
      const names = versions.flatMap((version) => stringAt(version, 'groupVersion') ?? []);
      groups.set(stringAt(group, 'name') ?? '', new Map(names.map((name) => [name, undefined])));
    }
    for (const group of [...listAt(core, 'items'), ...listAt(named, 'items')]) {
      const name = stringAt(group, 'metadata', 'name') ?? '';
      groups.set(name, new Map(listAt(group, 'versions').map((version) => aggregatedVersion(name, version))));
    }
    // Believing an empty answer would make every object look missing.
    if (groups.size === 1)
      throw new ApiError(502, undefined, 'the server lists no API groups; is it a Kubernetes API server?');
    return groups;
  }
}

function aggregatedVersion(group: string, version: Json): [string, Resource[] | undefined] {
  const apiVersion = `${group && `${group}/`}${stringAt(version, 'version')}`;
  const resources = listAt(version, 'resources').map((entry) =>
    toResource(
      apiVersion,
      entry,
      stringAt(entry, 'resource'),
      stringAt(entry, 'responseKind', 'kind'),
      own(entry, 'scope') === 'Namespaced',
    ),
  );
  return [apiVersion, own(version, 'freshness') === 'Stale' ? undefined : resources];
}

function toResource(apiVersion: string, entry: Json, plural = '', kind = '', namespaced = true): Resource {
  const [verbs, shortNames] = [listAt(entry, 'verbs') as string[], listAt(entry, 'shortNames') as string[]];
  return { apiVersion, kind, plural, namespaced, verbs, shortNames };
}
