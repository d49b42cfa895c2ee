import { closeSync, openSync, readSync } from 'node:fs';
import { codeOf, messageOf, UserError } from './errors.ts';
import { formatBytes, LIMITS } from './limits.ts';

const CAUSES: Record<string, string> = {
  ENOENT: 'no such file',
  EISDIR: 'it is a folder, not a file',
  EACCES: 'permission denied',
};

/** Reads a user's file, or standard input for `-`, in any of the encodings that editors and shells save. */
export function readTextFile(path: string): string {
  const name = path === '-' ? 'standard input' : path;
  try {
    return decodeText(readBounded(path));
  } catch (error) {
    throw new UserError(`cannot read ${name}: ${CAUSES[codeOf(error) ?? ''] ?? messageOf(error)}`, { cause: error });
  }
}

// Read in pieces, since a pipe has no size to check first.
function readBounded(path: string): Buffer {
  const descriptor = path === '-' ? 0 : openSync(path, 'r');
  const chunks: Buffer[] = [];
  try {
    for (let total = 0; total <= LIMITS.fileBytes; ) {
      const chunk = Buffer.allocUnsafe(65_536);
      const size = readWhenReady(descriptor, chunk);
      if (size === 0) return Buffer.concat(chunks);
      chunks.push(chunk.subarray(0, size));
      total += size;
    }
    throw new Error(`it is larger than the limit of ${formatBytes(LIMITS.fileBytes)}`);
  } finally {
    if (descriptor !== 0) closeSync(descriptor);
  }
}

function readWhenReady(descriptor: number, chunk: Buffer): number {
  for (;;) {
    try {
      return readSync(descriptor, chunk);
    } catch (error) {
      if (codeOf(error) === 'EOF') return 0;
      if (codeOf(error) !== 'EAGAIN') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    }
  }
}

export function decodeText(bytes: Buffer): string {
  const [first, second] = bytes;
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  const encoding = littleEndian ? 'utf-16le' : bigEndian ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const lenient = new TextDecoder(encoding).decode(bytes);
    const line = lenient.slice(0, lenient.indexOf('\ufffd')).split('\n').length;
    throw new Error(`line ${line} is not valid ${encoding.toUpperCase()}; save the file as UTF-8`);
  }
}
