import type { Log } from '../core/log.ts';

/** Where a report goes: results to stdout, and through `Log` all else to stderr. */
export interface Streams extends Log {
  /** Writes a rendered report, which is masked and printable already, to stdout. */
  print(report: string): void;
  /** Masks one line of a result, and writes it to stdout. */
  say(line: string): void;
  /** Whether stdout is a terminal. */
  readonly isTerminal: boolean;
  /** Whether stdout and stderr lead to the same place, as after `2>&1`. */
  readonly hasOneDestination: boolean;
}

export function printErrors(streams: Streams, errors: string[]): void {
  for (const error of errors) streams.info(`error: ${error}`);
}
