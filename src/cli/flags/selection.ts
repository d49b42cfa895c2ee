// The flags by which `revert` and `accept` pick drift.
import type { Command } from 'commander';
import type { Cluster } from '../../cluster/cluster.ts';
import { parseIgnoreRule } from '../../compare/ignore.ts';
import type { Selection } from '../../compare/selection.ts';
import { UserError } from '../../core/errors.ts';
import type { ReleaseQuery } from '../../release/model.ts';
import { allNamespacesOption, collect, tillerNamespaceOption } from './common.ts';

export interface SelectionFlags {
  allNamespaces?: boolean;
  tillerNamespace?: string;
  only?: string[];
  by?: string[];
}

export function addSelectionFlags(command: Command): Command {
  return command
    .argument('[release]', 'one release; or pass -A')
    .addOption(allNamespacesOption())
    .option('--only <rule>', 'only PATH, KIND/NAME or KIND/NAME:PATH (repeatable)', collect)
    .option('--by <manager>', 'only what this field manager wrote (repeatable)', collect)
    .addOption(tillerNamespaceOption());
}

export function selectionOf({ only = [], by = [] }: SelectionFlags): Selection {
  return { only: only.flatMap(parseIgnoreRule), by };
}

/** A command that changes something never takes a forgotten name for "all". */
export function releasesChosen(
  { connection }: Cluster,
  name: string | undefined,
  { allNamespaces, tillerNamespace }: SelectionFlags,
): ReleaseQuery {
  if (name === undefined && !allNamespaces)
    throw new UserError('name a release, or pass -A for every release of the cluster');
  return { name, namespace: allNamespaces ? undefined : connection.namespace, tillerNamespace };
}
