import { fstatSync } from 'node:fs';
import { messageOf, UserError } from '../core/errors.ts';
import { printable } from '../core/text.ts';
import type { Streams } from '../report/streams.ts';
import type { Masker } from '../secrets/masker.ts';

const PROGRESS_DELAY_MS = 400;
const PROGRESS_INTERVAL_MS = 80;
const CLEAR_LINE = '\r\x1b[K';

/** The process's streams. Nothing reaches stderr unmasked or with raw control characters. */
export class Terminal implements Streams {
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

  get isTerminal(): boolean {
    return process.stdout.isTTY === true;
  }

  get hasOneDestination(): boolean {
    const [output, errors] = [fstatSync(1), fstatSync(2)];
    return output.ino !== 0 && output.ino === errors.ino && output.dev === errors.dev;
  }

  print(report: string): void {
    this.clearProgress();
    process.stdout.write(report);
  }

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

  /** Reports the error that ended the run. Any but a `UserError` is a bug. */
  failure(error: unknown): void {
    const { masker } = this;
    if (error instanceof UserError) this.info(`error: ${error.message}`);
    else
      this.info(`error: ${masker.text(messageOf(error))}\nThis is a bug; please report it with the output of --debug.`);
    if (error instanceof Error) this.debug(masker.text(error.stack ?? ''));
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
