import { isUtf8 } from 'node:buffer';
import { closeSync, openSync, readSync, realpathSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import iconv from 'iconv-lite';
import { codeOf, fileFailure, UserError } from './errors.ts';
import { withDefaultSignals } from './interruptible.ts';
import { formatBytes, LIMITS } from './limits.ts';

/** Reads a user's file, or standard input for `-`, in any of the encodings that editors and shells save. */
export function readTextFile(path: string, maxBytes = LIMITS.fileBytes): string {
  const name = path === '-' ? 'standard input' : path;
  try {
    // A terminal or a pipe may keep us waiting for good.
    return decodeText(
      isStream(path) ? withDefaultSignals(() => readBounded(path, maxBytes)) : readBounded(path, maxBytes),
    );
  } catch (error) {
    throw new UserError(`cannot read ${name}: ${fileFailure(error)}`, { cause: error });
  }
}

const isStream = (path: string) => path === '-' || statSync(path, { throwIfNoEntry: false })?.isFile() === false;

/**
 * A `readTextFile` that can be called repeatedly. Files are read afresh; standard input and pipes can be read only
 * once, so their text is cached.
 */
export function textFileReader(): (path: string) => string {
  const streamed = new Map<string, string>();
  return (path) => {
    const text = streamed.get(path) ?? readTextFile(path);
    if (isStream(path)) streamed.set(path, text);
    return text;
  };
}

// Read in pieces, since a pipe has no size to check first.
function readBounded(path: string, maxBytes: number): Buffer {
  const descriptor = path === '-' ? 0 : openSync(path, 'r');
  const chunks: Buffer[] = [];
  try {
    for (let total = 0; total <= maxBytes; ) {
      const chunk = Buffer.allocUnsafe(65_536);
      const size = readWhenReady(descriptor, chunk);
      if (size === 0) return Buffer.concat(chunks);
      chunks.push(chunk.subarray(0, size));
      total += size;
    }
    throw new Error(`it is larger than the limit of ${formatBytes(maxBytes)}`);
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
  // YAML and JSON hold no NUL, so that byte only occurs in UTF-16.
  const text = iconv.decode(bytes, bytes.includes(0) ? 'utf-16' : 'utf-8');
  if (bytes.includes(0) || isUtf8(bytes)) return text;
  const line = text.slice(0, text.indexOf('\ufffd')).split('\n').length;
  throw new Error(`line ${line} is not valid UTF-8; save the file as UTF-8`);
}

/** Replaces the file in one step, so that a kill leaves either the old text or the new. Links are followed. */
export function replaceFile(path: string, text: string | Buffer): void {
  const existing = statSync(path, { throwIfNoEntry: false });
  const target = existing ? realpathSync(path) : path;
  const partial = `${target}.${process.pid}.partial`;
  try {
    writeFileSync(partial, text, { mode: existing?.mode });
    renameSync(partial, target);
  } finally {
    rmSync(partial, { force: true });
  }
}
