// What a chart's templates ask of the cluster, with `lookup` and `.Capabilities`. Their render follows the answers.
import { type JsonObject, stringifyJson } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import { lookupsIn } from '../release/lookups.ts';
import type { ChartFiles } from './chart-files.ts';
import { actionsIn } from './random-values.ts';

export interface ClusterReads {
  /** Whether a `lookup` may find an object of this kind or, without one, of any kind. */
  looksUp(kind?: string): boolean;
  /** The kinds that it looks up. One that is computed is empty. */
  kinds: string[];
  listsApis: boolean;
  /** Whether `.Capabilities` may be asked for this API version. */
  asksFor(apiVersion: string): boolean;
}

const COMPUTED_QUESTION = /\bAPIVersions\b(?!\.Has\s+")/;

/** The values count too, since `tpl` renders them. */
export function clusterReadsOf(files: ChartFiles, values: JsonObject): ClusterReads {
  const given = stringifyJson(values).replaceAll('\\"', '"');
  const sources = [...files].filter(([name]) => !/(NOTES\.txt|\.md)$|(^|\/)crds\//.test(name));
  const code = [given, ...sources.map(([, content]) => content.toString())].flatMap(actionsIn).join('\n');
  // A kind that is computed is `undefined`, and may be any.
  const kinds = new Set(lookupsIn(code).map(({ kind }) => kind));
  const listsApis = /\bAPIVersions\b/.test(code);
  const defaults = sources.flatMap(([name, content]) => (name.endsWith('values.yaml') ? content.toString() : []));
  return {
    looksUp: (kind) => (kind ? kinds.has(kind) || kinds.has(undefined) : kinds.size > 0),
    kinds: [...kinds].map((kind) => kind ?? ''),
    listsApis,
    asksFor(apiVersion) {
      const [group = ''] = apiVersion.split('/');
      if (!COMPUTED_QUESTION.test(code)) return listsApis && new RegExp(`"${escapeRegExp(apiVersion)}["/]`).test(code);
      const named = new RegExp(`(?<![\\w.-])${escapeRegExp(group)}(/v\\d|/%|/?"|$)`, 'm');
      return [code, given, ...defaults].some((text) => named.test(text));
    },
  };
}
