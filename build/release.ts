// npm run release: this platform's archives, then the checksums, krew manifest and signatures of all in the folder.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { stringify } from 'yaml';
import { messageOf, UserError } from '../src/core/errors.ts';
import { runProgram } from '../src/core/program.ts';
import { VERSION } from '../src/core/version.ts';
import { HELM_DIFF_VERSION } from '../src/helm-diff/plugin.ts';
import { RELEASE } from './paths.ts';
import { writeArchives } from './release/archive.ts';
import { type Archive, KREW_MANIFEST, krewManifest } from './release/krew.ts';
import { PLUGINS, type PluginName, platformOf } from './release/platform.ts';
import { runScript } from './script.ts';

// A reserved name, which never resolves.
const UNPUBLISHED = `https://unpublished.invalid/v${VERSION}`;

const flags = new Command('npm run release --')
  .option('--out <folder>', 'where to write', RELEASE)
  .addOption(new Option('--base-url <url>', 'where the archives will be downloaded from').env('RELEASE_BASE_URL'))
  .addOption(new Option('--key <name>', 'sign with this GnuPG key, for Helm 4').env('RELEASE_KEY'))
  .option('--passphrase-file <file>', "the key's passphrase")
  .option('--no-build', 'only list and sign the archives that are already in the folder')
  .parse()
  .opts<{ out: string; baseUrl?: string; key?: string; passphraseFile?: string; build: boolean }>();

await runScript(async () => {
  const { out, baseUrl, key, passphraseFile } = flags;
  if (baseUrl && !/^https?:\/\/\S+$/.test(baseUrl)) throw new UserError(`"${baseUrl}" is not an http or https URL`);
  mkdirSync(out, { recursive: true });
  if (flags.build) await writeArchives(out);
  const archives = PLUGINS.flatMap((plugin) => archivesIn(out, plugin));
  if (archives.length === 0) throw new UserError(`${out} has no archive of version ${VERSION}`);

  const write = (name: string, text: string) => {
    writeFileSync(join(out, name), text);
    console.log(join(out, name));
  };
  for (const { name } of archives) {
    console.log(join(out, name));
    // An earlier signature may be of other bytes.
    rmSync(join(out, `${name}.prov`), { force: true });
  }
  write('checksums.txt', archives.map(({ name, sha256 }) => `${sha256}  ${name}\n`).join(''));
  write(
    KREW_MANIFEST,
    krewManifest(
      archives.filter(({ plugin }) => plugin === 'parity'),
      baseUrl || UNPUBLISHED,
    ),
  );
  if (key) {
    for (const archive of archives) write(`${archive.name}.prov`, await provenanceOf(archive, { key, passphraseFile }));
  }
  if (!baseUrl) console.error('note: without --base-url, krew can install this manifest only with --archive');
  return 0;
});

function archivesIn(folder: string, plugin: PluginName): Archive[] {
  return readdirSync(folder)
    .sort()
    .flatMap((name) => {
      const platform = platformOf(name, plugin);
      if (!platform) return [];
      return {
        ...platform,
        name,
        plugin,
        sha256: createHash('sha256')
          .update(readFileSync(join(folder, name)))
          .digest('hex'),
      };
    });
}

interface Signer {
  /** A name, address or fingerprint in GnuPG's keyring. */
  key: string;
  passphraseFile?: string;
}

/** A .prov file in Helm's format. "helm plugin package" signs only its own archives, which Helm 3 cannot install. */
async function provenanceOf({ name, plugin, sha256 }: Archive, { key, passphraseFile }: Signer): Promise<string> {
  const parts = [
    { name: plugin, version: plugin === 'diff' ? HELM_DIFF_VERSION : VERSION },
    { files: { [name]: `sha256:${sha256}` } },
  ];
  const input = parts.map((part) => stringify(part, { lineWidth: 0 })).join('\n...\n');
  const unlock = passphraseFile ? ['--pinentry-mode', 'loopback', '--passphrase-file', passphraseFile] : [];
  const args = ['--batch', '--clearsign', '--digest-algo', 'SHA512', '--local-user', key, ...unlock];
  const { code, stdout, stderr } = await runProgram('gpg', args, { input }).catch((error) => {
    throw new UserError(`signing needs GnuPG's gpg on the PATH: ${messageOf(error)}`);
  });
  if (code !== 0) throw new UserError(`gpg could not sign ${name} with the key "${key}":\n${stderr.trim()}`);
  return stdout;
}
