import { type Json, listAt, stringAt } from '../core/json.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import { holdsCopyOfObject } from '../manifest/object.ts';
import { spansInRecordedCommand } from './commands.ts';
import type { Span } from './formats.ts';
import { namesHeaders, spansInHeaders } from './headers.ts';
import { secretsInKey } from './secret-keys.ts';
import { keysInFileUnder, SECRET_SECTIONS } from './spans.ts';
import { isSecretAt } from './values.ts';

const CHANGE_CAUSE = 'kubernetes.io/change-cause';

/** Whether the path leads into the data of a Secret. */
export const isInSecretData = (kind: string, path: FieldPath) =>
  kind === 'Secret' && SECRET_SECTIONS.includes(path[0] as string);

/** For a path to a `value`: the name beside it, or else the key above it. */
export function variableAt(path: FieldPath): string | undefined {
  const holder = path.at(-2);
  return path.at(-1) === 'value' && holder !== undefined ? nameOfStep(holder, 'value') || 'value' : undefined;
}

/** Whether the field's whole value is a secret. */
export function isSecretField(kind: string, path: FieldPath, value: Json): boolean {
  if (isInSecretData(kind, path)) return true;
  if (typeof value === 'boolean') return false;
  const names = namesAlong(path);
  const last = names.findLast(Boolean) ?? '';
  if (holdsCopyOfObject(last) || names.includes('stringData')) return true;
  if (kind === 'Secret' && names.includes('annotations') && mayQuoteData(last, value)) return true;

  // Volumes and a CRD's schema speak of secrets without holding any, except in what is handed to a storage driver.
  const isForDriver = names.includes('options') || names.includes('volumeAttributes');
  if ((names.includes('volumes') && !isForDriver) || kind === 'CustomResourceDefinition') return false;
  return isSecretAt(names, String(value));
}

/** What a container's `args` are given to: its command, or else the program that its image is named after. */
export function programBefore(path: FieldPath): string[] {
  const container = path.at(-2);
  if (path.at(-1) !== 'args' || typeof container !== 'object') return [];
  const command = listAt(container.item, 'command').map(String);
  return command.length > 0 ? command : [stringAt(container.item, 'image')?.split('/').at(-1) ?? ''];
}

/** The secret parts of `key`, in the map at `path`. */
export function spansInKey(path: FieldPath, key: string): Span[] {
  return secretsInKey(() => namesAlong(path), key).map((part) => [key.indexOf(part), key.indexOf(part) + part.length]);
}

/** The secret parts of a field that holds a command line, HTTP headers, or a file of keys. */
export function spansByPlace(path: FieldPath, value: string): Span[] {
  if (path.at(-1) === CHANGE_CAUSE) return spansInRecordedCommand(value);
  const names = namesAlong(path).filter((name) => name && name !== 'value');
  const [outer = '', inner = ''] = [names.at(-2), names.at(-1)];
  if (namesHeaders(inner)) return spansInHeaders(inner, value);
  return namesHeaders(outer) && spansInHeaders(outer, `${inner}=${value}`).length > 0
    ? [[0, value.length]]
    : keysInFileUnder(names, value);
}

/** `kubectl --record` notes the command that wrote a Secret, and other tools the patch. */
function mayQuoteData(annotation: string, value: Json): boolean {
  return annotation === CHANGE_CAUSE || /\b(data|stringData)\\?["']?\s*:/.test(String(value));
}

const namesAlong = (path: FieldPath) => path.map((step, index) => nameOfStep(step, path[index + 1]));

/** In `{name: DB_PASSWORD, value: …}` the name is the value's key. */
function nameOfStep(step: PathStep, next: PathStep | undefined): string {
  if (typeof step === 'string') return step;
  return next === 'value' ? (stringAt(step.item, 'name') ?? stringAt(step.item, 'key') ?? '') : '';
}
