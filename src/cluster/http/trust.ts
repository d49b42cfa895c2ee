// The certificate authorities that a TLS connection trusts. Every connection passes them explicitly.
import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import tls, { type ConnectionOptions } from 'node:tls';
import { once, unique } from '../../core/collections.ts';
import { ifPossible } from '../../core/errors.ts';

type Trust = Pick<ConnectionOptions, 'ca' | 'rejectUnauthorized'>;

/** kubectl trusts the system's store, where a company's own CA is. Node 20 cannot read it, and uses its bundled roots. */
const machineRoots = once(() => [
  ...(tls.getCACertificates
    ? (['system', 'bundled', 'extra'] as const).flatMap((set) => tls.getCACertificates(set))
    : tls.rootCertificates),
  ...listedRoots(),
]);

/** Go reads every file of each folder in SSL_CERT_DIR, where Node takes the whole list for one name. */
function listedRoots({ SSL_CERT_DIR = '', NODE_EXTRA_CA_CERTS = '' } = process.env): string[] {
  const inFolders = SSL_CERT_DIR.split(delimiter).flatMap(
    (folder) => ifPossible(() => readdirSync(folder).map((name) => join(folder, name))) ?? [],
  );
  const files = [...inFolders, NODE_EXTRA_CA_CERTS];
  return unique(files.flatMap((file) => ifPossible(() => readFileSync(file, 'utf8')) ?? []));
}

/** The given CA alone, else this machine's roots. */
export function authoritiesFor({ ca, rejectUnauthorized }: Trust = {}): ConnectionOptions['ca'] {
  return ca ?? (rejectUnauthorized === false ? [] : machineRoots());
}
