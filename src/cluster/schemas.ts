import { builtinShape } from '../compare/builtin-shapes.ts';
import { type KindSchema, schemaFromCrd, shapeFromSchema } from '../compare/schema-shapes.ts';
import type { Shape } from '../compare/shape.ts';
import { cachedUnlessFailed } from '../core/collections.ts';
import { dig, type JsonObject, listAt, objectAt, own } from '../core/json.ts';
import { type KubeObject, splitApiVersion } from '../manifest/object.ts';
import { hasStatus, isForbidden, unless } from './api-error.ts';
import type { Cluster } from './cluster.ts';
import { CRDS, groupPath, type Resource } from './resource.ts';

/** The schemas that a server holds, each fetched at most once and only when asked for. */
export class Schemas {
  private readonly cluster: Cluster;
  private readonly shapes = new Map<string, Promise<Shape | undefined>>();
  private readonly crds = new Map<string, Promise<KubeObject | undefined>>();
  private readonly documents = new Map<string, Promise<JsonObject | undefined>>();

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  /** `undefined` where the server has none, or this user may read none. */
  shapeOf(resource: Resource): Promise<Shape | undefined> {
    return cachedUnlessFailed(this.shapes, `${resource.apiVersion} ${resource.kind}`, async () => {
      const schema = (await this.fromCrd(resource)) ?? (await this.fromOpenApi(resource));
      return schema && shapeFromSchema(schema);
    });
  }

  /** Whether a webhook converts this version of a custom resource to the one that is stored, and back. */
  async convertsByWebhook(resource: Resource): Promise<boolean> {
    const spec = (await this.crdOf(resource))?.spec;
    const stored = listAt(spec, 'versions').find((version) => own(version, 'storage') === true);
    return (
      dig(spec, 'conversion', 'strategy') === 'Webhook' &&
      own(stored, 'name') !== splitApiVersion(resource.apiVersion).version
    );
  }

  /** As kubectl and Helm tell it: by whether the schema offers `fieldValidation`. Holds before Kubernetes 1.27. */
  async mayValidateFields(): Promise<boolean> {
    const patch = dig(await this.document('/openapi/v2'), 'paths', '/api/v1/namespaces/{name}', 'patch');
    return !patch || listAt(patch, 'parameters').some((parameter) => own(parameter, 'name') === 'fieldValidation');
  }

  private async fromCrd(resource: Resource): Promise<KindSchema | undefined> {
    const crd = await this.crdOf(resource);
    return crd && schemaFromCrd(crd, resource);
  }

  private async crdOf(resource: Resource): Promise<KubeObject | undefined> {
    if (builtinShape(resource)) return undefined;
    const name = `${resource.plural}.${splitApiVersion(resource.apiVersion).group}`;
    return cachedUnlessFailed(this.crds, name, () => unless(isForbidden, this.cluster.get(CRDS, '', name)));
  }

  private async fromOpenApi({ apiVersion, kind, plural }: Resource): Promise<KindSchema | undefined> {
    const document =
      (await this.document(`/openapi/v3${groupPath(apiVersion)}`)) ?? (await this.document('/openapi/v2'));
    const definitions = objectAt(own(document?.components, 'schemas') ?? document?.definitions);
    const { group, version } = splitApiVersion(apiVersion);
    const schema = Object.values(definitions).find((definition) =>
      listAt(definition, 'x-kubernetes-group-version-kind').some(
        (entry) =>
          own(entry, 'kind') === kind && own(entry, 'version') === version && (own(entry, 'group') ?? '') === group,
      ),
    );
    const scales = Object.keys(objectAt(document, 'paths')).some(
      (path) => path.startsWith(`${groupPath(apiVersion)}/`) && path.endsWith(`/${plural}/{name}/scale`),
    );
    return schema ? { schema: objectAt(schema), definitions, scaledField: scales || undefined } : undefined;
  }

  private document(path: string): Promise<JsonObject | undefined> {
    return cachedUnlessFailed(this.documents, path, async () => {
      const request = this.cluster.send({ path, accept: 'application/json' });
      const document = await unless((error) => hasStatus(error, 403, 404), request);
      return document === undefined ? undefined : objectAt(document);
    });
  }
}
