import { UserError } from '../core/errors.ts';
import { UnreachableError } from './api-error.ts';

/** Collects what a check could not read, so that one part that fails does not stop the others. */
export class Gaps {
  /** Not yet masked. */
  readonly messages: string[] = [];

  async attempt<T>(what: string, work: Promise<T>): Promise<T | undefined> {
    try {
      return await work;
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof UnreachableError) throw error;
      this.messages.push(`${what}: ${error.message}`);
      return undefined;
    }
  }
}
