// Which authorities a TLS connection trusts. Every connection names them itself.
import tls, { type ConnectionOptions } from 'node:tls';
import { once } from '../../core/collections.ts';

type Trust = Pick<ConnectionOptions, 'ca' | 'rejectUnauthorized'>;

/** kubectl trusts the system's store, where a company's own CA is. Node 20 cannot read it, and uses its bundled roots. */
const machineRoots = once(
  () => tls.getCACertificates && (['system', 'bundled', 'extra'] as const).flatMap((set) => tls.getCACertificates(set)),
);

/** The given CA alone, else this machine's roots. */
export function authoritiesFor({ ca, rejectUnauthorized }: Trust = {}): ConnectionOptions['ca'] {
  return ca ?? (rejectUnauthorized === false ? [] : machineRoots());
}
