import type { ContextResult } from '../compare/result.ts';
import { formatAge } from '../core/duration.ts';
import type { ReleaseSummary } from '../release/summary.ts';
import { fleetRows } from './fleet.ts';

export type ListedRelease = ReleaseSummary & { context: string };

export function releaseRows(releases: ListedRelease[]): string[][] {
  const rows = releases.map(
    ({ name, namespace, revision, status, chart, appVersion = '', updated, error, ...stored }) => [
      name,
      namespace,
      String(revision),
      status,
      error ? '(unreadable)' : chart,
      appVersion,
      updated ? formatAge(updated) : '',
      stored.context,
      stored.applyMethod ?? '',
      (stored.storage === 'helm2' ? 'helm2' : stored.driver) +
        (stored.tillerNamespace || stored.storageNamespace !== namespace ? ` in ${stored.storageNamespace}` : '') +
        (stored.heldByBoth ? ' (held by both)' : ''),
    ],
  );
  return [
    ['NAME', 'NAMESPACE', 'REVISION', 'STATUS', 'CHART', 'APP VERSION', 'UPDATED', 'CONTEXT', 'APPLIED', 'STORAGE'],
    ...rows,
  ];
}

export function releasesByContextRows(contexts: ContextResult[], releases: ListedRelease[]): string[][] {
  return fleetRows(contexts, releases, ({ chart, status, error }) => `${error ? '(unreadable)' : chart} ${status}`);
}
