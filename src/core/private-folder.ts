// Temporary folders for kubeconfigs, keys and values.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { FOLDER_PREFIX, OWNER_FILE, removeFolder } from './abandoned-folders.ts';
import { cancelCleanup, onCleanup } from './cleanup.ts';
import { fileFailure, UserError } from './errors.ts';
import { localProcess, processSpace } from './local-process.ts';

export interface PrivateFolder {
  path: string;
  /** Writes a file that only this user can read, and gives its path. */
  write(name: string, content: string | Buffer): string;
  remove(): Promise<void>;
  /** Leaves the folder in place when the process ends. */
  keep(): void;
}

/** A new temporary folder. It is removed when the process ends or, after a kill, by the next run. */
export function privateFolder(): PrivateFolder {
  const path = inTemporaryFolder(() => mkdtempSync(join(tmpdir(), FOLDER_PREFIX)));
  const remove = onCleanup(() => removeFolder(path));
  function write(name: string, content: string | Buffer): string {
    inTemporaryFolder(() => writeFileSync(join(path, name), content, { mode: 0o600 }));
    return join(path, name);
  }
  function keep(): void {
    cancelCleanup(remove);
    rmSync(join(path, OWNER_FILE), { force: true });
  }
  write(OWNER_FILE, JSON.stringify({ space: processSpace(), ...localProcess(process.pid) }));
  return { path, write, remove, keep };
}

function inTemporaryFolder<T>(write: () => T): T {
  try {
    return write();
  } catch (error) {
    const cause = fileFailure(error);
    throw new UserError(
      `cannot write to the temporary folder ${tmpdir()}: ${cause}; mend that, or name another in TMPDIR`,
    );
  }
}
