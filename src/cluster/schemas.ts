import { builtinShape } from '../compare/builtin-shapes.ts';
import { type KindSchema, schemaFromCrd, shapeFromSchema } from '../compare/schema-shapes.ts';
import type { Shape } from '../compare/shape.ts';
import { cachedWhileSound } from '../core/collections.ts';
import { type JsonObject, listAt, objectAt, own } from '../core/json.ts';
import { splitApiVersion } from '../manifest/object.ts';
import { hasStatus, isForbidden, unless } from './api-error.ts';
import type { Cluster } from './cluster.ts';
import { CRDS, groupPath, type Resource } from './resource.ts';

/** The schemas that a server holds, each fetched at most once and only when asked for. */
export class Schemas {
  private readonly cluster: Cluster;
  private readonly shapes = new Map<string, Promise<Shape | undefined>>();
  private readonly documents = new Map<string, Promise<JsonObject | undefined>>();

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  /** `undefined` where the server has none, or this user may read none. */
  shapeOf(resource: Resource): Promise<Shape | undefined> {
    return cachedWhileSound(this.shapes, `${resource.apiVersion} ${resource.kind}`, async () => {
      const schema = (await this.fromCrd(resource)) ?? (await this.fromOpenApi(resource));
      return schema && shapeFromSchema(schema);
    });
  }

  private async fromCrd(resource: Resource): Promise<KindSchema | undefined> {
    if (builtinShape(resource)) return undefined;
    const name = `${resource.plural}.${splitApiVersion(resource.apiVersion).group}`;
    const crd = await unless(isForbidden, this.cluster.get(CRDS, '', name));
    return crd && schemaFromCrd(crd, resource);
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
    return cachedWhileSound(this.documents, path, async () => {
      const request = this.cluster.send({ path, accept: 'application/json' });
      const document = await unless((error) => hasStatus(error, 403, 404), request);
      return document === undefined ? undefined : objectAt(document);
    });
  }
}
