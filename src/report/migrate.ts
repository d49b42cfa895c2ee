import { plural } from '../core/text.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { displayName } from '../manifest/object.ts';
import type { MigratedRelease, MigrateResult } from '../tiller/migration/migrate.ts';
import { asData, type DataFormat } from './data.ts';
import { printErrors, type Streams } from './streams.ts';

export async function printMigration(
  streams: Streams,
  result: MigrateResult,
  { output, dryRun }: { output: DataFormat; dryRun?: boolean },
): Promise<void> {
  if (output === 'text') for (const line of migrateLines(result, dryRun)) streams.say(line);
  else streams.print(await asData<'migrate'>(result, output));
  printErrors(streams, result.errors);
}

function migrateLines({ releases, tillers = [], backup, notes }: MigrateResult, dryRun = false): string[] {
  const removed = dryRun ? 'Would remove' : 'Removed';
  const backedUp =
    backup &&
    `${dryRun ? 'Would back up' : 'Backed up'} ${plural(backup.records, 'Helm 2 record')} to ${backup.path}; "kubectl create -f" restores them`;
  return [
    ...releases.flatMap(migratedLines),
    ...notes,
    ...tillers.flatMap((tiller) => [
      ...tiller.removed.map((object) => `${removed} ${displayName(object)}`),
      ...tiller.kept.map((object) => `${displayName(object)} stays: ${object.reason}`),
    ]),
    ...(backedUp ? [backedUp] : []),
    ...releases.flatMap((release) =>
      release.removedRecords
        ? `${removed} ${plural(release.removedRecords, 'Helm 2 record')} of ${releaseLabel(release)}`
        : [],
    ),
  ];
}

function migratedLines(release: MigratedRelease): string[] {
  const { result, revisions, markedObjects, steps, mappings } = release;
  const name = releaseLabel(release);
  if (result === 'replaced')
    return [`${name} was deleted under Helm 2 and installed anew; its old history is not migrated`];
  if (result === 'already-migrated') return [`${name} is already migrated`];
  return [
    `${result === 'planned' ? 'Would migrate' : 'Migrated'} ${name} from Helm 2: ${plural(revisions, 'revision')}, ownership marks on ${plural(markedObjects, 'object')}`,
    ...[...(result === 'planned' ? steps : []), ...mappings].map((line) => `  ${line}`),
  ];
}
