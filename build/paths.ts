import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '..');
export const DIST = join(ROOT, 'dist');
export const BUNDLE = join(DIST, 'tillerless.cjs');
export const EXECUTABLE = join(DIST, process.platform === 'win32' ? 'tillerless.exe' : 'tillerless');
export const CACHE = join(ROOT, '.cache');
export const RELEASE = join(DIST, 'release');
export const SCHEMAS = join(ROOT, 'schemas');
