import { formatAge } from '../core/duration.ts';
import type { ReleaseSummary } from '../release/summary.ts';

export function releaseRows(releases: ReleaseSummary[]): string[][] {
  const rows = releases.map(
    ({ name, namespace, revision, status, chart, appVersion = '', updated, error, ...stored }) => [
      name,
      namespace,
      String(revision),
      status,
      error ? '(unreadable)' : chart,
      appVersion,
      updated ? formatAge(updated) : '',
      stored.storage +
        (stored.tillerNamespace || stored.storageNamespace !== namespace ? ` in ${stored.storageNamespace}` : '') +
        (stored.heldByBoth ? ' (held by both)' : ''),
    ],
  );
  return [['NAME', 'NAMESPACE', 'REVISION', 'STATUS', 'CHART', 'APP VERSION', 'UPDATED', 'STORAGE'], ...rows];
}
