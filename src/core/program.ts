import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { cancelCleanup, isReadOnly, onCleanup } from './cleanup.ts';

const STOP_GRACE_MS = { reading: 300, writing: 5000 };

export interface Started {
  child: ChildProcess;
  /** The exit code, or 128 plus the signal's number. Rejects if the program could not be started. */
  exited: Promise<number>;
  stop(): Promise<void>;
  /** Leaves the program running when this process ends. */
  keep(): void;
}

/** Starts a program with no shell. It is stopped at the latest when this process ends. */
export async function startProgram(command: string, args: string[], options: SpawnOptions = {}): Promise<Started> {
  // On Windows, Node cannot start the batch files that some credential plugins are, such as gcloud.cmd.
  const spawner = process.platform === 'win32' ? import('cross-spawn') : import('node:child_process');
  const [{ spawn }, os] = await Promise.all([spawner, import('node:os')]);
  const child = spawn(command, args, options);
  const ended = new Promise<void>((resolve) => child.once('exit', resolve).once('error', () => resolve()));
  const exited = new Promise<number>((resolve, reject) => {
    child.once('error', reject);
    child.once('close', (code, signal) => resolve(code ?? 128 + (signal ? os.constants.signals[signal] : 0)));
  });
  const stop = onCleanup(async () => {
    if (child.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    child.kill(options.killSignal ?? 'SIGTERM');
    const timer = setTimeout(() => child.kill('SIGKILL'), STOP_GRACE_MS[isReadOnly() ? 'reading' : 'writing']);
    await ended;
    clearTimeout(timer);
  });
  exited.then(stop, stop);
  return { child, exited, stop, keep: () => cancelCleanup(stop) };
}

export interface Finished {
  code: number;
  stdout: string;
  stderr: string;
}

export interface ProgramOptions extends SpawnOptions {
  input?: string;
  onStart?(started: Started): void;
}

export async function runProgram(command: string, args: string[], options: ProgramOptions = {}): Promise<Finished> {
  const started = await startProgram(command, args, options);
  const { child, exited } = started;
  options.onStart?.(started);
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  child.stdout?.on('data', (chunk) => stdout.push(chunk));
  child.stderr?.on('data', (chunk) => stderr.push(chunk));
  // A program may exit without reading its input; its exit code tells the rest.
  child.stdin?.on('error', () => {}).end(options.input);
  const code = await exited;
  return { code, stdout: Buffer.concat(stdout).toString(), stderr: Buffer.concat(stderr).toString() };
}

/** Every executable of that name on the PATH, in order. */
export function findOnPath(name: string, path = process.env.PATH ?? ''): string[] {
  const file = process.platform === 'win32' ? name.replace(/(\.exe)?$/i, '.exe') : name;
  const folders = path.split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, file)).filter(isExecutable);
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Whether this is the single executable, and not a script that Node runs. */
export const isPackaged = () =>
  import('node:sea').then(
    ({ isSea }) => isSea(),
    () => false,
  );
