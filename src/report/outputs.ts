// What each command prints as JSON or YAML. `npm run schemas` writes schemas/NAME.json for each member of `Outputs`.
import type { ContextResult, DiffResult } from '../compare/result.ts';
import type { PlanResult } from '../declared/model.ts';
import type { DeleteResult } from '../delete/result.ts';
import type { ListedRelease } from '../fleet/list.ts';
import type { WatchEvent } from '../fleet/watch.ts';
import type { InstallResult } from '../install/model.ts';
import type { AcceptResult } from '../revert/accept.ts';
import type { RevertResult } from '../revert/model.ts';
import type { MigrateResult } from '../tiller/migration/migrate.ts';
import type { AcceptedValues } from '../values/accept.ts';
import type { FleetHealth } from './fleet-health.ts';
import type { ShownHealth } from './health.ts';
import type { StructuredEntry, SummaryEntry } from './helm-diff/formats.ts';

/** A receipt is not among them, since `prove/receipt/schema.ts` makes both its type and its schema. */
export interface Outputs {
  /** `diff`, in each mode but `--watch`, and `compare`. */
  diff: DiffResult;
  /** One line of `diff --watch`. */
  'diff-watch': WatchEvent;
  /** `plan`. */
  plan: PlanResult;
  /** `list`. */
  list: { contexts: ContextResult[]; releases: ListedRelease[] };
  /** `revert`. */
  revert: RevertResult;
  /** `accept`, into an ignore file. */
  accept: AcceptResult;
  /** `accept --into-values`. */
  'accept-into-values': AcceptedValues;
  /** `install` and `rollback`. */
  install: InstallResult;
  /** `delete`. */
  delete: DeleteResult;
  /** `health`, in one context. */
  health: ShownHealth & { context: string; steps?: string[]; fixed: string[] };
  /** `health` with `--contexts` or `--all-contexts`. */
  'health-contexts': FleetHealth;
  /** `migrate`. */
  migrate: MigrateResult;
  /** `prove --dry-run`. */
  'prove-dry-run': { steps: string[] };
  /** `receipt verify`. */
  'receipt-verify': {
    result: 'intact' | 'altered' | 'incomplete';
    /** Absent where the receipt is malformed. */
    verdict?: 'pass' | 'watch' | 'blocked';
    problems: string[];
  };
  /** `helm diff --output json`. */
  'helm-diff-json': SummaryEntry[];
  /** `helm diff --output structured`. */
  'helm-diff-structured': StructuredEntry[];
}
