// The flags that choose what `diff` compares a release with, and which other flags go with each choice.
import type { Command } from 'commander';
import { UserError } from '../../core/errors.ts';
import { chartFlagNames, fetchFlags, valueFlagNames } from './chart.ts';

export type DiffMode = 'drift' | 'chart' | 'values' | 'manifests' | 'live-manifests' | 'revisions' | 'live-sides';

interface ModeFlags {
  mode: DiffMode;
  /** Any of these flags chooses the mode. */
  chosenBy: string[];
  /** Flags that are refused in every mode that does not list them. */
  takes: string[];
}

// The chart argument and the metrics format are no flags, but are checked and named like flags.
const A_CHART = 'a chart';
const METRICS = '-o prometheus';
const MANY_RELEASES = ['--all-namespaces', '--exclude-namespace', '--selector'];

const DRIFT: ModeFlags = {
  mode: 'drift',
  chosenBy: [],
  takes: [
    ...MANY_RELEASES,
    '--contexts',
    '--all-contexts',
    '--context-timeout',
    '--watch',
    '--every',
    '--listen',
    METRICS,
  ],
};

/** Where flags choose several modes, the first wins. */
function otherModes(): ModeFlags[] {
  const chartFlags = chartFlagNames();
  const forNamedChart = fetchFlags().map(({ long }) => long);
  return [
    { mode: 'chart', chosenBy: [A_CHART], takes: chartFlags },
    { mode: 'values', chosenBy: valueFlagNames(), takes: chartFlags.filter((flag) => !forNamedChart.includes(flag)) },
    { mode: 'live-manifests', chosenBy: ['--live'], takes: ['--manifests'] },
    { mode: 'manifests', chosenBy: ['--manifests'], takes: ['--revision', '--allow-extra', '--allow-missing'] },
    { mode: 'revisions', chosenBy: ['--revision'], takes: ['--to-revision'] },
    { mode: 'live-sides', chosenBy: ['--to-context', '--to-namespace', '--to-release'], takes: MANY_RELEASES },
  ];
}

const flagsOf = ({ chosenBy, takes }: ModeFlags) => [...chosenBy, ...takes];

/** Refuses a flag that the chosen mode would silently pass over. */
export function chooseMode(command: Command): DiffMode {
  const given = command.options
    .filter((option) => command.getOptionValueSource(option.attributeName()) === 'cli')
    .flatMap(({ long }) => long ?? []);
  if (command.args.length > 1) given.unshift(A_CHART);
  if (command.opts().output === 'prometheus') given.push(METRICS);
  if (given.length === 0) return 'drift';

  const modes = [...otherModes(), DRIFT];
  const chosen = modes.find(({ chosenBy }) => chosenBy.some((flag) => given.includes(flag))) ?? DRIFT;
  const chooser = given.find((flag) => chosen.chosenBy.includes(flag));
  for (const flag of given) {
    const owner = modes.find((other) => flagsOf(other).includes(flag));
    if (!owner || flagsOf(chosen).includes(flag)) continue;
    const lacksOnlyChart = owner.mode === 'chart' && chosen.mode === 'values';
    throw new UserError(
      chooser && !lacksOnlyChart
        ? `${flag} does not go with ${chooser}; leave out one of them`
        : `${flag} needs ${owner.chosenBy[0]}`,
    );
  }
  return chosen.mode;
}
