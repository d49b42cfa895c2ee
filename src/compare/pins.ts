// What ties an accepted difference to the very value that was accepted.
import { createHash } from 'node:crypto';
import type { Json } from '../core/json.ts';
import { canonicalJson, jsonEqual, stringifyJson } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Change } from './changes.ts';
import type { FieldManager } from './managed-fields.ts';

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

/** Two ways to tell the write that set a value from any later one. Neither says anything of the value. */
export interface LastWrite {
  /** Outlasts the writes of other managers. */
  byManager?: string;
  ofObject: string;
}

export type Pinnable = Pick<Change, 'change' | 'to'> & { write?: LastWrite };

export function lastWriteOf({ metadata }: KubeObject, path: FieldPath, author: FieldManager | undefined): LastWrite {
  const { generation, uid, resourceVersion } = metadata;
  return {
    byManager: author?.entry.time && `${author.manager} at ${author.entry.time}`,
    // A generation outlasts a new status, but does not count changes of metadata.
    ofObject:
      generation && path[0] !== 'metadata'
        ? `generation ${generation} of ${uid}`
        : `resourceVersion ${resourceVersion}`,
  };
}

const digestOf = (value: Json) => createHash('sha256').update(canonicalJson(value)).digest('hex');

/** `timesEveryWrite`: whether the server renews a manager's time when only a value changes. */
export function pinFor({ change, to = null, write }: Pinnable, isSecret: boolean, timesEveryWrite: boolean): Pin {
  if (change === 'removed') return { state: 'absent' };
  if (isSecret) return { write: (timesEveryWrite && write?.byManager) || write?.ofObject };
  return stringifyJson(to).length > LONGEST_VALUE ? { sha256: digestOf(to) } : { value: to };
}

export function fitsPin(pin: Pin, { change, to = null, write }: Pinnable): boolean {
  if (pin.state || change === 'removed') return pin.state === 'absent' && change === 'removed';
  if (pin.write) return pin.write === write?.byManager || pin.write === write?.ofObject;
  return pin.sha256 ? pin.sha256 === digestOf(to) : jsonEqual(pin.value, to);
}
