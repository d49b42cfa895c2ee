import { createHash } from 'node:crypto';
import { canonicalJson } from '../../core/json.ts';

export function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** Independent of key order and of how the YAML was laid out. */
export function digestOf(value: unknown): string {
  return `sha256:${sha256(canonicalJson(value))}`;
}

/** The digest that a sealed map should carry: that of all its other fields. */
export function sealOf(sealed: object): string {
  return digestOf({ ...sealed, digest: undefined });
}
