/** Where work reports on itself. Everything goes to stderr, masked and made printable. */
export interface Log {
  info(message: string): void;
  warn(message: string): void;
  /** A line that the next one replaces; shown only on a terminal. */
  progress(message: string): void;
  debug(message: string): void;
}

export const silentLog: Log = { info() {}, warn() {}, progress() {}, debug() {} };

/** Logs the warnings that are not in `said` yet. A plan that is made twice would otherwise warn twice. */
export function warnOnce(log: Log, said: Set<string>, warnings: string[]): void {
  for (const warning of warnings) if (!said.has(warning) && said.add(warning)) log.warn(warning);
}
