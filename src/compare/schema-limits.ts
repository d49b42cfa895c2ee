// Holds one value against the allowed values, the pattern and the bounds of a CRD's schema.
import { goPattern } from '../core/go-pattern.ts';
import { type Json, jsonEqual } from '../core/json.ts';
import type { Shape } from './shape.ts';

export type SchemaLimit = 'allowed' | 'pattern' | 'minimum' | 'maximum';

export function brokenLimit(value: Json, { allowed, pattern, minimum, maximum }: Shape): SchemaLimit | undefined {
  if (allowed?.length && !allowed.some((one) => jsonEqual(one, value))) return 'allowed';
  if (typeof value === 'string' && pattern && goPattern(pattern)?.test(value) === false) return 'pattern';
  if (typeof value !== 'number') return undefined;
  if (value < (minimum ?? value)) return 'minimum';
  return value > (maximum ?? value) ? 'maximum' : undefined;
}
