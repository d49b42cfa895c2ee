// Which authorities a TLS connection trusts. Every connection names them itself.
import tls, { type ConnectionOptions } from 'node:tls';
import { once } from '../core/collections.ts';

type Trust = Pick<ConnectionOptions, 'ca' | 'rejectUnauthorized'>;

/** kubectl trusts the system's store, where a company's own CA is. Node 20 cannot read it, and uses its bundled roots. */
const machineRoots = once(
  () => tls.getCACertificates && (['system', 'bundled', 'extra'] as const).flatMap((set) => tls.getCACertificates(set)),
);

/** Node would parse all of its default roots for the first connection, even one that brings its own CA. */
const dropDefaultRoots = once(() => tls.setDefaultCACertificates?.([]));

/** The given CA alone, else this machine's roots. */
export function authoritiesFor({ ca, rejectUnauthorized }: Trust = {}): ConnectionOptions['ca'] {
  dropDefaultRoots();
  return ca ?? (rejectUnauthorized === false ? [] : machineRoots());
}
