import { readFileSync } from 'node:fs';
import { messageOf, UserError } from '../core/errors.ts';

/** A certificate or key, given inline or as a file. */
export function readPem(data: string | undefined, file: string | undefined, what: string): Buffer | undefined {
  if (data) return Buffer.from(data, 'base64');
  try {
    return file ? readFileSync(file) : undefined;
  } catch (error) {
    throw new UserError(`cannot read the ${what}: ${messageOf(error)}`, { cause: error });
  }
}
