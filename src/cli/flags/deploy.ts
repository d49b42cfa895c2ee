// The flags that `install` and `rollback` share.
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { ApplyOptions } from '../../helm/chart.ts';
import type { DataFormat } from '../../report/data.ts';
import { DATA_FORMATS } from '../../report/data.ts';
import { goBoolean } from '../arguments.ts';
import type { MethodFlags } from './chart.ts';
import { addMethodFlags } from './chart.ts';
import { duration, outputOption, tillerNamespaceOption, wholeNumber } from './common.ts';
import type { PolicyFlags } from './comparison.ts';
import type { RunFlags } from './run.ts';
import { addRunFlags, backupOption } from './run.ts';

type PassedOn = Omit<ApplyOptions, keyof MethodFlags | 'timeoutMs' | 'wait' | 'waitsByPolling'>;

const WAIT_STRATEGIES = ['watcher', 'legacy', 'hookOnly'] as const;

export interface DeployFlags extends MethodFlags, PolicyFlags, RunFlags, PassedOn {
  output: DataFormat;
  skipChecks?: boolean;
  allowDataLoss?: boolean;
  recover?: boolean;
  allowDrift?: boolean;
  wait?: (typeof WAIT_STRATEGIES)[number] | false;
  stableFor?: number;
  atomic?: boolean;
  rollbackOnFailure?: boolean;
  hideNotes?: boolean;
  tillerNamespace?: string;
}

function waitStrategy(text: string): DeployFlags['wait'] {
  const strategy = WAIT_STRATEGIES.find((known) => known === text) ?? goBoolean(text);
  if (strategy === undefined) throw new InvalidArgumentError(`Choose from ${WAIT_STRATEGIES.join(', ')}.`);
  return strategy === true ? 'watcher' : strategy;
}

export function addDeployFlags(command: Command): Command {
  addRunFlags(command.addOption(outputOption(DATA_FORMATS)), 'hooks and readiness')
    .addOption(backupOption())
    .option('--skip-checks', 'go ahead without the checks (those for ownership and data loss stay)')
    .option('--allow-data-loss', 'let it destroy data that no record can bring back, such as a claim')
    .option('--recover', 'mark a revision that another tool left pending as failed, and go on')
    .addOption(
      new Option(
        '--wait [strategy]',
        'have Helm wait too: the hooks that follow run after readiness, and a revision that is not ready is failed. With --wait=legacy, Helm 4 polls instead of watching',
      )
        .preset('watcher')
        .argParser(waitStrategy),
    )
    .option('--wait-for-jobs', 'under --wait, have Helm wait for Jobs too')
    .option('--no-wait', 'do not wait for readiness')
    .option('--stable-for <duration>', 'demand that it then stays ready, with no restarts, for this long', duration)
    .option('--allow-drift', 'exit with 0 once it is deployed and ready, even if drift remains')
    .addOption(tillerNamespaceOption())
    .optionsGroup('How Helm writes:');
  return addMethodFlags(command)
    .option('--cleanup-on-fail', 'if Helm fails, delete the objects that it created')
    .option('--history-max <number>', 'how many revisions to keep; 0 for all (default: 10)', wholeNumber);
}
