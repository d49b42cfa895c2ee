import { fstatSync } from 'node:fs';
import type { Log } from '../core/log.ts';
import { printable } from '../core/text.ts';
import type { Masker } from '../secrets/masker.ts';

const PROGRESS_DELAY_MS = 400;
const PROGRESS_INTERVAL_MS = 80;
const CLEAR_LINE = '\r\x1b[K';

/** The process's streams. Nothing reaches stderr unmasked or with raw control characters. */
export class Terminal implements Log {
  debugging = false;
  private readonly masker: Masker;
  private nextProgressAt = Date.now() + PROGRESS_DELAY_MS;
  private showsProgress = false;

  constructor(masker: Masker) {
    this.masker = masker;
  }

  get canAsk(): boolean {
    return process.stdin.isTTY === true && process.stderr.isTTY === true;
  }

  /** Whether results and errors end up in the same place, as after `2>&1`. */
  get hasOneDestination(): boolean {
    const [output, errors] = [fstatSync(1), fstatSync(2)];
    return output.ino !== 0 && output.ino === errors.ino && output.dev === errors.dev;
  }

  /** For a report, which its renderer has already masked and made printable. */
  print(report: string): void {
    this.clearProgress();
    process.stdout.write(report);
  }

  /** A line of a command's result, on stdout. */
  say(message: string): void {
    this.print(`${this.safe(message)}\n`);
  }

  info(message: string): void {
    this.clearProgress();
    process.stderr.write(`${this.safe(message)}\n`);
  }

  warn(message: string): void {
    this.info(`warning: ${message}`);
  }

  debug(message: string): void {
    if (this.debugging) this.info(`debug: ${message}`);
  }

  progress(message: string): void {
    if (Date.now() < this.nextProgressAt || !process.stderr.isTTY || process.env.TERM === 'dumb') return;
    this.nextProgressAt = Date.now() + PROGRESS_INTERVAL_MS;
    this.showsProgress = true;
    process.stderr.write(
      CLEAR_LINE +
        this.safe(message)
          .replaceAll('\n', ' ')
          .slice(0, (process.stderr.columns || 80) - 1),
    );
  }

  clearProgress(): void {
    if (this.showsProgress) process.stderr.write(CLEAR_LINE);
    this.showsProgress = false;
  }

  async confirm(question: string): Promise<boolean> {
    const { createInterface } = await import('node:readline/promises');
    this.clearProgress();
    const prompt = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    const closed = new Promise<string>((resolve) => prompt.once('close', () => resolve('')));
    const answer = await Promise.race([prompt.question(`${this.safe(question)} [y/N] `).catch(() => ''), closed]);
    prompt.close();
    return /^y(es)?$/i.test(answer.trim());
  }

  private safe(message: string): string {
    return printable(this.masker.knownSecrets(message));
  }
}
