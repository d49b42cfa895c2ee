// Helm's rendered text, in which a comment names the template of each document.
import type { JsonObject } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { annotationOf } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';

const CRD_FILE = /^[^/]+(\/charts\/[^/]+)*\/crds\//;
const HOOK_ANNOTATION = 'helm.sh/hook';

/** Helm's output, cut where it names a template. */
export function splitBySource(manifest: string): { source?: string; text: string }[] {
  return manifest
    .split(/^(?=---\r?\n# Source: )/m)
    .map((text) => ({ source: /^---\r?\n# Source: (.*)/.exec(text)?.[1], text }));
}

/** The output of `helm template` in the shape of a record, and the text of the `crds/` files in it. */
export function recordOfTemplate({ name, namespace }: ReleaseName, output: string) {
  const [crds, hooks, manifest]: [string[], JsonObject[], string[]] = [[], [], []];
  for (const { source = '', text } of splitBySource(output)) {
    if (CRD_FILE.test(source)) {
      crds.push(text);
      continue;
    }
    const [first] = text.includes(HOOK_ANNOTATION)
      ? parseManifest(text, `${source} in the chart`, { storedByHelm: true })
      : [];
    const events = first && annotationOf(first, HOOK_ANNOTATION)?.split(/\s*,\s*/);
    if (!first || !events) manifest.push(text);
    else hooks.push({ name: first.metadata.name, kind: first.kind, path: source, manifest: text, events });
  }
  const json: JsonObject = { name, namespace, version: 1, manifest: manifest.join(''), hooks };
  return { json, crds };
}
