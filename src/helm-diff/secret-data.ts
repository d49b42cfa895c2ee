import type { JsonObject } from '../core/json.ts';
import { isObject, objectAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';

// A Secret's data, encoded and decoded.

export function mapValues(data: JsonObject, rewrite: (text: string) => string): JsonObject {
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, typeof value === 'string' ? rewrite(value) : value]),
  );
}

/** A Secret as the server stores it, with `stringData` folded into `data`. Any other object stays as it is. */
export function withDataAlone(object: KubeObject): KubeObject {
  const { stringData, ...rest } = object;
  if (groupKind(object) !== 'Secret' || !isObject(stringData)) return object;
  const encoded = mapValues(stringData, (text) => Buffer.from(text).toString('base64'));
  return { ...rest, data: { ...objectAt(object, 'data'), ...encoded } };
}

export function withDataDecoded(object: KubeObject): KubeObject {
  const { data, ...rest } = withDataAlone(object);
  if (groupKind(object) !== 'Secret' || !isObject(data)) return object;
  return { ...rest, stringData: mapValues(data, (text) => Buffer.from(text, 'base64').toString()) };
}
