// `health -o prometheus`. Counts and names alone: no message is ever a label.
import { Gauge, Registry } from 'prom-client';
import type { FleetHealth } from './fleet-health.ts';

export function healthAsMetrics({ contexts, releases, findings }: FleetHealth): Promise<string> {
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labels: string[]) =>
    new Gauge({ name: `tillerless_health_${name}`, help, labelNames: ['context', ...labels], registers: [registry] });

  const healthy = gauge('release_healthy', '1 if it was read whole, with no error or warning.', 'namespace', 'release');
  for (const { context, namespace, name, result } of releases)
    healthy.set({ context, namespace, release: name }, Number(result === 'healthy'));

  const counts = gauge('findings', "Findings. Tiller's have no release.", 'namespace', 'release', 'id', 'severity');
  for (const { context, namespace = '', release = '', id, severity } of findings)
    counts.inc({ context, namespace, release, id, severity });

  const success = gauge('last_check_success', '1 if the check could read everything.');
  const ended = gauge('last_check_timestamp_seconds', 'When the check ended.');
  for (const { name: context, result } of contexts) {
    success.set({ context }, Number(result !== 'incomplete'));
    ended.set({ context }, Date.now() / 1000);
  }
  return registry.metrics();
}
