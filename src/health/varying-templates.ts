// Which of a record's templates can render differently next time, by the functions that they call.
import { cached, once } from '../core/collections.ts';
import { isObject, type JsonObject, jsonEqual, listAt, objectAt, stringifyJson } from '../core/json.ts';
import { actionsIn, callsNondeterministicFunction } from '../helm/random-values.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import { groupKind, type KubeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import { hasLookup } from '../release/lookups.ts';
import {
  manifestsOf,
  missingHelperOf,
  templateFilesIn,
  templatePathIn,
  templatesByPath,
  textOfFile,
} from '../release/templates.ts';

const OF_THE_MOMENT = /\.(IsInstall|IsUpgrade|Revision)\b/;
/**
 * Nearly every chart asks these, and the answers seldom change. So they are worth a run of Helm only where data depends on
 * them, or where the chart names an API that has come since it was rendered.
 */
const CAPABILITIES = /\.Capabilities\b/;
const HELM_VERSION = /\.HelmVersion\b/;
const KUBE_VERSION = /\.KubeVersion\b|\bkubeVersion\b/;
const FAIL = /(?<![\w.$"])fail\b/;
const REQUIRED = /(?<![\w.$"])required\b/;
const TPL = /\btpl\s/;
/** As in the checksum of another template. */
const COMPUTED_INCLUDE = /\binclude\s+[^\s"]/;
const SUBCHART_SOURCE = /^# Source: [^/\n]+\/charts\//m;

/** A `source` is a template as a manifest names it, or empty where that names none. */
export interface Variation {
  /** Whether any template in the record can render differently. */
  canVary: boolean;
  /** Whether a template asks `.Capabilities`. */
  asksCapabilities(): boolean;
  /** Whether a template both asks for the version of Kubernetes and can `fail`. */
  mayRefuseVersion(): boolean;
  /** Whether there is no sign of a subchart or a library chart. */
  isWhole: boolean;
  /** False after a post-renderer, and where the record lacks the defaults of a subchart. */
  isReproducible: boolean;
  /** Whether the record has the template. */
  holds(source: string): boolean;
  mayDiffer(source: string): boolean;
}

const varies = (text: string) =>
  callsNondeterministicFunction(text) || actionsIn(text).some((code) => OF_THE_MOMENT.test(code) || hasLookup(code));

/** Helm 4.2 takes the nulls out of a chart's defaults (cleanNilValues in pkg/chart/common/util/coalesce.go). */
export function withoutNullDefaults(defaults: JsonObject): JsonObject {
  const kept = Object.entries(defaults).filter(([, value]) => value !== null);
  return Object.fromEntries(kept.map(([key, value]) => [key, isObject(value) ? withoutNullDefaults(value) : value]));
}

/** What has changed around the chart since it was rendered. */
export interface Circumstances {
  /** Helm 3 may have rendered the revision, and Helm 4 renders the next. */
  movesToHelm4: boolean;
  newApiGroups?: string[];
}

export function variationOf(
  record: JsonObject,
  { revision, objects, hooks }: StoredRevision,
  { movesToHelm4, newApiGroups = [] }: Circumstances,
): Variation {
  const files = templateFilesIn(record);
  const templateAt = templatesByPath(files);
  const templates = [...files.keys()].filter((path) => !/NOTES\.txt$|(^|\/)_[^/]*$/.test(path)).map(templateAt);
  const chart = objectAt(record, 'chart');
  const inputs = () => [
    stringifyJson([revision.values, objectAt(chart, 'values')]).replaceAll('\\"', '"'),
    ...listAt(chart, 'files').map(textOfFile),
  ];
  const inputsVary = templates.some(({ text }) => TPL.test(text)) && inputs().some(varies);
  const isComputed = templates.some(({ text }) => COMPUTED_INCLUDE.test(text));
  const asksCapabilities = once(
    () =>
      [...files.values()].some((text) => CAPABILITIES.test(text)) ||
      (templates.some(({ text }) => TPL.test(text)) && inputs().some((text) => CAPABILITIES.test(text))),
  );
  const recorded = [...objects, ...hooks.map(({ object }) => object)];
  const namesNewApi =
    newApiGroups.length > 0 &&
    [...files.values(), ...inputs()].some((text) => newApiGroups.some((group) => text.includes(group)));
  const dependsOnCapabilities = (object: KubeObject) =>
    (groupKind(object) === 'Secret' || dataHeldBy(object) !== undefined) &&
    CAPABILITIES.test(templateAt(templatePathIn(revision, object) ?? '').text);
  const defaults = objectAt(chart, 'values');
  const dependsOnHelm =
    movesToHelm4 &&
    (!jsonEqual(defaults, withoutNullDefaults(defaults)) ||
      [...files.values()].some((text) => HELM_VERSION.test(text)));
  // The notes are in no manifest, but can stop an upgrade.
  const notes = templateAt('templates/NOTES.txt').text;
  const notesMayRefuse = varies(notes) && actionsIn(notes).some((code) => FAIL.test(code) || REQUIRED.test(code));
  const canVary =
    dependsOnHelm ||
    notesMayRefuse ||
    (asksCapabilities() && (namesNewApi || recorded.some(dependsOnCapabilities))) ||
    inputsVary ||
    templates.some(({ text }) => varies(text)) ||
    (isComputed && [...files].some(([path, text]) => !path.endsWith('NOTES.txt') && varies(text)));
  // Helm merges the defaults of declared subcharts into the stored ones.
  const declaresSubcharts = listAt(chart, 'metadata', 'dependencies').length > 0;
  const showsSubchart = manifestsOf(revision).some((text) => SUBCHART_SOURCE.test(text));
  // Helm itself names the template of every document.
  const isPostRendered = revision.manifest
    .split(/^---.*\n/m)
    .some((text) => text.trim() && !text.startsWith('# Source: '));
  const pathOf = (source: string) => source.replace(/^[^/]*\//, '');
  const known = new Map<string, boolean>();
  return {
    canVary,
    asksCapabilities,
    mayRefuseVersion: () =>
      [...files.keys()]
        .filter((path) => !/(^|\/)_[^/]*$/.test(path))
        .map((path) => actionsIn(templateAt(path).text).join(''))
        .some((code) => KUBE_VERSION.test(code) && FAIL.test(code)),
    isWhole: !declaresSubcharts && !showsSubchart && !templates.some(missingHelperOf),
    isReproducible: !isPostRendered && (declaresSubcharts || !showsSubchart),
    holds: (source) => files.has(pathOf(source)),
    mayDiffer: (source) =>
      cached(known, source, () => {
        const template = templateAt(pathOf(source));
        const { text } = template;
        if (!text || missingHelperOf(template) || varies(text)) return true;
        if (dependsOnHelm && actionsIn(text).length > 0) return true;
        return canVary && [TPL, COMPUTED_INCLUDE, CAPABILITIES].some((pattern) => pattern.test(text));
      }),
  };
}
