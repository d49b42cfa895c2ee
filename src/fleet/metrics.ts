// Counts and names alone: no value from an object is ever a metric.

import { Gauge, Registry } from 'prom-client';

export interface ReleaseCounts {
  name: string;
  namespace: string;
  objects: number;
  drifted: number;
  unchecked: number;
}

export interface ContextCounts {
  context: string;
  /** Absent until the first check has ended. */
  lastCheck?: { endedAt: number; seconds: number; isComplete: boolean };
  releases: ReleaseCounts[];
}

export const METRICS_CONTENT_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

const OF_A_RELEASE: [name: string, help: string, value: (release: ReleaseCounts) => number][] = [
  ['objects', 'Objects of the release.', ({ objects }) => objects],
  ['drifted_objects', 'Objects that are changed, missing or left over.', ({ drifted }) => drifted],
  ['unchecked_objects', 'Objects that the last check could not compare.', ({ unchecked }) => unchecked],
];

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
  for (const [name, help, read] of OF_A_RELEASE) {
    const metric = gauge(`release_${name}`, help, ['context', 'namespace', 'release']);
    for (const { context, releases } of contexts)
      for (const release of releases)
        metric.set({ context, namespace: release.namespace, release: release.name }, read(release));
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
