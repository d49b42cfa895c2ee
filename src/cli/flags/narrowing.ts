// The flags that leave releases out of a run.

import type { Command } from 'commander';
import type { Cluster } from '../../cluster/cluster.ts';
import { globPattern } from '../../core/text.ts';
import { parseLabelSelector } from '../../release/label-selector.ts';
import type { Narrowing, ReleaseQuery } from '../../release/model.ts';
import { collect, commaList } from './common.ts';

export interface NarrowingFlags {
  allNamespaces?: boolean;
  tillerNamespace?: string;
  excludeNamespace?: string[];
  selector?: string[];
}

export function addNarrowingFlags(command: Command): Command {
  return command
    .option('--exclude-namespace <names>', 'leave out these namespaces; * matches anything (repeatable)', commaList)
    .option('-l, --selector <labels>', 'only releases with these Helm labels, such as team=shop (repeatable)', collect);
}

export function narrowingOf({ excludeNamespace, selector }: NarrowingFlags): Narrowing {
  return {
    excludedNamespaces: excludeNamespace?.map(globPattern),
    selector: selector && parseLabelSelector(selector.join(',')),
  };
}

export const noReleaseMatches = (selector: string[]) =>
  `No release matches the selector "${selector.join(',')}"; -l reads the labels that helm install --labels sets`;

/** Fails at once on a bad selector, and gives the query for any cluster. */
export function releaseQueryOf(flags: NarrowingFlags, name?: string): (cluster: Cluster) => ReleaseQuery {
  const query = { name, tillerNamespace: flags.tillerNamespace, ...narrowingOf(flags) };
  return ({ connection }) => ({ ...query, namespace: flags.allNamespaces ? undefined : connection.namespace });
}
