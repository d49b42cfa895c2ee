import 'reflect-metadata';
import { KeyObject, type webcrypto } from 'node:crypto';
import { BasicConstraintsExtension, SubjectAlternativeNameExtension, X509CertificateGenerator } from '@peculiar/x509';

export interface Identity {
  name: string;
  cert: string;
  key: string;
  signingKey: webcrypto.CryptoKey;
}

export interface Validity {
  from: Date;
  to: Date;
}

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** With no issuer, a CA. Otherwise a certificate for a client, or for a server on 127.0.0.1. */
export async function issueCertificate(name: string, { from, to }: Validity, issuer?: Identity): Promise<Identity> {
  const { publicKey, privateKey } = await crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await X509CertificateGenerator.create({
    subject: [{ CN: [name] }],
    issuer: [{ CN: [issuer?.name ?? name] }],
    notBefore: from,
    notAfter: to,
    publicKey,
    signingKey: issuer?.signingKey ?? privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [
      issuer
        ? new SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }])
        : new BasicConstraintsExtension(true),
    ],
  });
  const key = String(KeyObject.from(privateKey).export({ type: 'pkcs8', format: 'pem' }));
  return { name, key, cert: `${certificate.toString('pem')}\n`, signingKey: privateKey };
}
