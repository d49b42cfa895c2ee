// Issues X.509 certificates, which Node can read but not write. Libraries for it outweigh the rest of this program.
import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';

export interface Identity {
  name: string;
  cert: string;
  key: string;
}

export interface Validity {
  from: Date;
  to: Date;
}

const TAG = { boolean: 1, integer: 2, bits: 3, octets: 4, oid: 6, text: 12, utcTime: 23, sequence: 0x30, set: 0x31 };
const OID = {
  ecdsaWithSha256: '2a8648ce3d040302',
  commonName: '550403',
  basicConstraints: '551d13',
  subjectAltName: '551d11',
};

/** With no issuer, a CA. Otherwise a certificate for a client, or for a server on 127.0.0.1. */
export function issueCertificate(name: string, { from, to }: Validity, issuer?: Identity): Identity {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const algorithm = sequence(oid(OID.ecdsaWithSha256));
  const extension = issuer
    ? sequence(oid(OID.subjectAltName), der(TAG.octets, sequence(der(0x87, Buffer.of(127, 0, 0, 1)))))
    : sequence(oid(OID.basicConstraints), der(TAG.octets, sequence(der(TAG.boolean, Buffer.of(0xff)))));
  const content = sequence(
    der(0xa0, der(TAG.integer, Buffer.of(2))), // version 3
    der(TAG.integer, Buffer.of(1), randomBytes(15)),
    algorithm,
    distinguishedName(issuer?.name ?? name),
    sequence(utcTime(from), utcTime(to)),
    distinguishedName(name),
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, sequence(extension)),
  );
  const signature = der(TAG.bits, Buffer.of(0), sign('sha256', content, issuer?.key ?? privateKey));
  const lines = sequence(content, algorithm, signature)
    .toString('base64')
    .replace(/.{1,64}/g, '$&\n');
  const key = String(privateKey.export({ type: 'pkcs8', format: 'pem' }));
  return { name, key, cert: `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n` };
}

function der(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}

function sequence(...parts: Buffer[]): Buffer {
  return der(TAG.sequence, ...parts);
}

function oid(hex: string): Buffer {
  return der(TAG.oid, Buffer.from(hex, 'hex'));
}

function distinguishedName(name: string): Buffer {
  return sequence(der(TAG.set, sequence(oid(OID.commonName), der(TAG.text, Buffer.from(name)))));
}

function utcTime(date: Date): Buffer {
  return der(
    TAG.utcTime,
    Buffer.from(
      date
        .toISOString()
        .slice(2)
        .replace(/[-:T]|\.\d+/g, ''),
    ),
  );
}
