// What ties an accepted difference to the very value that was accepted.
import { createHash } from 'node:crypto';
import type { Json } from '../core/json.ts';
import { canonicalJson, jsonEqual, stringifyJson } from '../core/json.ts';
import type { FieldPath, ListElement, PathStep } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { doubtfulWordsIn } from '../secrets/plain-words.ts';
import type { Change } from './changes.ts';
import { type FieldManager, writesForPeople } from './managed-fields.ts';

/**
 * As an ignore file spells it. One of these is set; with the state `absent`, a second one says what was removed, and
 * with `extra`, a `write` names the last hand edit.
 */
export interface Pin {
  value?: Json;
  /** The value that was removed. */
  was?: Json;
  /** The digest of a value that is too long to read. Never used for a secret. */
  sha256?: string;
  /** A field that is absent, or an object that is missing or extra. */
  state?: 'absent' | 'missing' | 'extra';
  /** For what may be a secret: the write that set it. */
  write?: string;
}

export const PIN_FIELDS = ['value', 'was', 'sha256', 'state', 'write'];
const LONGEST_VALUE = 200;

/** Two ways to tell the write that set a value from any later one. Neither says anything of the value. */
export interface LastWrite {
  /** The manager and its time, which stay the same when other managers write. */
  byManager?: string;
  ofObject: string;
}

export type Pinnable = Pick<Change, 'path' | 'change' | 'from' | 'to'> & { write?: LastWrite };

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

/** An extra object has no record to be compared with, so only its writers show that someone has edited it. */
export function lastHandEditOf({ metadata }: KubeObject): string | undefined {
  const edits = (metadata.managedFields ?? []).filter(({ manager = '' }) => writesForPeople(manager));
  return (
    edits
      .map(({ manager, time }) => `${manager} at ${time}`)
      .sort()
      .join(', ') || undefined
  );
}

const digestOf = (value: Json) => createHash('sha256').update(canonicalJson(value)).digest('hex');

export const isPosition = (step: PathStep) => typeof step !== 'string' && !step.keys && step.index !== undefined;

/** The outermost element on the path that only its position names. Nothing else tells what a removed field belonged to. */
export function holderOfRemoved({ path, change }: Pinnable): { path: FieldPath; value: Json } | undefined {
  const depth = change === 'removed' ? path.slice(0, -1).findIndex(isPosition) : -1;
  return depth < 0 ? undefined : { path: path.slice(0, depth + 1), value: (path[depth] as ListElement).item };
}

function digestOfRemoved(removal: Pinnable): string {
  const holder = holderOfRemoved(removal);
  return digestOf(holder ? [holder.value, removal.from ?? null] : (removal.from ?? null));
}

/** The recorded positions of the list elements on the path that have moved. */
const earlierPositions = (path: FieldPath) =>
  path.flatMap((step) => (typeof step === 'string' ? [] : (step.movedFrom ?? [])));

/** In an element that has moved, the path does not say which of the chart's elements is meant, so the digest does. */
function digestOfValue({ path, to = null }: Pinnable): string {
  const moves = earlierPositions(path);
  return digestOf(moves.length > 0 ? [moves, to] : to);
}

const isShort = (value: Json) => stringifyJson(value).length <= LONGEST_VALUE;

function isPlain(value: Json | undefined, name = ''): boolean {
  if (typeof value === 'object')
    return Object.entries(value ?? {}).every(([key, member]) => isPlain(key) && isPlain(member, key));
  return typeof value !== 'string' || doubtfulWordsIn(value, name).length === 0;
}

/** A short value that is not plain is pinned as a secret is, since its digest would let anyone test a guess. */
const mayBeSecret = (value: Json, { path }: Pinnable) => isShort(value) && !isPlain(value, String(path.at(-1)));

/** `timesEveryWrite`: whether the server renews a manager's time when only a value changes. */
export function pinFor(finding: Pinnable, isSecret: boolean, timesEveryWrite: boolean): Pin {
  const { change, from = null, to = null, write } = finding;
  if (change === 'removed')
    return { state: 'absent', ...pinOfRemoved(finding, isSecret || mayBeSecret(from, finding)) };
  if (isSecret || mayBeSecret(to, finding)) return { write: (timesEveryWrite && write?.byManager) || write?.ofObject };
  return isShort(to) && earlierPositions(finding.path).length === 0
    ? { value: to }
    : { sha256: digestOfValue(finding) };
}

function pinOfRemoved(removal: Pinnable, isSecret: boolean): Pin {
  const { path, from = null, write } = removal;
  if (isSecret) return path.some(isPosition) ? { write: write?.ofObject } : {};
  return isShort(from) && !holderOfRemoved(removal) ? { was: from } : { sha256: digestOfRemoved(removal) };
}

/** Whether the pin knows a removal by its value, so that it holds at any position of a list. */
export const namesWhatWasRemoved = ({ state, was, sha256 }: Pin) => state === 'absent' && (was ?? sha256) !== undefined;

export function fitsPin(pin: Pin, finding: Pinnable): boolean {
  const { change, from, to = null, write } = finding;
  if (change === 'removed' ? pin.state !== 'absent' : pin.state) return false;
  if (pin.write) return pin.write === write?.byManager || pin.write === write?.ofObject;
  if (!pin.state && pin.sha256) return pin.sha256 === digestOfValue(finding);
  if (!pin.state) return jsonEqual(pin.value, to) && earlierPositions(finding.path).length === 0;
  return pin.sha256 ? pin.sha256 === digestOfRemoved(finding) : pin.was === undefined || jsonEqual(pin.was, from);
}
