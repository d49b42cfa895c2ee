// Which of a record's templates can render differently next time, by the functions that they call.
import { cached, unique } from '../core/collections.ts';
import { isObject, type JsonObject, jsonEqual, listAt, objectAt } from '../core/json.ts';
import { actionsIn, callsNondeterministicFunction } from '../helm/random-values.ts';
import { mayMisreadNumbers } from '../helm/reused-numbers.ts';
import { dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import { groupKind, type KubeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import { hasLookup } from '../release/lookups.ts';
import {
  COMPUTED_INCLUDE,
  manifestsOf,
  missingHelperOf,
  sourcedDocumentsIn,
  TPL,
  templateFilesIn,
  templatePathIn,
  templatesByPath,
  textsReachedBy,
} from '../release/templates.ts';
import type { UnchangedCapabilities } from './unchanged-capabilities.ts';

const OF_THE_MOMENT = /[."](IsInstall|IsUpgrade|Revision)\b/;
const PRINTS_ALL_OF_IT = /\.(Release|Chart)\s*\|\s*to|\bto\w+\s+\$?\.(Release|Chart)(?![\w.])/;
const CAPABILITIES = /\.Capabilities\b/;
const SUBCHARTS = /\.Subcharts\b/;
const HELM_VERSION = /\.HelmVersion\b/;
const KUBE_VERSION = /\.KubeVersion\b|\bkubeVersion\b/;
const FAIL = /(?<![\w.$"])fail\b/;
const REQUIRED = /(?<![\w.$"])required\b/;
const SUBCHART_SOURCE = /^# Source: [^/\n]+\/charts\//m;

/** A `source` is a template as a manifest names it, or empty where that names none. */
export interface Variation {
  /** Whether any template in the record can render differently. */
  canVary: boolean;
  /** Whether a template asks `.Capabilities`. */
  asksCapabilities: boolean;
  /** Whether a template both asks for the version of Kubernetes and can `fail`. */
  mayRefuseVersion: boolean;
  /** Whether there is no sign of a subchart or a library chart. */
  isWhole: boolean;
  /** Whether the record's own templates and schema see every value that they would beside their subcharts. */
  hasAllValues: boolean;
  /** False after a post-renderer, and where the record lacks the defaults of a subchart. */
  isReproducible: boolean;
  /** Whether the record has the template. */
  holds(source: string): boolean;
  mayDiffer(source: string): boolean;
}

const calls = (text: string, name: RegExp) => name.test(text) && actionsIn(text).some((code) => name.test(code));

const varies = (text: string) =>
  callsNondeterministicFunction(text) ||
  actionsIn(text).some((code) => OF_THE_MOMENT.test(code) || PRINTS_ALL_OF_IT.test(code) || hasLookup(code));

/** Helm 4.2 takes the nulls out of a chart's defaults (cleanNilValues in pkg/chart/common/util/coalesce.go). */
export function withoutNullDefaults(defaults: JsonObject): JsonObject {
  const kept = Object.entries(defaults).filter(([, value]) => value !== null);
  return Object.fromEntries(kept.map(([key, value]) => [key, isObject(value) ? withoutNullDefaults(value) : value]));
}

/** `movesToHelm4` holds where Helm 3 may have rendered the revision, and Helm 4 renders the next. */
export async function variationOf(
  record: JsonObject,
  current: StoredRevision,
  movesToHelm4: () => Promise<boolean>,
  capabilities: UnchangedCapabilities,
): Promise<Variation> {
  const { revision, objects, hooks } = current;
  const files = templateFilesIn(record);
  const templateAt = templatesByPath(files);
  const chart = objectAt(record, 'chart');
  const templates = [...files.keys()].filter((path) => !/NOTES\.txt$|(^|\/)_[^/]*$/.test(path)).map(templateAt);
  // The notes are in no manifest, but can stop an upgrade.
  const notes = [templateAt('templates/NOTES.txt').text].filter((text) => calls(text, FAIL) || calls(text, REQUIRED));
  const run = [...templates.map(({ text }) => text), ...notes];
  const texts = unique([...run, ...textsReachedBy(run.join('\n'), chart, revision.values)]);
  const asking = texts.filter((text) => calls(text, CAPABILITIES));
  const defaults = objectAt(chart, 'values');
  const dependsOnHelm =
    (!jsonEqual(defaults, withoutNullDefaults(defaults)) || texts.some((text) => HELM_VERSION.test(text))) &&
    (await movesToHelm4());
  // The proof hears only one of a cluster's API servers, which is too little for what cannot be put back.
  const irreplaceable = [...objects, ...hooks.map(({ object }) => object).filter((hook) => !isJobOrPod(hook))].filter(
    (object) => groupKind(object) === 'Secret' || dataHeldBy(object) !== undefined || isJobOrPod(object),
  );
  const asks = (object: KubeObject) => CAPABILITIES.test(templateAt(templatePathIn(revision, object) ?? '').text);
  const readsValuesAnew = dependsOnHelm || mayMisreadNumbers(revision.values, () => texts.flatMap(actionsIn));
  const canVary =
    readsValuesAnew ||
    texts.some(varies) ||
    (asking.length > 0 && (irreplaceable.some(asks) || !(await capabilities.holdFor(asking, current))));
  // Helm merges the defaults of declared subcharts into the stored ones.
  const declaresSubcharts = listAt(chart, 'metadata', 'dependencies').length > 0;
  const showsSubchart = manifestsOf(revision).some((text) => SUBCHART_SOURCE.test(text));
  // Helm itself names the template of every document.
  const isPostRendered = sourcedDocumentsIn(revision.manifest).some(
    (text) => text.trim() && !text.startsWith('# Source: '),
  );
  const pathOf = (source: string) => source.replace(/^[^/]*\//, '');
  const isWhole = !declaresSubcharts && !showsSubchart && !templates.some(missingHelperOf);
  const known = new Map<string, boolean>();
  return {
    canVary,
    asksCapabilities: asking.length > 0,
    mayRefuseVersion: texts.some((text) => calls(text, KUBE_VERSION) && calls(text, FAIL)),
    isWhole,
    hasAllValues: isWhole || (declaresSubcharts && !texts.some((text) => calls(text, SUBCHARTS))),
    isReproducible: !isPostRendered && (declaresSubcharts || !showsSubchart),
    holds: (source) => files.has(pathOf(source)),
    mayDiffer: (source) =>
      cached(known, source, () => {
        const template = templateAt(pathOf(source));
        const { text } = template;
        if (!text || missingHelperOf(template) || varies(text)) return true;
        if (readsValuesAnew && actionsIn(text).length > 0) return true;
        return canVary && [TPL, COMPUTED_INCLUDE, CAPABILITIES].some((pattern) => pattern.test(text));
      }),
  };
}
