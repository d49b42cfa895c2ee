import { chmodSync, copyFileSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from 'tar';
import { parse, stringify } from 'yaml';
import { OWNER_FILE } from '../../src/core/abandoned-folders.ts';
import { privateFolder } from '../../src/core/private-folder.ts';
import { VERSION } from '../../src/core/version.ts';
import { AFTER_INSTALL, diffPluginManifest, inPluginFolder } from '../../src/helm-diff/plugin.ts';
import { buildExecutable } from '../executable.ts';
import { EXECUTABLE, ROOT } from '../paths.ts';
import { NOTICES, nodeNotice, noticesFor } from './notices.ts';
import { archiveName, executableName, type Platform, type PluginName, thisPlatform } from './platform.ts';

// Fixed, so that the same files give the same checksum.
const FILE_TIME = new Date('2000-01-01T00:00:00Z');

/** Builds this platform's archives, one for each plugin. */
export async function writeArchives(folder: string): Promise<void> {
  const notices = `${noticesFor(await buildExecutable())}\n${await nodeNotice()}`;
  const shared = { LICENSE: readFileSync(join(ROOT, 'LICENSE'), 'utf8'), [NOTICES]: notices };
  await Promise.all([
    writeArchive(folder, 'parity', {
      ...shared,
      'plugin.yaml': pluginManifest(),
      'plugin.complete': flattened('plugin.complete'),
    }),
    writeArchive(folder, 'diff', { ...shared, 'plugin.yaml': diffArchiveManifest(thisPlatform()) }),
  ]);
}

/** The archive is flat and has no "./" entry, since Helm 3 can install no other shape. */
async function writeArchive(folder: string, plugin: PluginName, texts: Record<string, string>): Promise<void> {
  const staging = privateFolder();
  const executable = executableName(thisPlatform());
  copyFileSync(EXECUTABLE, join(staging.path, executable));
  for (const [name, text] of Object.entries(texts)) writeFileSync(join(staging.path, name), text);
  const members = readdirSync(staging.path)
    .filter((name) => name !== OWNER_FILE)
    .sort();
  for (const name of members) {
    chmodSync(join(staging.path, name), [executable, 'plugin.complete'].includes(name) ? 0o755 : 0o644);
  }

  const archive = join(folder, archiveName(thisPlatform(), plugin));
  await create(
    { file: `${archive}.partial`, cwd: staging.path, gzip: true, portable: true, mtime: FILE_TIME },
    members,
  );
  renameSync(`${archive}.partial`, archive);
  await staging.remove();
}

/** The checkout's plugin.yaml, adapted for an archive: the executable lies beside it and needs no build. */
export function pluginManifest(): string {
  return stringify({ ...parse(flattened('plugin.yaml')), version: VERSION, hooks: undefined });
}

/** Helm runs a hook with `sh`, which Windows may lack. */
function diffArchiveManifest(platform: Platform): string {
  const program = inPluginFolder(executableName(platform));
  return diffPluginManifest(
    program,
    platform.os === 'windows' ? undefined : { install: `"${program}" ${AFTER_INSTALL}` },
  );
}

function flattened(file: string): string {
  return readFileSync(join(ROOT, file), 'utf8').replace(/dist[\\/]/g, '');
}
