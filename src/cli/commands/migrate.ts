import type { Command } from 'commander';
import { orUserError, UserError } from '../../core/errors.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData, DATA_FORMATS } from '../../report/data.ts';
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
    .action(async (name: string | undefined, { allNamespaces, tillerNamespace, ...flags }: MigrateFlags) => {
      refuseNamespaceWithAll(invocation, { allNamespaces }, 'leave out -A');
      if (flags.backup !== undefined && !flags.cleanup) throw new UserError('--backup has no effect without --cleanup');
      const { terminal } = invocation;
      const [{ Migration }, { migrateLines }] = await Promise.all([
        import('../../tiller/migration/migrate.ts'),
        import('../../report/migrate.ts'),
      ]);
      const snapshot = invocation.snapshot();
      const migration = new Migration(
        { snapshot, user: userOf(invocation, snapshot.cluster.connection, flags) },
        { ...flags, ...runOptionsOf(flags) },
      );
      const namespace = allNamespaces ? undefined : snapshot.cluster.connection.namespace;
      const failure = await orUserError(migration.run({ name, namespace, tillerNamespace }));
      if (failure) migration.fail(failure.message);
      const { result } = migration;
      if (flags.output === 'text') for (const line of migrateLines(result, flags.dryRun)) terminal.say(line);
      else terminal.print(await asData<'migrate'>(result, flags.output));
      for (const error of result.errors) terminal.info(`error: ${error}`);
      invocation.finish(result.errors.length > 0 ? 2 : 0);
    });
}
