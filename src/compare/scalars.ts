import { type Json, jsonEqual } from '../core/json.ts';
import { parseQuantity } from './quantity.ts';
import type { Shape } from './shape.ts';

export function scalarsEqual(from: Json, to: Json, { format }: Shape): boolean {
  if (jsonEqual(from, to)) return true;
  if (format === 'quantity' || format === 'resource') {
    const decimals = format === 'resource' ? 3 : 9;
    const value = parseQuantity(from, decimals);
    return value !== undefined && value === parseQuantity(to, decimals);
  }
  if (format === 'float') return Number(from) === Number(to);
  if (typeof from !== 'string' || typeof to !== 'string') return false;
  if (format === 'bytes') return canonicalBase64(from) === canonicalBase64(to);
  return format === 'time' && Date.parse(from) === Date.parse(to);
}

// Go's decoder skips line breaks, and the unused bits of the last character.
function canonicalBase64(text: string): string {
  const joined = text.replace(/[\r\n]/g, '');
  return /^[A-Za-z\d+/]*={0,2}$/.test(joined) ? Buffer.from(joined, 'base64').toString('base64') : text;
}

/** The value as the server keeps it: `undefined` for a null, and for a zero that it drops. */
export function stored(value: Json | undefined, { dropsZero }: Shape): Json | undefined {
  if (value === null) return undefined;
  const isZero = value === false || value === 0 || value === '' || (Array.isArray(value) && value.length === 0);
  return dropsZero && isZero ? undefined : value;
}

/** A typed map or list cannot hold a null: Go decodes it to the element's zero. */
export function zeroOf(shape: Shape): Json {
  if (!shape.dropsZero) return null;
  if (shape.field) return {};
  return shape.format === 'resource' ? '0' : '';
}
