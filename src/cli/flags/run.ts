// The flags of every command that writes, and how such a command asks the user.
import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import type { Connection } from '../../cluster/connection.ts';
import { UserError } from '../../core/errors.ts';
import { shellWord } from '../../core/text.ts';
import type { RunOptions, User } from '../../run/runner.ts';
import type { Invocation } from '../invocation.ts';
import { duration, timeLimitOf } from './common.ts';

export interface RunFlags {
  dryRun?: boolean;
  yes?: boolean;
  timeout?: number;
  backup?: string;
}

export function addRunFlags(command: Command, timeoutIsFor: string, defaultTimeout = '5m'): Command {
  return command
    .option('--dry-run', 'make every check and show the steps; change nothing')
    .option('-y, --yes', 'agree beforehand to what it would ask')
    .option('--timeout <duration>', `the limit for ${timeoutIsFor}; 0 for none (default: ${defaultTimeout})`, duration);
}

export function backupOption(): Option {
  return new Option('--backup <file>', 'where to save what is overwritten (default: in your state folder)');
}

export function runOptionsOf({ dryRun, yes, backup, timeout }: RunFlags, defaultMs?: number): RunOptions {
  return { dryRun, yes, backup, timeoutMs: timeLimitOf(timeout ?? defaultMs) };
}

export function userOf(
  { terminal, host, connectionOptions }: Invocation,
  { context }: Connection,
  { yes }: RunFlags,
): User {
  const { kubeconfig } = connectionOptions;
  return {
    canAsk: terminal.canAsk,
    confirm: (question) => terminal.confirm(question),
    onBackup(path) {
      const words = [
        ...['revert', '--restore', path],
        ...(context === 'in-cluster' ? [] : [host.kind === 'helm' ? '--kube-context' : '--context', context]),
        ...(kubeconfig ? ['--kubeconfig', resolve(kubeconfig)] : []),
        ...(yes || !terminal.canAsk ? ['--yes'] : []),
      ];
      terminal.info(`Saved what it overwrites. To put that back:\n  ${host.name} ${words.map(shellWord).join(' ')}`);
    },
  };
}

/** A command that only reads ignores `-n` beside `-A`, as kubectl does. One that writes would reach further than meant. */
export function refuseNamespaceWithAll(
  invocation: Invocation,
  flags: { allNamespaces?: boolean },
  remedy: string,
): void {
  if (flags.allNamespaces && invocation.chosenNamespace !== undefined)
    throw new UserError(`-A means every namespace, and so does not go with -n; for one namespace, ${remedy}`);
}
