import type { ContextResult } from '../compare/result.ts';
import { formatAge } from '../core/duration.ts';
import type { ListedRelease, ReleaseList } from '../fleet/list.ts';
import { asData, type DataFormat } from './data.ts';
import { fleetRows } from './fleet.ts';
import type { Streams } from './streams.ts';
import { markdownTable, textTable } from './table.ts';

export async function printList(streams: Streams, list: ReleaseList, format: DataFormat | 'markdown'): Promise<void> {
  const { contexts, releases, problems } = list;
  if (format === 'json' || format === 'yaml') streams.print(await asData<'list'>({ contexts, releases }, format));
  else {
    const tables = [releaseRows(releases), releasesByContextRows(contexts, releases)].filter(
      ({ length }) => length > 0,
    );
    streams.print(tables.map(format === 'text' ? textTable : markdownTable).join('\n'));
  }
  for (const problem of problems) streams.warn(problem);
}

function releaseRows(releases: ListedRelease[]): string[][] {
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

function releasesByContextRows(contexts: ContextResult[], releases: ListedRelease[]): string[][] {
  return fleetRows(contexts, releases, ({ chart, status, error }) => `${error ? '(unreadable)' : chart} ${status}`);
}
