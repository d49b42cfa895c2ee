import { existsSync, realpathSync } from 'node:fs';
import { codeOf, fileFailure, UserError } from './errors.ts';
import { polls } from './poll.ts';

const ABANDONED_AFTER_MS = 30_000;

/** Makes runs of this program take turns at a file. Rejects, before `work` starts, where its folder cannot be written. */
export async function withFileLock(file: string, work: () => Promise<void>): Promise<void> {
  const { lock } = await import('proper-lockfile');
  const options = {
    // The library's default, FILE.lock, is the name of kubectl's own lock on a kubeconfig.
    lockfilePath: `${existsSync(file) ? realpathSync(file) : file}.tillerless-lock`,
    realpath: false,
    stale: ABANDONED_AFTER_MS,
    // The default would throw from a timer, in the middle of saving a rotated token.
    onCompromised: () => {},
  };
  // The library's own retries would also wait for a folder that cannot be written.
  for await (const _ of polls(Number.POSITIVE_INFINITY, undefined, { longestMs: 200 })) {
    const unlock = await lock(file, options).catch((error) => {
      if (codeOf(error) !== 'ELOCKED') throw new UserError(`cannot write beside ${file}: ${fileFailure(error)}`);
    });
    if (unlock) return work().finally(() => unlock().catch(() => {}));
  }
}
