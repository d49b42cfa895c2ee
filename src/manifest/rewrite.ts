import { stringify } from 'yaml';
import { stringifyJson } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { flattenObjects } from './parse.ts';
import { parseDocuments, withSourceName } from './yaml/documents.ts';

/** The manifest with objects replaced or, for `undefined`, dropped. Documents that do not change keep their text. */
export function rewriteManifest(
  manifest: string,
  source: string,
  rewrite: (object: KubeObject, position: number) => KubeObject | undefined,
): string {
  let rewritten = manifest.replace(/\r\n?/g, '\n');
  let position = 0;
  for (const { value, text, line } of withSourceName(source, () => parseDocuments(manifest, { storedByHelm: true }))) {
    const before = withSourceName(source, () => flattenObjects(value, line));
    const after = before.map((object) => rewrite(object, position++));
    if (after.every((object, index) => object === before[index])) continue;
    const comments = /^\n?(#.*\n)*/.exec(text)?.[0] ?? '';
    const options = { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 } as const;
    const documents = after.flatMap((object) => (object ? stringify(object, options) : []));
    rewritten = rewritten.replace(text, () => comments + documents.join('---\n'));
  }
  return rewritten;
}

export function withObjectsAppended(manifest: string, objects: KubeObject[]): string {
  return manifest + objects.map((object) => `\n---\n${stringifyJson(object)}\n`).join('');
}
