// The encoding of a record in every Helm version: gzip, then base64, and base64 once more in a Secret.
import { gunzipSync, gzipSync } from 'node:zlib';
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
    return gunzipSync(bytes, { maxOutputLength: LIMITS.decompressedRecordBytes, chunkSize: 128 * 1024 });
  } catch (error) {
    const tooLarge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE';
    const limit = formatBytes(LIMITS.decompressedRecordBytes);
    throw new CorruptRecordError(
      object,
      tooLarge ? `it expands beyond the limit of ${limit}` : 'its gzip data is damaged or cut off',
    );
  }
}

export function packPayload(content: string | Buffer): string {
  return gzipSync(content, { level: 9 }).toString('base64');
}
