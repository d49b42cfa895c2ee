// The flags that `install` and `rollback` share.
import type { Command } from 'commander';
import type { ApplyOptions } from '../../helm/chart.ts';
import type { DataFormat } from '../../report/data.ts';
import { DATA_FORMATS } from '../../report/data.ts';
import type { MethodFlags } from './chart.ts';
import { addMethodFlags } from './chart.ts';
import { duration, outputOption, tillerNamespaceOption, wholeNumber } from './common.ts';
import type { PolicyFlags } from './comparison.ts';

type PassedOn = Omit<ApplyOptions, keyof MethodFlags | 'timeoutMs' | 'wait'>;

export interface DeployFlags extends MethodFlags, PolicyFlags, PassedOn {
  output: DataFormat;
  dryRun?: boolean;
  yes?: boolean;
  skipChecks?: boolean;
  allowDataLoss?: boolean;
  recover?: boolean;
  wait?: boolean;
  stableFor?: number;
  timeout?: number;
  atomic?: boolean;
  rollbackOnFailure?: boolean;
  hideNotes?: boolean;
  tillerNamespace?: string;
}

export function addDeployFlags(command: Command): Command {
  command
    .addOption(outputOption(DATA_FORMATS))
    .option('--dry-run', 'run the checks and show the plan; change nothing')
    .option('--skip-checks', 'go ahead without the checks (those for ownership and data loss stay)')
    .option('--allow-data-loss', 'let it delete a CRD, Namespace, claim or volume')
    .option('--recover', 'mark a revision that another tool left pending as failed, and go on')
    .option(
      '--wait',
      'have Helm wait too: the hooks that follow run after readiness, and a revision that is not ready is failed',
    )
    .option('--wait-for-jobs', 'under --wait, have Helm wait for Jobs too')
    .option('--no-wait', 'do not wait for readiness')
    .option('--stable-for <duration>', 'demand that it then stays ready, with no restarts, for this long', duration)
    .option('--timeout <duration>', 'the limit for hooks and readiness; 0 for none (default: 5m)', duration)
    .addOption(tillerNamespaceOption())
    .optionsGroup('How Helm writes:');
  return addMethodFlags(command)
    .option('--take-ownership', 'adopt objects that exist and belong to something else')
    .option('--cleanup-on-fail', 'if Helm fails, delete the objects that it created')
    .option('--history-max <number>', 'how many revisions to keep; 0 for all (default: 10)', wholeNumber);
}
