import { cached } from '../core/collections.ts';
import { isObject, type Json, type JsonObject, listAt, objectAt, own, stringAt } from '../core/json.ts';
import { type KindRef, type KubeObject, splitApiVersion } from '../manifest/object.ts';
import { objectMetaShape } from './builtin-shapes.ts';
import { limitsOf } from './schema-limits.ts';
import { ANY, type JsonType, type Shape } from './shape.ts';

/** An OpenAPI schema of one kind, with the definitions that it refers to. */
export interface KindSchema extends Pick<Shape, 'scaledField'> {
  schema: JsonObject;
  definitions?: JsonObject;
}

export function schemaFromCrd(crd: KubeObject, ref: KindRef): KindSchema | undefined {
  const { version } = splitApiVersion(ref.apiVersion);
  const served = listAt(crd, 'spec', 'versions').find((entry) => stringAt(entry, 'name') === version);
  if (!served) return undefined;
  const schema = objectAt(served, 'schema', 'openAPIV3Schema');
  const keepsUnknown = own(crd.spec, 'preserveUnknownFields') === true;
  return {
    schema: keepsUnknown ? { ...schema, 'x-kubernetes-preserve-unknown-fields': true } : schema,
    scaledField: stringAt(served, 'subresources', 'scale', 'specReplicasPath')?.slice(1),
  };
}

export function shapeFromCrd(crd: KubeObject, ref: KindRef): Shape | undefined {
  const schema = schemaFromCrd(crd, ref);
  return schema && shapeFromSchema(schema);
}

export function shapeFromSchema({ schema: root, definitions, scaledField }: KindSchema): Shape {
  const shapes = new Map<JsonObject, Shape>();
  // A CRD's schema refers to no definition but that of metadata. Any other is made from Go types, and is less exact.
  const isOfCrd = Object.entries(objectAt(root, 'properties')).every(
    ([name, property]) => name === 'metadata' || !referenceIn(property),
  );

  function convert(written: Json | undefined): Shape {
    if (!isObject(written)) return ANY;
    const reference = referenceIn(written);
    const schema = reference ? objectAt(definitions, reference.slice(reference.lastIndexOf('/') + 1)) : written;
    return cached(shapes, schema, () => {
      const typed = isOfCrd ? demandsOf(schema) : {};
      if (isQuantity(schema)) return { ...typed, format: 'quantity' };
      return { ...typed, ...(schema.type === 'array' ? list(schema) : struct(schema)) };
    });
  }

  function list(schema: JsonObject): Shape {
    const element = convert(schema.items);
    const type = schema['x-kubernetes-list-type'];
    if (type !== 'map') return { element, order: type === 'set' ? 'set' : 'counts' };
    return { element, order: 'irrelevant', keys: listAt(schema, 'x-kubernetes-list-map-keys').map(String) };
  }

  function struct(schema: JsonObject): Shape {
    const isResource = schema === root || schema['x-kubernetes-embedded-resource'] === true;
    const open = schema['x-kubernetes-preserve-unknown-fields'] === true || Boolean(schema.additionalProperties);
    return {
      atomic: schema['x-kubernetes-map-type'] === 'atomic',
      closed: !open && isObject(schema.properties),
      element: isObject(schema.additionalProperties) ? convert(schema.additionalProperties) : undefined,
      field(name) {
        if (isResource && name === 'metadata') return objectMetaShape();
        if (isResource && (name === 'kind' || name === 'apiVersion')) return ANY;
        const property = own(schema.properties, name);
        return property === undefined ? undefined : convert(property);
      },
      defaultOf: (name) => own(own(schema.properties, name), 'default') ?? undefined,
    };
  }

  return { ...convert(root), scaledField };
}

const referenceIn = (schema: Json | undefined) =>
  stringAt(schema, '$ref') ?? stringAt(listAt(schema, 'allOf')[0], '$ref');

/** What a CRD's schema demands of the value itself, apart from its members. */
export const demandsOf = (schema: JsonObject): Shape => ({
  ...typesOf(schema),
  ...limitsOf(schema),
  ...requiredOf(schema),
});

function typesOf(schema: JsonObject): Pick<Shape, 'types' | 'refusesNull'> {
  const named = stringAt(schema, 'type') as JsonType | undefined;
  const types: JsonType[] | undefined =
    schema['x-kubernetes-int-or-string'] === true ? ['integer', 'string'] : named && [named];
  return types ? { types, refusesNull: schema.nullable !== true && schema.default === undefined } : {};
}

function requiredOf({ required, properties }: JsonObject): Shape {
  const lacksDefault = (name: string) => own(own(properties, name), 'default') === undefined;
  return Array.isArray(required) ? { required: required.map(String).filter(lacksDefault) } : {};
}

// A schema has no quantity type: generators mark one as an int-or-string with the pattern of its suffixes.
function isQuantity(schema: JsonObject): boolean {
  return schema['x-kubernetes-int-or-string'] === true && (stringAt(schema, 'pattern') ?? '').includes('KMGTPE');
}
