// The process boundary: the one place that exits.
import { detectHost } from './cli/host.ts';
import { run } from './cli/program.ts';
import { interrupt, interrupted, runCleanups } from './core/cleanup.ts';
import { codeOf } from './core/errors.ts';
import { settleHeap } from './core/settle-heap.ts';

const EXIT_ON_SIGNAL = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 };

async function exit(code: number): Promise<never> {
  // process.exit alone would cut off what a pipe has not taken yet.
  const pending = [process.stdout, process.stderr].filter((stream) => stream.writableLength > 0 && !stream.destroyed);
  await Promise.all(pending.map((stream) => new Promise((resolve) => stream.write('', resolve))));
  exitNow(code);
}

function exitNow(code: number): never {
  settleHeap();
  process.exit(code);
}

function stop(code: number): void {
  if (!interrupted.aborted) interrupt().then(() => exitNow(code));
}

async function main(): Promise<void> {
  // Work that stops without an answer must not end in Node's own 0, or a crash in its 1, which means "differences".
  process.on('beforeExit', () => {
    process.exitCode = 2;
  });
  process.on('uncaughtException', (error) => {
    process.stderr.write(`error: unexpected ${codeOf(error) ?? error.name}. This is a bug; please report it.\n`);
    stop(2);
  });
  for (const [signal, code] of Object.entries(EXIT_ON_SIGNAL)) process.on(signal, () => stop(code));
  // When a reader such as `head` goes away, the work still finishes, and the exit code still tells the result.
  let outputFailed = false;
  process.stdout.on('error', (error) => {
    if (codeOf(error) === 'EPIPE' || outputFailed) return;
    outputFailed = true;
    process.stderr.write(`error: cannot write the output: ${error.message}\n`);
  });
  process.stderr.on('error', () => {});

  const code = await run(process.argv.slice(2), detectHost([process.argv0, process.argv[1] ?? ''], process.env));
  if (interrupted.aborted) return;
  await runCleanups();
  await new Promise(setImmediate);
  await exit(outputFailed ? 2 : code);
}

main();
