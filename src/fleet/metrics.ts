// The drift check as Prometheus metrics. They hold only counts and names, never a value from an object.

import { Gauge, Registry } from 'prom-client';

export interface ReleaseCounts {
  name: string;
  namespace: string;
  objects: number;
  drifted: number;
  unchecked: number;
  accepted: number;
  /** The status of the newest revision. */
  status: string;
  deployed?: { revision: number; chart: string };
}

export interface ContextCounts {
  context: string;
  /** Absent until the first check has ended. */
  lastCheck?: { endedAt: number; seconds: number; isComplete: boolean };
  releases: ReleaseCounts[];
}

export const METRICS_CONTENT_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

const OF_A_RELEASE: [name: string, help: string, value: (release: ReleaseCounts) => number | undefined][] = [
  ['objects', 'Objects of the release.', ({ objects }) => objects],
  ['drifted_objects', 'Objects that are changed, missing or left over.', ({ drifted }) => drifted],
  ['unchecked_objects', 'Objects that the last check could not compare.', ({ unchecked }) => unchecked],
  ['accepted_objects', 'Objects with drift that an ignore rule covers.', ({ accepted }) => accepted],
  ['revision', 'The revision that the objects are compared with.', ({ deployed }) => deployed?.revision],
];

/** Info metrics: the value is always 1, and the labels carry the information. */
const ABOUT_A_RELEASE: [
  name: string,
  help: string,
  labelNames: string[],
  labels: (release: ReleaseCounts) => object | undefined,
][] = [
  ['status', "The status of the release's newest revision.", ['status'], ({ status }) => ({ status })],
  [
    'info',
    'The chart of the revision that the objects are compared with.',
    ['chart', 'chart_version'],
    ({ deployed }) => deployed && chartLabels(deployed.chart),
  ],
];

function chartLabels(nameAndVersion: string) {
  const [, chart = nameAndVersion, version = ''] = /^(.*?)-(v?\d+\.\d.*|v?\d+)$/.exec(nameAndVersion) ?? [];
  return { chart, chart_version: version };
}

const OF_A_CONTEXT: [name: string, help: string, value: (counts: ContextCounts) => number | undefined][] = [
  ['releases', 'Releases in the context.', ({ releases }) => releases.length],
  [
    'last_check_success',
    '1 if the last check could read everything.',
    ({ lastCheck }) => (lastCheck?.isComplete ? 1 : 0),
  ],
  [
    'last_check_timestamp_seconds',
    'When the last check ended.',
    ({ lastCheck }) => lastCheck && lastCheck.endedAt / 1000,
  ],
  ['last_check_duration_seconds', 'How long the last check took.', ({ lastCheck }) => lastCheck?.seconds],
];

/** Built anew each time, so that no series outlives its release. */
export function asMetrics(contexts: ContextCounts[]): Promise<string> {
  const registry = new Registry();
  const gauge = (name: string, help: string, labelNames: string[]) =>
    new Gauge({ name: `tillerless_${name}`, help, labelNames, registers: [registry] });
  const placeNames = ['context', 'namespace', 'release'];
  const placed = contexts.flatMap(({ context, releases }) =>
    releases.map((release) => ({ release, place: { context, namespace: release.namespace, release: release.name } })),
  );
  for (const [name, help, read] of OF_A_RELEASE) {
    const metric = gauge(`release_${name}`, help, placeNames);
    for (const { release, place } of placed) {
      const value = read(release);
      if (value !== undefined) metric.set(place, value);
    }
  }
  for (const [name, help, labelNames, read] of ABOUT_A_RELEASE) {
    const metric = gauge(`release_${name}`, help, [...placeNames, ...labelNames]);
    for (const { release, place } of placed) {
      const labels = read(release);
      if (labels) metric.set({ ...place, ...labels }, 1);
    }
  }
  for (const [name, help, read] of OF_A_CONTEXT) {
    const metric = gauge(name, help, ['context']);
    for (const counts of contexts) {
      const value = read(counts);
      if (value !== undefined) metric.set({ context: counts.context }, value);
    }
  }
  return registry.metrics();
}
