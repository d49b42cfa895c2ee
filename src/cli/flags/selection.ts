// The flags by which `revert` and `accept` pick drift.

import { type Command, Option } from 'commander';
import type { Cluster } from '../../cluster/cluster.ts';
import { parseIgnoreRule } from '../../compare/ignore.ts';
import type { Selection } from '../../compare/selection.ts';
import { UserError } from '../../core/errors.ts';
import type { ReleaseQuery } from '../../release/model.ts';
import type { Invocation } from '../invocation.ts';
import { allNamespacesOption, collect, tillerNamespaceOption } from './common.ts';
import type { NarrowingFlags } from './narrowing.ts';
import { addNarrowingFlags, releaseQueryOf } from './narrowing.ts';
import { refuseNamespaceWithAll } from './run.ts';

export interface SelectionFlags extends NarrowingFlags {
  all?: boolean;
  only?: string[];
  by?: string[];
}

export function addSelectionFlags(command: Command): Command {
  return addNarrowingFlags(command)
    .argument('[release]', 'one release; or pass --all or -A')
    .addOption(new Option('--all', 'every release of the namespace').conflicts('allNamespaces'))
    .addOption(allNamespacesOption())
    .option('--only <rule>', 'only PATH, KIND/NAME or KIND/NAME:PATH (repeatable)', collect)
    .option('--by <manager>', 'only what this field manager wrote (repeatable)', collect)
    .addOption(tillerNamespaceOption());
}

export function selectionOf({ only = [], by = [] }: SelectionFlags): Selection {
  if (by.includes('')) throw new UserError('--by needs the name of a field manager');
  return { only: only.flatMap(parseIgnoreRule), by };
}

/** Demands a name, --all or -A, so that a forgotten name never means every release. */
export function releasesChosen(
  invocation: Invocation,
  cluster: Cluster,
  name: string | undefined,
  flags: SelectionFlags,
): ReleaseQuery {
  refuseNamespaceWithAll(invocation, flags, name === undefined ? 'pass --all in place of -A' : 'leave out -A');
  if (name !== undefined && flags.all)
    throw new UserError('--all means every release of the namespace; leave out the name, or --all');
  if (name === undefined && !flags.allNamespaces && !flags.all)
    throw new UserError(
      'name a release, or pass --all for every release of the namespace, or -A for those of the cluster',
    );
  return releaseQueryOf(flags, name)(cluster);
}
