import { chmodSync, copyFileSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from 'tar';
import { parse, stringify } from 'yaml';
import { OWNER_FILE } from '../../src/core/abandoned-folders.ts';
import { privateFolder } from '../../src/core/private-folder.ts';
import { VERSION } from '../../src/core/version.ts';
import { buildExecutable } from '../executable.ts';
import { EXECUTABLE, ROOT } from '../paths.ts';
import { NOTICES, nodeNotice, noticesFor } from './notices.ts';
import { archiveName, executableName, thisPlatform } from './platform.ts';

// Fixed, so that the same files give the same checksum.
const FILE_TIME = new Date('2000-01-01T00:00:00Z');

/** Builds this platform's archive. It is flat and has no "./" entry, since Helm 3 can install no other shape. */
export async function writeArchive(folder: string): Promise<void> {
  const metafile = await buildExecutable();
  const staging = privateFolder();
  const executable = executableName(thisPlatform());
  const add = (name: string, text: string) => writeFileSync(join(staging.path, name), text);
  copyFileSync(EXECUTABLE, join(staging.path, executable));
  add('plugin.yaml', pluginManifest());
  add('plugin.complete', flattened('plugin.complete'));
  add('LICENSE', readFileSync(join(ROOT, 'LICENSE'), 'utf8'));
  add(NOTICES, `${noticesFor(metafile)}\n${await nodeNotice()}`);
  const members = readdirSync(staging.path)
    .filter((name) => name !== OWNER_FILE)
    .sort();
  for (const name of members) {
    chmodSync(join(staging.path, name), [executable, 'plugin.complete'].includes(name) ? 0o755 : 0o644);
  }

  const archive = join(folder, archiveName(thisPlatform()));
  await create(
    { file: `${archive}.partial`, cwd: staging.path, gzip: true, portable: true, mtime: FILE_TIME },
    members,
  );
  renameSync(`${archive}.partial`, archive);
  await staging.remove();
}

/** The checkout's, for an executable that lies beside it and needs no build. */
export function pluginManifest(): string {
  return stringify({ ...parse(flattened('plugin.yaml')), version: VERSION, hooks: undefined });
}

function flattened(file: string): string {
  return readFileSync(join(ROOT, file), 'utf8').replace(/dist[\\/]/g, '');
}
