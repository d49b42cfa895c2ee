// How far a delete has come, so that it can be resumed. This is stored in the description of the newest record, where
// `helm history` shows it too.
import type { Revision } from './model.ts';

export type DeleteEvent = 'pre-delete' | 'post-delete';

/** The revision's status and description before the delete began, and the last event whose hooks need not run again. */
export interface DeleteProgress {
  status: string;
  description: string;
  passed?: DeleteEvent;
}

const DESCRIPTION = /^Deletion in progress, past (pre-delete|post-delete); was ([a-z-]+): (.*)$/s;

export function describeProgress({ status, description }: DeleteProgress, passed: DeleteEvent): string {
  return `Deletion in progress, past ${passed}; was ${status}: ${description}`;
}

export function progressOf({ storage, status, description, hooks }: Revision): DeleteProgress {
  if (status === 'uninstalled') return { status, description, passed: 'post-delete' };
  if (status !== 'uninstalling') return { status, description };
  const [, passed, was, wasDescribed = ''] = DESCRIPTION.exec(description) ?? [];
  if (was) return { status: was, description: wasDescribed, passed: passed as DeleteEvent };
  // Helm began this uninstall. Tiller sets the status after the pre-delete hooks. Helm 3 sets it before them, and
  // records how each hook ended.
  const done =
    storage === 'helm2' ||
    hooks.every(
      ({ events, phase }) => !events.includes('pre-delete') || (phase === 'Succeeded' && events.length === 1),
    );
  return { status, description, passed: done ? 'pre-delete' : undefined };
}
