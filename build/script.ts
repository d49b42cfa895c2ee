import { runCleanups } from '../src/core/cleanup.ts';
import { UserError } from '../src/core/errors.ts';

/** Runs a script's work, and stops whatever it started on every way out. */
export async function runScript(work: () => Promise<number>): Promise<void> {
  let isStopping = false;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => {
      isStopping = true;
      runCleanups().then(() => process.exit(130));
    });
  }

  try {
    process.exitCode = await work();
  } catch (error) {
    if (!isStopping) console.error(error instanceof UserError ? `error: ${error.message}` : error);
    process.exitCode = 2;
  }
  await runCleanups();
}
