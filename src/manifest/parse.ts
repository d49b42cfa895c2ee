import { isObject, type Json, objectAt, stringAt } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { parseDocuments, withSourceName, type YamlOptions } from './yaml/documents.ts';
import { YamlError } from './yaml/scanner.ts';

/**
 * The objects of a manifest, with Lists flattened. `source` names it in errors and warnings.
 * An object that has only a `generateName` gets an empty name.
 */
export function parseManifest(text: string, source: string, options: YamlOptions = {}): KubeObject[] {
  const onWarning = options.onWarning && ((message: string) => options.onWarning?.(`${source}: ${message}`));
  return withSourceName(source, () =>
    parseDocuments(text, { ...options, onWarning }).flatMap(({ value, line }) => flattenObjects(value, line)),
  );
}

export function flattenObjects(value: Json, line: () => number): KubeObject[] {
  if (value === null) return [];
  if (Array.isArray(value)) return value.flatMap((item) => flattenObjects(item, line));
  if (!isObject(value)) throw new YamlError(line(), 'this is not a Kubernetes object');
  if (Object.keys(value).length === 0) return [];
  const kind = stringAt(value, 'kind');
  const apiVersion = stringAt(value, 'apiVersion');
  if (!kind) throw new YamlError(line(), 'this object has no kind');
  const metadata = objectAt(value, 'metadata');
  // A custom kind may merely end in List, so `items` must be there too.
  if (
    kind === 'List' ||
    (kind.endsWith('List') && (Array.isArray(value.items) || (value.items === null && !metadata.name)))
  ) {
    const inherited = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
    const items = Array.isArray(value.items) ? value.items : [];
    return items.flatMap((item) => flattenObjects(isObject(item) ? { ...inherited, ...item } : item, line));
  }
  if (!apiVersion) throw new YamlError(line(), `this ${kind} has no apiVersion`);
  const name = metadata.name ?? (stringAt(metadata, 'generateName') ? '' : undefined);
  if (name === undefined) throw new YamlError(line(), `this ${kind} has no metadata.name`);
  if (typeof name !== 'string' || typeof (metadata.namespace ?? '') !== 'string') {
    throw new YamlError(line(), `the name and namespace of this ${kind} must be text; quote them`);
  }
  return [{ ...value, apiVersion, kind, metadata: { ...metadata, name } }];
}
