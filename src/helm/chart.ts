// A chart with its values and options, and the Helm flags for them.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { JsonObject } from '../core/json.ts';
import type { Revision } from '../release/model.ts';
import { dataFile } from './data-file.ts';

/** A chart with its values. It can be handed to Helm any number of times. */
export interface Chart {
  /** A folder, an archive, `repository/name`, a URL or an OCI reference. */
  reference: string;
  version?: string;
  /** Helm's flags for fetching and rendering, which Helm 3 and 4 spell alike. */
  args: string[];
  /** Values as data, weakest first. */
  values?: JsonObject[];
  /** The user's `--values` and `--set` flags, which override `values`. A render's `values` has them as data. */
  valueArgs?: string[];
  /** `valueArgs` set no value, as with a values file that holds only comments. */
  areValueArgsEmpty?: boolean;
  /** What an upgrade does with the values of the last revision; absent for Helm's own rule. */
  earlierValues?: 'reset' | 'reuse' | 'reset-then-reuse';
  /** The chart was rebuilt from a release's record, and so has no subcharts. */
  isFromRecord?: boolean;
  /** The chart's name in errors, for when `reference` is a temporary folder of ours. */
  label?: string;
  noHooks?: boolean;
  skipCrds?: boolean;
  /** Maps each temporary copy in `valueArgs` to the name that the user gave, for error messages. */
  copies?: Map<string, string>;
}

/** How an install or upgrade writes. */
export interface ApplyOptions {
  timeoutMs?: number;
  /** Helm itself waits, so that post-install hooks run only once everything is ready. */
  wait?: boolean;
  /** Under `wait`, Helm 4 polls as Helm 3 does, and so needs no right to watch. */
  waitsByPolling?: boolean;
  waitForJobs?: boolean;
  forceReplace?: boolean;
  takeOwnership?: boolean;
  cleanupOnFail?: boolean;
  disableOpenapiValidation?: boolean;
  description?: string;
  historyMax?: number;
  /** Labels for the release record, each as `key=value`. */
  labels?: string[];
  /** `serverSide` and `forceConflicts` are for Helm 4. Helm 3 always applies client-side. */
  serverSide?: boolean;
  forceConflicts?: boolean;
}

/** `--name=value` in one word, so that a value can never be taken for a flag. */
export function flag(name: string, value: string | number | boolean | string[] | undefined): string[] {
  if (value === undefined || value === false) return [];
  return value === true ? [`--${name}`] : [value].flat().map((item) => `--${name}=${item}`);
}

export function chartArgs({ version, args, values = [], valueArgs = [], noHooks, skipCrds }: Chart): string[] {
  return [
    ...flag('version', version),
    ...flag('values', values.map(dataFile)),
    ...valueArgs,
    ...args,
    ...flag('no-hooks', noHooks),
    ...flag('skip-crds', skipCrds),
  ];
}

const ONLY_FOR_RENDERING =
  /^--(dependency-update|skip-schema-validation|enable-dns|render-subchart-notes|post-renderer)/;

/** The flags that `helm pull` takes. */
export function fetchingArgs({ version, args }: Chart): string[] {
  return [...flag('version', version), ...args.filter((arg) => !ONLY_FOR_RENDERING.test(arg))];
}

/** The flags that still apply once the chart is on this machine. */
export function renderingArgs({ args }: Chart): string[] {
  return args.filter((arg) => ONLY_FOR_RENDERING.test(arg));
}

/** The flags that an upgrade and a rollback share. */
export function writeArgs(options: ApplyOptions, major: number): string[] {
  const { timeoutMs, serverSide, forceConflicts } = options;
  return [
    ...flag('timeout', timeoutMs === undefined ? undefined : `${Math.ceil(timeoutMs)}ms`),
    ...flag('wait', options.wait && options.waitsByPolling && major >= 4 ? 'legacy' : options.wait),
    ...flag('wait-for-jobs', options.wait && options.waitForJobs),
    ...flag(major >= 4 ? 'force-replace' : 'force', options.forceReplace),
    ...flag('cleanup-on-fail', options.cleanupOnFail),
    ...flag('history-max', options.historyMax),
    ...(major >= 4 ? [...flag('server-side', serverSide?.toString()), ...flag('force-conflicts', forceConflicts)] : []),
  ];
}

/** Pins a chart from a repository to the version that was checked, in case a newer one is published meanwhile. */
export function pinnedTo(chart: Chart, version: string): Chart {
  const namesOneVersion =
    /^https?:|^oci:\/\/.*\/[^/]*[:@]/.test(chart.reference) || /^v?\d+\.\d+\.\d+\S*$/.test(chart.version ?? '');
  return namesOneVersion || existsSync(chart.reference) ? chart : { ...chart, version };
}

/** Whether the chart is a folder or an archive on this machine. */
export function isLocal({ reference, args }: Chart): boolean {
  return existsSync(reference) && !args.some((arg) => arg.startsWith('--repo='));
}

/** Whether a render may change the chart's folder. */
export const updatesDependencies = ({ args }: Chart) => args.includes('--dependency-update');

/** Helm reuses the earlier values where the given ones are empty, whatever flags gave them (pkg/action/upgrade.go). */
export function hasValues({ values = [], valueArgs = [], areValueArgsEmpty }: Chart): boolean {
  return values.some((layer) => Object.keys(layer).length > 0) || (valueArgs.length > 0 && !areValueArgsEmpty);
}

/** The chart with exactly these values over its defaults: none from flags, and none from an earlier revision. */
export function withValues(chart: Chart, values: JsonObject): Chart {
  return { ...chart, values: [values], valueArgs: [], earlierValues: 'reset' };
}

/** The chart with further values, which all of its own override. */
export function withValuesBelow(chart: Chart, values: JsonObject): Chart {
  return { ...chart, values: [values, ...(chart.values ?? [])] };
}

/** `helm template` knows no earlier revision, so this applies an upgrade's rules for that revision's values. */
export function withEarlierValues(chart: Chart, { values, defaultValues = {} }: Revision): Chart {
  if (chart.earlierValues === 'reset' || (!chart.earlierValues && hasValues(chart))) return chart;
  const reusing = withValuesBelow(chart, values);
  return chart.earlierValues === 'reuse' ? withValuesBelow(reusing, defaultValues) : reusing;
}

/**
 * Whether a subchart may have `crds/`; a "no" saves a render. A folder is searched. For any other chart, the answer is
 * whether it declares subcharts.
 */
export function mayHoldSubchartCrds({ reference }: Chart, declaresSubcharts: boolean): boolean {
  if (!existsSync(join(reference, 'Chart.yaml'))) return declaresSubcharts;
  const search = (chart: string): boolean => {
    const folder = join(chart, 'charts');
    const entries = existsSync(folder) ? readdirSync(folder) : [];
    return entries.some(
      (entry) => entry.endsWith('.tgz') || existsSync(join(folder, entry, 'crds')) || search(join(folder, entry)),
    );
  };
  return search(reference);
}
