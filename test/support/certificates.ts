import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { folderWith } from './lab.ts';

/** A self-signed client certificate for an administrator. The API server is told to trust it as its own CA. */
export function adminCertificate() {
  const folder = folderWith();
  const [cert, key] = [join(folder, 'admin.crt'), join(folder, 'admin.key')];
  const args = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /O=system:masters/CN=admin';
  execFileSync('openssl', [...args.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  return { cert, key };
}
