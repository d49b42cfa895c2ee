import type { ObjectDiff } from '../compare/policy.ts';
import type { ObjectResult, ReleaseResult } from '../compare/result.ts';
import type { Selection } from '../compare/selection.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import type { Problem, Step } from '../plan/steps.ts';
import type { ObjectReadiness } from '../readiness/tracker.ts';
import type { Release } from '../release/model.ts';

export interface RevertOptions {
  selection: Selection;
  dryRun?: boolean;
  allowDataLoss?: boolean;
  takeOwnership?: boolean;
  /** `true`: for all that it touches. `false`: for nothing. Else for the workloads that were ready. */
  wait?: boolean;
  timeoutMs: number;
  backup?: string;
}

/** What is done to one object. */
export interface Reversal {
  /** `hand-over`: its values are right already, and only their ownership is put right. */
  action: 'patch' | 'create' | 'delete' | 'hand-over';
  diff: ObjectDiff;
  live?: KubeObject;
  /** The first is tried as a dry run. */
  steps: Step[];
  restartsPods?: boolean;
  /** What does not come back with it. */
  caveat?: string;
}

/** Drift that stays, and why. */
export interface Remainder {
  object: ObjectRef;
  message: string;
}

export interface RevertPlan {
  release: Release;
  reversals: Reversal[];
  stays: Remainder[];
  /** With any of these, nothing of the release is written. */
  problems: Problem[];
}

/** Masked, and in the shape that `-o json` prints. */
export interface RevertedRelease extends ReleaseName {
  /** `remains`: some of the chosen drift stays, or has come back. */
  result: 'unchanged' | 'planned' | 'reverted' | 'remains' | 'not-ready' | 'refused' | 'failed';
  objects: (ObjectResult & Pick<Reversal, 'action' | 'restartsPods' | 'caveat'>)[];
  stays: Remainder[];
  problems: Problem[];
  error?: string;
  readiness?: ObjectReadiness[];
  /** The check that it ended with. */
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
