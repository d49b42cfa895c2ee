import type { Command } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { DataFormat } from '../../report/data.ts';
import { DATA_FORMATS } from '../../report/data.ts';
import { allNamespacesOption, outputOption, tillerNamespaceOption } from '../flags/common.ts';
import type { RunFlags } from '../flags/run.ts';
import { addRunFlags, refuseNamespaceWithAll, runOptionsOf, userOf } from '../flags/run.ts';
import type { Invocation } from '../invocation.ts';

interface MigrateFlags extends RunFlags {
  allNamespaces?: boolean;
  tillerNamespace?: string;
  cleanup?: boolean;
  removeTiller?: boolean;
  output: DataFormat;
}

export function addMigrateCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('migrate')
    .summary('move Helm 2 releases to Helm 3 and 4')
    .description(
      'Move Helm 2 releases to Helm 3 and 4, with their history. It needs no Tiller, restarts no pod, and is safe to repeat.',
    )
    .argument('[release]', 'one release; without it, every Helm 2 release of the namespace')
    .addOption(allNamespacesOption())
    .addOption(tillerNamespaceOption())
    .addOption(outputOption(DATA_FORMATS));
  addRunFlags(command, 'another run that holds a release')
    .option('--cleanup', 'remove the Helm 2 records of migrated releases, after writing a backup')
    .option('--backup <file>', 'where --cleanup writes it (default: helm2-records-TIME.json); never overwritten')
    .option('--remove-tiller', 'remove Tiller, if it holds no unmigrated release')
    .addHelpText(
      'after',
      invocation.examples(
        ['migrate -A --dry-run', 'What would happen, and what will break the next upgrade?'],
        ['migrate web -n shop', 'Migrate one release, and keep its Helm 2 records'],
        ['migrate -A --cleanup --remove-tiller', 'Leave Helm 2 for good'],
      ),
    )
    .action((name: string | undefined, flags: MigrateFlags) => runMigrate(invocation, name, flags));
}

async function runMigrate(invocation: Invocation, name: string | undefined, flags: MigrateFlags): Promise<void> {
  const { allNamespaces, tillerNamespace, cleanup, removeTiller } = flags;
  refuseNamespaceWithAll(invocation, flags, 'leave out -A');
  if (flags.backup !== undefined && !cleanup) throw new UserError('--backup has no effect without --cleanup');
  const { migrateReleases } = await import('../../tiller/migration/migrate.ts');
  const { printMigration } = await import('../../report/migrate.ts');
  const snapshot = invocation.snapshot();
  const { connection } = snapshot.cluster;
  const result = await migrateReleases(
    { snapshot, user: userOf(invocation, connection, flags) },
    { name, namespace: allNamespaces ? undefined : connection.namespace, tillerNamespace },
    { ...runOptionsOf(flags), cleanup, removeTiller },
  );
  await printMigration(invocation.terminal, result, flags);
  invocation.finish(result.errors.length > 0 ? 2 : 0);
}
