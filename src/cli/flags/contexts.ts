// The flags that make one run read several contexts.

import { type Command, Option } from 'commander';
import { resolveConnection } from '../../cluster/connection.ts';
import { loadKubeconfig } from '../../cluster/kubeconfig.ts';
import { UserError } from '../../core/errors.ts';
import { someOf } from '../../core/text.ts';
import type { Fleet } from '../../fleet/contexts.ts';
import { matchContexts } from '../../fleet/contexts.ts';
import { helmWasGivenNamespace } from '../host.ts';
import type { Invocation } from '../invocation.ts';
import { commaList, duration, timeLimitOf } from './common.ts';
import { connectionFlagName } from './connection.ts';
import type { NarrowingFlags } from './narrowing.ts';

export interface ContextFlags {
  contexts?: string[];
  allContexts?: boolean;
  contextTimeout?: number;
}

export function addContextFlags(command: Command): Command {
  return command
    .optionsGroup('Several clusters:')
    .option('--contexts <names>', 'these contexts, such as staging,prod-* (repeatable)', commaList)
    .addOption(new Option('--all-contexts', 'every context of the kubeconfig').conflicts('contexts'))
    .option('--context-timeout <duration>', 'give up on one of them after this; 0 for never (default: 5m)', duration);
}

/** Refuses these flags by name: commander's "did you mean --context?" would invite a write to the wrong cluster. */
export function refuseContextFlags(command: Command): void {
  for (const flag of ['--contexts', '--all-contexts']) {
    command.addOption(new Option(`${flag} [names]`).hideHelp()).on(`option:${flag.slice(2)}`, () => {
      throw new UserError(`${command.name()} works on one context at a time; ${flag} is for diff, list and health`);
    });
  }
}

export const isFleet = ({ contexts, allContexts }: ContextFlags) => contexts !== undefined || allContexts === true;

/** Without --contexts or --all-contexts, a fleet of the one context in use. */
export function fleetOf(invocation: Invocation, flags: ContextFlags): Fleet {
  const options = invocation.connectionOptions;
  const timeoutMs = timeLimitOf(flags.contextTimeout);
  if (!isFleet(flags)) {
    const { context } = resolveConnection(options);
    // The context is pinned by its name, so that a watch does not follow `kubectl config use-context`.
    const isNamed = loadKubeconfig(options.kubeconfig).contexts.has(context);
    return {
      contexts: [context],
      timeoutMs,
      connect: () => invocation.connect(isNamed ? { ...options, context } : options),
    };
  }
  const { kubeconfig, kuberc, requestTimeoutMs, as, asUid, asGroups, namespace, ...ofOneCluster } = options;
  const [misplaced] = Object.entries(ofOneCluster).find(([, value]) => value) ?? [];
  if (misplaced) {
    throw new UserError(
      `${connectionFlagName(misplaced, invocation.host)} is about one cluster, and does not go with ${flags.contexts ? '--contexts' : '--all-contexts'}; leave out one of them`,
    );
  }
  const contexts = matchContexts(flags.contexts ?? ['*'], [...loadKubeconfig(kubeconfig).contexts.keys()]);
  const shared = { kubeconfig, kuberc, requestTimeoutMs, as, asUid, asGroups, namespace: invocation.chosenNamespace };
  return { contexts, timeoutMs, connect: (context) => invocation.connect({ ...shared, context }) };
}

/** Under Helm outside Linux, `-n` with the current context's own namespace cannot be told from no `-n` at all. */
export function warnOfDoubtfulNamespace(
  invocation: Invocation,
  flags: ContextFlags & NarrowingFlags,
  { contexts }: Fleet,
) {
  const { namespace, kubeconfig } = invocation.connectionOptions;
  if (!isFleet(flags) || flags.allNamespaces || namespace === invocation.chosenNamespace) return;
  if (helmWasGivenNamespace() !== undefined) return;
  const known = loadKubeconfig(kubeconfig).contexts;
  const others = contexts.filter((name) => (known.get(name)?.entry.namespace || 'default') !== namespace);
  if (others.length > 0)
    invocation.terminal.warn(
      `in ${someOf(others)}, the context's own namespace is read, not ${namespace}: Helm does not tell whether -n was given; pass -A, or use kubectl tillerless`,
    );
}
