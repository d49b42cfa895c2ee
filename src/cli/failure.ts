import { messageOf, UserError } from '../core/errors.ts';
import type { Invocation } from './invocation.ts';

export function reportFailure(error: unknown, { terminal, masker }: Invocation): void {
  if (error instanceof UserError) terminal.info(`error: ${error.message}`);
  else
    terminal.info(
      `error: ${masker.text(messageOf(error))}\nThis is a bug; please report it with the output of --debug.`,
    );
  if (error instanceof Error) terminal.debug(masker.text(error.stack ?? ''));
}
