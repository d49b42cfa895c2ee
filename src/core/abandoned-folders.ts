import { lstatSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ifPossible } from './errors.ts';

export const FOLDER_PREFIX = 'tillerless-';
/** The file that names the process which owns a temporary folder. A folder that is kept on purpose has none. */
export const OWNER_FILE = '.owner';

export const removeFolder = (path: string) => rmSync(path, { recursive: true, force: true, maxRetries: 3 });

/** Removes the temporary folders of killed runs, since they may hold credentials. */
export async function removeAbandonedFolders(): Promise<void> {
  const names = ifPossible(() => readdirSync(tmpdir())) ?? [];
  for (const path of names.filter((name) => name.startsWith(FOLDER_PREFIX)).map((name) => join(tmpdir(), name))) {
    const { stateOf, processSpace } = await import('./local-process.ts');
    ifPossible(() => {
      if (process.getuid && lstatSync(path).uid !== process.getuid()) return;
      const owner = JSON.parse(readFileSync(join(path, OWNER_FILE), 'utf8'));
      if (stateOf(owner) === 'ended' && owner.space === processSpace()) removeFolder(path);
    });
  }
}
