// Changes to a user's file, which parallel jobs may write too.
import { existsSync } from 'node:fs';
import { fileFailure, isUserError, UserError } from './errors.ts';
import { withFileLock } from './file-lock.ts';
import { readTextFile, replaceFile } from './text-file.ts';

export const textIfPresent = (file: string) => (existsSync(file) ? readTextFile(file) : '');

/** `edit` gives the new text, or nothing to leave the file alone. Says whether the file was written. */
export async function editTextFile(file: string, edit: (text: string) => string | undefined): Promise<boolean> {
  let edited: string | undefined;
  try {
    await withFileLock(file, async () => {
      edited = edit(textIfPresent(file));
      if (edited !== undefined) replaceFile(file, edited);
    });
  } catch (error) {
    throw isUserError(error) ? error : new UserError(`cannot write ${file}: ${fileFailure(error)}`, { cause: error });
  }
  return edited !== undefined;
}
