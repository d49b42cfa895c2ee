// The encoding of a record in every Helm version: gzip, then base64, and base64 once more in a Secret.
import { constants, gunzipSync, gzipSync } from 'node:zlib';
import { codeOf, UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import { formatBytes, LIMITS } from '../core/limits.ts';
import type { KubeObject } from '../manifest/object.ts';

/** The most that a Secret or ConfigMap holds. */
export const RECORD_LIMIT_BYTES = 1024 * 1024;

export class CorruptRecordError extends UserError {
  constructor({ kind, metadata }: KubeObject, cause: string) {
    super(`the release record ${kind}/${metadata.name} in ${metadata.namespace} cannot be read: ${cause}`);
  }
}

/** The payload as Helm wrote it, which is what counts against the size limit. */
export function encodedPayload(object: KubeObject): string {
  const data = stringAt(object, 'data', 'release') ?? '';
  return object.kind === 'Secret' ? Buffer.from(data, 'base64').toString('latin1') : data;
}

export function unpackPayload(object: KubeObject): Buffer {
  const bytes = Buffer.from(encodedPayload(object), 'base64');
  if (bytes.length === 0) throw new CorruptRecordError(object, 'it has no data under the key "release"');
  if (bytes[0] !== 0x1f || bytes[1] !== 0x8b || bytes[2] !== 0x08) return bytes;
  try {
    return gunzipSync(bytes, { maxOutputLength: LIMITS.decompressedRecordBytes, chunkSize: bufferSizeFor(bytes) });
  } catch (error) {
    const tooLarge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE';
    const limit = formatBytes(LIMITS.decompressedRecordBytes);
    throw new CorruptRecordError(
      object,
      tooLarge ? `it expands beyond the limit of ${limit}` : 'its gzip data is damaged or cut off',
    );
  }
}

/** gzip's last four bytes give the unpacked size, so one buffer of that size does, with no copy and none to spare. */
function bufferSizeFor(gzipped: Buffer): number {
  const stated = gzipped.length >= 8 ? gzipped.readUInt32LE(gzipped.length - 4) : 0;
  return Math.min(Math.max(stated + constants.Z_MIN_CHUNK, gzipped.length), LIMITS.decompressedRecordBytes);
}

export function packPayload(content: string | Buffer): string {
  return gzipSync(content, { level: 9 }).toString('base64');
}
