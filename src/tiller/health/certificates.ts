// Checks a certificate's dates, key and chain. No finding ever quotes a key.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { formatDuration } from '../../core/duration.ts';
import type { KeyPair, Pem, TillerFinding } from './finding.ts';

export type CertificateFault = Pick<TillerFinding, 'id' | 'severity' | 'message'>;

const WARN_BEFORE_MS = 30 * 86_400_000;

export function certificateFaults({ cert, key, ca }: KeyPair, now = Date.now()): CertificateFault[] {
  const [chain, authorities] = [parseCertificates(cert), parseCertificates(ca)];
  const [leaf] = chain;
  const faults: CertificateFault[] = [];
  if (cert && !leaf) faults.push(invalid(`${cert.source} holds no PEM certificate`));
  if (ca && authorities.length === 0) faults.push(invalid(`${ca.source} holds no PEM certificate`));
  if (key) faults.push(...keyFaults(key, leaf, cert));
  const roots = leaf ? rootsOf(chain, authorities) : authorities;
  if (leaf && authorities.length > 0 && roots.length === 0) {
    faults.push({
      id: 'tiller-cert-wrong-chain',
      severity: 'error',
      message: `${cert?.source} was issued by ${oneLine(leaf.issuer)}, and does not chain to the CA in ${ca?.source}`,
    });
  }
  // A bundle may hold a retired CA beside its successor.
  const root = (roots.length > 0 ? roots : authorities).toSorted(
    (a, b) => Date.parse(b.validTo) - Date.parse(a.validTo),
  )[0];
  faults.push(...chain.flatMap((certificate) => dateFaults(certificate, cert, now)));
  return root ? [...faults, ...dateFaults(root, ca, now)] : faults;
}

function parseCertificates(pem: Pem | undefined): X509Certificate[] {
  try {
    const blocks = pem?.text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
    return blocks.map((block) => new X509Certificate(block));
  } catch {
    return [];
  }
}

function keyFaults(key: Pem, leaf: X509Certificate | undefined, cert: Pem | undefined): CertificateFault[] {
  try {
    const privateKey = createPrivateKey({ key: key.text, passphrase: '' });
    if (!leaf || leaf.checkPrivateKey(privateKey)) return [];
    return [
      {
        id: 'tiller-cert-key-mismatch',
        severity: 'error',
        message: `${key.source} does not match the certificate in ${cert?.source}`,
      },
    ];
  } catch {
    return [invalid(`${key.source} holds no unencrypted PEM private key`)];
  }
}

/** The authorities at which the chain ends. */
function rootsOf(chain: X509Certificate[], authorities: X509Certificate[]): X509Certificate[] {
  const signs = (issuer: X509Certificate, subject: X509Certificate) =>
    issuer.subject === subject.issuer && subject.verify(issuer.publicKey);
  const linked = new Set(chain.slice(0, 1));
  for (const subject of linked) for (const issuer of chain) if (signs(issuer, subject)) linked.add(issuer);
  return authorities.filter((root) =>
    [...linked].some((subject) => root.raw.equals(subject.raw) || signs(root, subject)),
  );
}

function dateFaults(
  { subject, validFrom, validTo }: X509Certificate,
  pem: Pem | undefined,
  now: number,
): CertificateFault[] {
  const [from, to] = [Date.parse(validFrom), Date.parse(validTo)];
  const name = `the certificate ${oneLine(subject)} in ${pem?.source}`;
  const day = (time: number) => new Date(time).toISOString().slice(0, 10);
  if (to < now) return [{ id: 'tiller-cert-expired', severity: 'error', message: `${name} expired on ${day(to)}` }];
  if (from > now) return [invalid(`${name} is not valid before ${day(from)}`)];
  if (to - now > WARN_BEFORE_MS) return [];
  return [
    {
      id: 'tiller-cert-expiring',
      severity: 'warning',
      message: `${name} expires in ${formatDuration(to - now)}, on ${day(to)}`,
    },
  ];
}

function invalid(message: string): CertificateFault {
  return { id: 'tiller-cert-invalid', severity: 'error', message };
}

// Node gives no name for a certificate with an empty subject.
function oneLine(name = ''): string {
  return `"${name.replaceAll('\n', ', ')}"`;
}
