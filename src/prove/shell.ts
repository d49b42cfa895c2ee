// Runs a command line that the user typed. We insert nothing into it, and pass what it needs in the environment.
import { onCleanup } from '../core/cleanup.ts';
import { formatDuration } from '../core/duration.ts';
import { UserError } from '../core/errors.ts';
import { runProgram } from '../core/program.ts';
import { cleanLines } from '../readiness/diagnosis.ts';
import type { Masker } from '../secrets/masker.ts';

const LINES_SHOWN = 5;

/** Resolves to the command's standard output. */
export async function runShell(
  command: string,
  env: NodeJS.ProcessEnv,
  timeoutMs: number,
  masker: Masker,
  signal?: AbortSignal,
): Promise<string> {
  signal?.throwIfAborted();
  const hasGroups = process.platform !== 'win32';
  let stop = async () => {};
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    stop();
  }, timeoutMs);
  const { code, stdout, stderr } = await runProgram(command, [], {
    shell: true,
    env,
    // In a process group of its own, so that what the shell started can be stopped with it.
    detached: hasGroups,
    onStart({ child, stop: stopShell }) {
      stop = onCleanup(() => (hasGroups && child.pid ? killGroup(child.pid) : stopShell()));
      // A background child would keep the pipes, and so this run, open.
      child.once('exit', stop);
    },
  }).finally(() => clearTimeout(timer));
  if (code === 0) return stdout;
  const ending = timedOut ? `did not finish within ${formatDuration(timeoutMs)}` : `exited with code ${code}`;
  const said = cleanLines(stderr, masker).slice(-LINES_SHOWN).join('; ');
  throw new UserError(`"${masker.text(command)}" ${ending}${said && `: ${said}`}`);
}

function killGroup(leader: number): void {
  try {
    process.kill(-leader, 'SIGKILL');
  } catch {
    // The process group has already ended.
  }
}
