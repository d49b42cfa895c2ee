// The flags by which `revert` and `accept` pick drift.

import type { Command } from 'commander';
import type { Cluster } from '../../cluster/cluster.ts';
import { parseIgnoreRule } from '../../compare/ignore.ts';
import type { Selection } from '../../compare/selection.ts';
import { UserError } from '../../core/errors.ts';
import type { ReleaseQuery } from '../../release/model.ts';
import { allNamespacesOption, collect, tillerNamespaceOption } from './common.ts';
import type { NarrowingFlags } from './narrowing.ts';
import { addNarrowingFlags, releaseQueryOf } from './narrowing.ts';

export interface SelectionFlags extends NarrowingFlags {
  only?: string[];
  by?: string[];
}

export function addSelectionFlags(command: Command): Command {
  return addNarrowingFlags(command)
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
export function releasesChosen(cluster: Cluster, name: string | undefined, flags: SelectionFlags): ReleaseQuery {
  if (name === undefined && !flags.allNamespaces)
    throw new UserError('name a release, or pass -A for every release of the cluster');
  return releaseQueryOf(flags, name)(cluster);
}
