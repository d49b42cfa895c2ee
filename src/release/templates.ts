// The templates that a record holds. It holds none of a subchart's.
import { cached, groupByEach, once } from '../core/collections.ts';
import type { JsonObject } from '../core/json.ts';
import { listAt, objectAt, stringAt, stringifyJson } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import type { KubeObject } from '../manifest/object.ts';
import { readHelm3Json } from './helm3-codec.ts';
import type { StoredRevision } from './history.ts';
import type { Revision } from './model.ts';

const COMMENT = /\{\{-? *\/\*[\s\S]*?(?:\*\/|$)/g;
const DEFINITION = /\{\{-?\s*define\s+"([^"]+)"/;
const CALL = /\b(?:include|template)\s+"([^"]+)"/g;
export const TPL = /\btpl\s/;
/** As in the checksum of another template. */
export const COMPUTED_INCLUDE = /\binclude\s+[^\s"]/;

/** The content of a chart's file in a record. */
export const textOfFile = (file: unknown) => Buffer.from(stringAt(file, 'data') ?? '', 'base64').toString();

/** The manifest and the hooks, each under the comment that names its template. */
export const manifestsOf = ({ manifest, hooks }: Revision) => [
  manifest,
  ...hooks.map((hook) => `# Source: ${hook.path}\n${hook.manifest}`),
];

/** The template that made the object, as a path within the chart. */
export function templatePathOf({ kind, metadata }: KubeObject, manifests: string[]): string | undefined {
  const hasKind = new RegExp(`\\bkind"?: *"?${escapeRegExp(kind)}\\b`);
  const name = new RegExp(`\\bname"?: *["']?${escapeRegExp(metadata.name)}(?![\\w.-])`);
  const document = manifests.flatMap(sourcedDocumentsIn).find((text) => hasKind.test(text) && name.test(text));
  return /^# Source: [^/]+\/(.*)$/m.exec(document ?? '')?.[1];
}

const documentsByName = new WeakMap<Revision, Map<string, string[]>>();

/** A manifest's documents, each with Helm's `# Source:` line. A template that doubles a `---` leaves one below that line. */
export const sourcedDocumentsIn = (manifest: string) =>
  manifest.replace(/^(# Source: .*\n)(---.*\n)+(?!# Source: |---)/gm, '$1').split(/^---.*\n?/m);

/** `templatePathOf` for an object or hook of a revision. It tries only the documents that spell the name's first word. */
export function templatePathIn(revision: Revision, object: KubeObject): string | undefined {
  const byName = cached(documentsByName, revision, () =>
    groupByEach(manifestsOf(revision).flatMap(sourcedDocumentsIn), (text) =>
      [...text.matchAll(/\bname"?: *["']?([\w.-]*)/g)].map(([, word = '']) => word),
    ),
  );
  return templatePathOf(object, byName.get(/^[\w.-]*/.exec(object.metadata.name ?? '')?.[0] ?? '') ?? []);
}

/** Captures the code between `{{` and `}}`. */
export const TEMPLATE_ACTION = /\{\{-?([\s\S]*?)(?:-?\}\}|$)/g;

const codeOf = (text = '') => text.replace(COMMENT, '');

/** Gives a piece of a template with the text of the helpers which it calls, at any depth. */
function helperExpander(files: Map<string, string>): (code: string) => string {
  const helpers = new Map<string, string>();
  for (const text of files.values()) {
    const parts = codeOf(text).split(DEFINITION);
    for (let at = 1; at < parts.length; at += 2) helpers.set(parts[at] ?? '', parts[at + 1] ?? '');
  }
  return (code) => {
    const texts = new Set([code]);
    for (const text of texts) for (const [, name = ''] of text.matchAll(CALL)) texts.add(helpers.get(name) ?? code);
    return [...texts].join('\n');
  };
}

const reachable = new WeakMap<JsonObject, { inputs(): string[]; templates(): string[] }>();

/**
 * What else `code` may run, with its helpers: the values and files through `tpl`, and any template through a computed
 * `include`. A stored chart is that of one revision, and so always comes with the same values.
 */
export function textsReachedBy(code: string, chart: JsonObject, values: JsonObject): string[] {
  const { inputs, templates } = cached(reachable, chart, () => {
    const files = once(() => templateFilesIn({ chart }));
    const given = () => [stringifyJson([values, objectAt(chart, 'values')]).replaceAll('\\"', '"')];
    return {
      inputs: once(() =>
        [...given(), ...listAt(chart, 'files').map(textOfFile)]
          .filter((text) => text.includes('{{'))
          .map(helperExpander(files())),
      ),
      templates: once(() => [...files()].flatMap(([path, text]) => (path.endsWith('NOTES.txt') ? [] : codeOf(text)))),
    };
  });
  const throughTpl = TPL.test(code) ? inputs() : [];
  return [code, ...throughTpl].some((text) => COMPUTED_INCLUDE.test(text))
    ? [...throughTpl, ...templates()]
    : throughTpl;
}

/** A helper that `template` calls and the record lacks, such as a library chart's. */
export function missingHelperOf({ text, withHelpers }: StoredTemplate): string | undefined {
  return [...text.matchAll(CALL)].find(([call]) => withHelpers(call) === call)?.[1];
}

/** Gives the text of a file with that of its helpers. `files` are by path. */
export function withHelpers(files: Map<string, string>, expand = helperExpander(files)): (path: string) => string {
  const known = new Map<string, string>();
  return (path) => cached(known, path, () => expand(codeOf(files.get(path))));
}

/** The templates of a revision of Helm 3, by path. It unpacks the record. */
export function templateFilesOf(source: TemplateSource): Map<string, string> {
  return templateFilesIn('json' in source ? source.json : readHelm3Json(source.record.object));
}

export function templateFilesIn(json: JsonObject): Map<string, string> {
  const files = listAt(objectAt(json, 'chart'), 'templates');
  return new Map(files.map((file) => [stringAt(file, 'name') ?? '', textOfFile(file)]));
}

export interface StoredTemplate {
  /** With that of its helpers. Empty where the record lacks the template. */
  text: string;
  /** Gives a piece of the text with the helpers which that piece calls. */
  withHelpers(code: string): string;
}

/** A stored revision, or a render with the record that Helm will store. */
export type TemplateSource = StoredRevision | (Revision & { json: JsonObject });

export const revisionOf = (source: TemplateSource): Revision => ('json' in source ? source : source.revision);

/** Gives a template by its path in `files`. */
export function templatesByPath(files: Map<string, string>): (path: string) => StoredTemplate {
  const expand = helperExpander(files);
  const read = withHelpers(files, expand);
  return (path) => ({ text: read(path), withHelpers: expand });
}

/** Gives the template of an object or hook of Helm 3. The record is unpacked at the first call. */
export function templateReader(source: TemplateSource): (object: KubeObject) => StoredTemplate {
  const templates = once(() => templatesByPath(templateFilesOf(source)));
  return (object) => templates()(templatePathIn(revisionOf(source), object) ?? '');
}
