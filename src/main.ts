// The process boundary: signals, the exit code and the end.
import { speaksHelmDiff } from './cli/commands/helm-diff.ts';
import { detectHost } from './cli/host.ts';
import { run } from './cli/program.ts';
import { removeAbandonedFolders } from './core/abandoned-folders.ts';
import { runCleanups } from './core/cleanup.ts';
import { codeOf } from './core/errors.ts';
import { exitNow, exitSoon } from './core/exit.ts';

const EXIT_ON_SIGNAL = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 };

async function exit(code: number): Promise<void> {
  // process.exit alone would cut off what a pipe has not taken yet.
  const pending = [process.stdout, process.stderr].filter((stream) => stream.writableLength > 0 && !stream.destroyed);
  await Promise.all(pending.map((stream) => new Promise((resolve) => stream.write('', resolve))));
  exitSoon(code);
}

const interruption = new AbortController();

function stop(code: number): void {
  if (interruption.signal.aborted) return;
  interruption.abort();
  runCleanups().then(() => exitNow(code));
}

async function main(): Promise<void> {
  const host = detectHost([process.argv0, process.argv[1] ?? ''], process.env);
  // To helm-diff's callers, 2 means "changes".
  const failed = speaksHelmDiff(process.argv.slice(2), host) ? 1 : 2;
  // Work that stops without an answer must not end in Node's own 0, or a crash in its 1, which means "differences".
  process.on('beforeExit', () => {
    process.exitCode = failed;
  });
  process.on('uncaughtException', (error) => {
    process.stderr.write(`error: unexpected ${codeOf(error) ?? error.name}. This is a bug; please report it.\n`);
    stop(failed);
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

  // Done while the command waits for its first answer.
  const tidying = new Promise(setImmediate).then(removeAbandonedFolders);
  const code = await run(process.argv.slice(2), host, interruption.signal);
  if (interruption.signal.aborted) return;
  await tidying;
  await runCleanups();
  await new Promise(setImmediate);
  await exit(outputFailed ? failed : code);
}

main();
