import { existsSync, mkdirSync, realpathSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { codeOf, fileFailure, ifPossible, UserError } from './errors.ts';
import { polls } from './poll.ts';

const ABANDONED_AFTER_MS = 90_000;

/** Makes runs of this program take turns at a file. Rejects, before `work` starts, where its folder cannot be written. */
export async function withFileLock(file: string, work: () => Promise<void>): Promise<void> {
  const lock = `${existsSync(file) ? realpathSync(file) : file}.tillerless-lock`;
  for await (const _ of polls(Number.POSITIVE_INFINITY, undefined, { longestMs: 200 })) {
    try {
      mkdirSync(lock);
      break;
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw new UserError(`cannot write beside ${file}: ${fileFailure(error)}`);
      ifPossible(() => Date.now() - statSync(lock).mtimeMs > ABANDONED_AFTER_MS && rmdirSync(lock));
    }
  }
  await work().finally(() => rmSync(lock, { recursive: true, force: true }));
}
