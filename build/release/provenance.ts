// "helm plugin package" signs only its own archives, which Helm 3 cannot install. This is the same format, for ours.

import { stringify } from 'yaml';
import { HELM_DIFF_VERSION } from '../../src/cli/helm-diff/plugin.ts';
import { messageOf, UserError } from '../../src/core/errors.ts';
import { runProgram } from '../../src/core/program.ts';
import { VERSION } from '../../src/core/version.ts';
import type { Archive } from './krew.ts';

export interface Signer {
  /** A name, address or fingerprint in GnuPG's keyring. */
  key: string;
  passphraseFile?: string;
}

export async function provenanceOf(
  { name, plugin, sha256 }: Archive,
  { key, passphraseFile }: Signer,
): Promise<string> {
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
