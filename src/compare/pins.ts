// What ties an accepted difference to the very value that was accepted.
import { createHash } from 'node:crypto';
import type { Json } from '../core/json.ts';
import { canonicalJson, jsonEqual, stringifyJson } from '../core/json.ts';
import type { Change } from './changes.ts';

/** As an ignore file spells it. One of these is set. */
export interface Pin {
  value?: Json;
  /** Of a value that is too long to read. Never of a secret. */
  sha256?: string;
  /** A field that is absent, or an object that is missing or extra. */
  state?: 'absent' | 'missing' | 'extra';
  /** For a secret: the write that set it. */
  write?: string;
}

export const PIN_FIELDS = ['value', 'sha256', 'state', 'write'];
const LONGEST_VALUE = 200;

type Pinnable = Pick<Change, 'change' | 'to'> & { write?: string };

const digestOf = (value: Json) => createHash('sha256').update(canonicalJson(value)).digest('hex');

export function pinFor({ change, to = null, write }: Pinnable, isSecret: boolean): Pin {
  if (change === 'removed') return { state: 'absent' };
  if (isSecret) return { write };
  return stringifyJson(to).length > LONGEST_VALUE ? { sha256: digestOf(to) } : { value: to };
}

export function fitsPin(pin: Pin, { change, to = null, write }: Pinnable): boolean {
  if (pin.state || change === 'removed') return pin.state === 'absent' && change === 'removed';
  if (pin.write) return pin.write === write;
  return pin.sha256 ? pin.sha256 === digestOf(to) : jsonEqual(pin.value, to);
}
