// Reads the certificates that the user names on the command line.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { UserError } from '../../core/errors.ts';
import { readTextFile } from '../../core/text-file.ts';
import type { Masker } from '../../secrets/masker.ts';
import { usersHelm2Home } from '../local/programs.ts';
import { certificateFaults } from './certificates.ts';
import type { ClientTls, KeyPair, Pem } from './finding.ts';

export interface TlsFlags {
  tls?: boolean;
  tlsVerify?: boolean;
  tlsCaCert?: string;
  tlsCert?: string;
  tlsKey?: string;
  tlsHostname?: string;
  tillerTlsCert?: string;
  tillerTlsKey?: string;
}

function readPem(path: string | undefined): Pem | undefined {
  return path ? { source: path, text: readTextFile(path) } : undefined;
}

/**
 * Reads the client's TLS settings from flags, Helm 2's variables and its default files. --tls-cert alone turns TLS on.
 */
export function readClientTls(flags: TlsFlags, masker: Masker): ClientTls | undefined {
  const { env } = process;
  const isOn = (variable: string) => /^(1|t|true)$/i.test(env[variable] ?? '');
  const verify = flags.tlsVerify ?? isOn('HELM_TLS_VERIFY');
  if (!verify && !flags.tls && !flags.tlsCert && !isOn('HELM_TLS_ENABLE')) return undefined;
  const read = (given: string | undefined, variable: string, file: string) => {
    const usual = join(usersHelm2Home(), file);
    return readPem(given || env[variable] || (existsSync(usual) ? usual : undefined));
  };
  const cert = read(flags.tlsCert, 'HELM_TLS_CERT', 'cert.pem');
  const key = read(flags.tlsKey, 'HELM_TLS_KEY', 'key.pem');
  const ca = verify ? read(flags.tlsCaCert, 'HELM_TLS_CA_CERT', 'ca.pem') : undefined;
  masker.learnSecret(key?.text ?? '');
  if (!cert !== !key) throw new UserError('a client certificate needs both --tls-cert and --tls-key');
  if (verify && !ca) throw new UserError("--tls-verify needs the CA of Tiller's certificate: pass --tls-ca-cert");
  return { cert, key, ca, verify, hostname: flags.tlsHostname || env.HELM_TLS_HOSTNAME || '127.0.0.1' };
}

/** Refuses files with which Tiller could not serve. */
export function readServerTls(
  { tillerTlsCert, tillerTlsKey, tlsCaCert }: TlsFlags,
  masker: Masker,
): KeyPair | undefined {
  if (!tillerTlsCert && !tillerTlsKey) return undefined;
  if (!tillerTlsCert || !tillerTlsKey)
    throw new UserError("Tiller's Secret needs both --tiller-tls-cert and --tiller-tls-key");
  const pair = { cert: readPem(tillerTlsCert), key: readPem(tillerTlsKey), ca: readPem(tlsCaCert) };
  masker.learnSecret(pair.key?.text ?? '');
  const fault = certificateFaults(pair).find(({ severity }) => severity === 'error');
  if (fault) throw new UserError(`these files cannot be Tiller's: ${fault.message}; nothing was changed`);
  return pair;
}
