import type { ConnectionOptions } from '../../cluster/connection.ts';
import type { CleanupItem, LegName, Spec } from '../receipt/schema.ts';

/** Where the two clusters come from. */
export interface Provider {
  description: NonNullable<Spec['provider']>;
  /** What `open` does, in words for the plan and the log. */
  intent: string;
  tools?: Record<string, string>;
  /** The clusters are the user's: nothing there may be overwritten, and each object that is made has to be removed. */
  borrows?: boolean;
  /** Why its clusters run no pods, if they do not. */
  noPods?: string;
  open(leg: LegName): Promise<ConnectionOptions>;
  /** Removes the clusters that `open` began to make, or says how to reach them. */
  close(): Promise<CleanupItem[]>;
}
