import { accessSync, constants, existsSync, mkdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, UserError } from '../../core/errors.ts';
import { replaceFile } from '../../core/text-file.ts';

/** Checks now that the file can be written, rather than after the run. The writer replaces it in one step. */
export function receiptWriter(path: string): (text: string) => void {
  const failure = (cause: string) => new UserError(`cannot write the receipt ${path}: ${cause}`);
  const existing = existsSync(path) ? statSync(path) : undefined;
  if (path === '-' || path === '') throw failure('name a file; -o yaml prints the receipt');
  if (existing?.isDirectory()) throw failure('it is a folder');
  // A pipe or a device is written to, never replaced.
  if (existing && !existing.isFile()) return (text) => writeFileSync(path, text);
  try {
    mkdirSync(dirname(path), { recursive: true });
    accessSync(dirname(path), constants.W_OK);
  } catch (error) {
    throw failure(messageOf(error));
  }
  return (text) => {
    try {
      replaceFile(path, text);
    } catch (error) {
      throw failure(messageOf(error));
    }
  };
}
