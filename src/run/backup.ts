// Saves what a command is about to overwrite or remove.
import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, parse, resolve } from 'node:path';
import { fileFailure, UserError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { stringifyJson } from '../core/json.ts';

export const timeStamp = () => new Date().toISOString().replace(/[-:]|\.\d+/g, '');

/** `wanted`, or `NAME-2.json` and so on if that exists: an earlier backup may hold the only copy of something. */
export function freePath(wanted: string): string {
  const { dir, name, ext } = parse(resolve(wanted));
  let path = resolve(wanted);
  for (let number = 2; existsSync(path); number++) path = join(dir, `${name}-${number}${ext}`);
  return path;
}

/** A backup may hold secrets, so only its owner may read it. */
export function writeBackup(path: string, content: JsonObject, makesFolder = false): void {
  const text = `${stringifyJson(content, 2)}\n`;
  let descriptor: number | undefined;
  try {
    if (makesFolder) mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    descriptor = openSync(path, 'wx', 0o600);
    writeFileSync(descriptor, text);
    fsyncSync(descriptor);
    if (readFileSync(path, 'utf8') !== text) throw new Error('it does not read back as it was written');
  } catch (error) {
    if (descriptor !== undefined) rmSync(path, { force: true });
    throw new UserError(
      `cannot write the backup ${path}: ${fileFailure(error)}; nothing that it was to hold has been touched. Choose another file with --backup`,
      { cause: error },
    );
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
