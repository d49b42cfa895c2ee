import type { ObjectDiff } from '../compare/policy.ts';
import type { ObjectResult, ReleaseResult, RiskResult } from '../compare/result.ts';
import type { Selection } from '../compare/selection.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import type { ObjectReadiness } from '../readiness/tracker.ts';
import type { Release } from '../release/model.ts';
import type { Risk } from '../risk/risk.ts';
import type { RunOptions } from '../run/runner.ts';
import type { ReleasePlan, Step } from '../run/steps.ts';

export interface RevertOptions extends RunOptions {
  selection: Selection;
  allowDataLoss?: boolean;
  takeOwnership?: boolean;
  /**
   * Which objects to wait for. `true`: all that are written. `false`: none. Unset: the workloads that were ready
   * before.
   */
  wait?: boolean;
}

/** What is done to one object. */
export interface Reversal {
  /** `hand-over`: its values are right already, and only their ownership is put right. */
  action: 'patch' | 'create' | 'delete' | 'hand-over';
  diff: ObjectDiff;
  live?: KubeObject;
  /** The first step is tried as a dry run. */
  steps: Step[];
  restartsPods?: boolean;
  /** What recreating the object does not bring back, such as a claim's data. */
  caveat?: string;
}

export interface RevertPlan extends ReleasePlan {
  /** Absent where a backup outlived its release. */
  stored?: Release;
  /** The desired state is a backup, and not the record. */
  backup?: boolean;
  reversals: Reversal[];
  /** Why some of the drift is left out. */
  stays: Risk[];
}

/** Masked, and in the shape that `-o json` prints. */
export interface RevertedRelease extends ReleaseName {
  /** `remains`: some of the chosen drift stays, or has come back. */
  result: 'unchanged' | 'planned' | 'reverted' | 'remains' | 'not-ready' | 'refused' | 'failed';
  objects: (ObjectResult & Pick<Reversal, 'action' | 'restartsPods' | 'caveat'>)[];
  steps: string[];
  stays: { object: ObjectRef; message: string }[];
  problems: RiskResult[];
  warnings: string[];
  error?: string;
  readiness?: ObjectReadiness[];
  /** The drift check after the revert. */
  drift?: ReleaseResult;
}

/** Best first. */
export const REVERT_OUTCOMES: RevertedRelease['result'][] = [
  'unchanged',
  'reverted',
  'planned',
  'remains',
  'not-ready',
  'refused',
  'failed',
];

export interface RevertResult {
  result: RevertedRelease['result'];
  releases: RevertedRelease[];
  /** The file that holds what was overwritten. */
  backup?: string;
  errors: string[];
}
