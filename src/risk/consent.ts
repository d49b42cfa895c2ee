// What the user has allowed on the command line. `rulings.ts` weighs each risk against that.
import type { RiskId, SummaryId } from '../compare/result.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';

const HOW_HELM_WRITES = ['--take-ownership', '--recreate', '--force-conflicts', '--no-hooks'] as const;
const OF_A_CHART = ['--upgrade-crds', '--skip-crds', '--reset-then-reuse-values'] as const;
const OF_A_DEPLOY = ['--allow-data-loss', '--skip-checks', '--recover'] as const;

/** The flags that a remedy may suggest. A test checks each row against the command's real options. */
export const FLAGS_OF_COMMAND = {
  preview: [...HOW_HELM_WRITES, ...OF_A_CHART],
  // `plan` predicts what Flux or helmfile will do, and no flag of ours changes that.
  plan: [],
  install: [...HOW_HELM_WRITES, ...OF_A_CHART, ...OF_A_DEPLOY],
  rollback: [...HOW_HELM_WRITES, ...OF_A_DEPLOY],
  revert: ['--take-ownership', '--allow-data-loss', '--only'],
  restore: ['--take-ownership', '--allow-data-loss', '--only'],
  delete: [
    '--allow-data-loss',
    '--no-hooks',
    '--delete-kept',
    '--delete-unmarked',
    '--ignore-unreadable',
    '--force-finalizers',
  ],
  migrate: [],
  health: [],
} as const;

export type Command = keyof typeof FLAGS_OF_COMMAND;
export type Flag = (typeof FLAGS_OF_COMMAND)[Command][number];

export const hasFlag = (command: Command, flag: Flag) => FLAGS_OF_COMMAND[command].some((known) => known === flag);

/**
 * `revert` and `revert --restore` can skip one field or object and write the rest. Other commands are all or nothing.
 */
export const canLeaveOut = (command: Command) => command === 'revert' || command === 'restore';

export interface Consent {
  command: Command;
  flags: Flag[];
  failOn?: SummaryId[];
  /** Whether the command line names this object or, with `path`, this field, as `--only Secret/db` does. */
  picks?(object: ObjectRef, path?: FieldPath): boolean;
  /** Whether this run made the object, so that undoing the run may take it away again. */
  isMadeByThisRun?(object: KubeObject): boolean;
}

/** The flags that are switched on. */
export function givenFlags(switches: Partial<Record<Flag, boolean | undefined>>): Flag[] {
  return (Object.keys(switches) as Flag[]).filter((flag) => switches[flag]);
}

/** `needs-yes`: a warning, and the run goes on only once the user has agreed. `note`: only a summary lists it. */
export type Ruling = 'refused' | 'needs-yes' | 'warning' | 'note';

/** The risks that `--skip-checks` overrides, leaving Helm to run into them. */
export const CHECKED_IDS: RiskId[] = [
  'rejected',
  'immutable',
  'conflict',
  'missing-crd',
  'missing-namespace',
  'forbidden',
  'record-too-large',
  'unchecked',
];
