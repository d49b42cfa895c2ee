// Whether a value may go into a file that is meant for a repository.
import { builtinShape } from '../compare/builtin-shapes.ts';
import { once } from '../core/collections.ts';
import { dig, isObject, type Json, type JsonObject, stringAt, stringifyJson, textsIn } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import type { ChartFiles } from '../helm/chart-files.ts';
import { formatPath } from '../manifest/field-path.ts';
import { guessablePasswordsIn, type WordLists } from '../secrets/guessable-passwords.ts';
import type { HeldSecrets } from '../secrets/held-secrets.ts';
import { isPasswordOfUser, passwordsBesideUsers } from '../secrets/logins.ts';
import type { Masker } from '../secrets/masker.ts';
import { sensitivityOf, sensitivityUnder } from '../secrets/names.ts';
import { passphrasesIn } from '../secrets/passphrases.ts';
import { doubtfulWordsIn } from '../secrets/plain-words.ts';
import { flagBefore } from '../secrets/spans.ts';
import { generatedKeysIn } from '../secrets/values.ts';
import type { Assignment } from './assignments.ts';
import type { Edit } from './edits.ts';
import { settingsIn, wordsIn } from './embedded.ts';
import { isSecretAddress } from './secret-addresses.ts';

/** The values that a found one is held against. */
export interface ValueOrigins {
  /** What the release has. */
  deployed: JsonObject;
  fileValues: JsonObject;
  defaults: JsonObject;
}

/**
 * Whether a value is secret, by its key, its form, or the field that it was read from. What the file has already does
 * not count.
 */
export function holdsSecret(
  { path, value }: Assignment,
  edits: Edit[],
  fileValues: JsonObject,
  masker: Masker,
): boolean {
  const known = new Set(textsIn(dig(fileValues, ...path)));
  const fresh = textsIn(value).filter((text) => text !== '' && !known.has(text));
  if (fresh.length === 0) return false;
  // A count or port that a numeric field shows is public, even if a Secret changes with it.
  const isShownBy = ({ ref, change }: Edit) => change && masker.change(ref.kind, change).to === value;
  if (typeof value === 'number' && edits.some(isShownBy)) return false;
  if (edits.some(({ ref, change }) => ref.kind === 'Secret' && /^(data|stringData)$/.test(String(change?.path[0]))))
    return true;
  const sides = [
    ...(isNameIn(edits, value) ? [] : [{ plain: value, masked: masker.value('', path, value ?? null) }]),
    ...edits.map(({ ref, change }) => ({
      plain: change?.to,
      masked: change && masker.change(ref.kind, { ...change, from: undefined }).to,
    })),
  ];
  return sides.some(({ plain, masked }) => {
    const [before, after] = [textsIn(plain).join('\n'), textsIn(masked).join('\n')];
    return fresh.some((text) => occurrencesOf(text, after) < occurrencesOf(text, before));
  });
}

/** A key such as `extraEnvVarsSecret` may well hold the name of a Secret. */
function isNameIn(edits: Edit[], value: Json | undefined): boolean {
  const changes = edits.flatMap(({ change }) => change ?? []);
  return (
    changes.length > 0 && changes.every(({ to, path }) => to === value && /^name$|Name$/.test(String(path.at(-1))))
  );
}

/**
 * The parts of a value that are not plainly settings, or stand under a secret's name. What the file or the chart's
 * defaults have there already does not count.
 */
export function doubtsIn(
  { path, value }: Assignment,
  edits: Edit[],
  { fileValues, defaults }: Omit<ValueOrigins, 'deployed'>,
  isFamiliar: (word: string) => boolean,
  lists?: WordLists,
): string[] {
  if (typeof value === 'string' && isSecretAddress(dig(fileValues, ...path))) return [value];
  if (isPartOfImage(edits, value)) return [];
  const names = isNameIn(edits, value) ? [] : [...path];
  // The field may have a secret's name though the value has not.
  const fields = edits.flatMap(({ change }) => (change && change.to === value ? [change.path] : []));
  const variables = fields.flatMap((field) => {
    const element = field.at(-2);
    return field.at(-1) === 'value' && typeof element === 'object' ? (stringAt(element.item, 'name') ?? []) : [];
  });
  const [mayBePhrase, mayBePassword] = [edits.some(isFreeText), edits.some(mayHoldPassword)];
  const doubtsUnder = (under: string[], data: Json | undefined) => [
    ...namedTextsIn(under, data).flatMap(({ names, text }) => {
      const name = names.findLast(Boolean) ?? '';
      const isFree = mayBePhrase || names.slice(under.length).some((key) => FREE_TEXT.test(key));
      return [
        ...doubtsInText(names, text),
        ...(isFree ? passphrasesIn(name, text, isFamiliar) : []),
        ...(mayBePassword ? passwordsBesideUsers(name, text, isFamiliar) : []),
        ...(mayBePassword ? passwordsOfUsersIn(names, text, isFamiliar) : []),
        ...(mayBePassword && lists ? guessablePasswordsIn(name, text, lists, isFamiliar) : []),
      ];
    }),
    ...(mayBePassword ? commandLinesIn(data).flatMap((line) => passwordsBesideUsers('', line, isFamiliar)) : []),
  ];
  const known = new Set([fileValues, defaults].flatMap((values) => doubtsUnder(names, dig(values, ...path))));
  return [names, ...variables.map((name) => [name])]
    .flatMap((under) => doubtsUnder(under, value))
    .filter((part) => !known.has(part));
}

const IMAGE = /^[a-z\d][a-z\d.-]*(:\d+)?(\/[a-z\d._-]+)*(:\w[\w.-]{0,127})?(@sha\d{3}:[a-f\d]{64,128})?$/;

/** A chart may cut an image anywhere, even between `@sha256` and the digest. Neither piece reads as a setting alone. */
function isPartOfImage(edits: Edit[], value: Json | undefined): boolean {
  return edits.some(({ change }) => {
    const image = change?.path.at(-1) === 'image' ? change.to : undefined;
    return typeof value === 'string' && typeof image === 'string' && IMAGE.test(image) && image.includes(value);
  });
}

/** The map of users may be among the values, or in a file that one of them holds. */
function passwordsOfUsersIn(names: string[], text: string, isFamiliar: (word: string) => boolean): string[] {
  const settings = settingsIn(text) ?? settingsIn(`${text}\n`);
  return (settings ? namedTextsIn(names, settings) : [{ names, text }]).flatMap((one) =>
    isPasswordOfUser(one.names, one.text, isFamiliar) ? one.text : [],
  );
}

const FREE_TEXT = /^(env|args|command|data)$/;

/** A field that a program reads as it likes, unlike an image, a label or an object's name. */
function isFreeText({ ref, change }: Edit): boolean {
  const path = change?.path ?? [];
  if (path.some((step) => FREE_TEXT.test(String(step)))) return true;
  return !builtinShape(ref) && path[0] !== 'metadata' && path.at(-1) !== 'image';
}

/** An added map or item, such as a container, may have free text anywhere in it. */
export function mayHoldPassword(edit: Edit): boolean {
  const { path = [], to } = edit.change ?? {};
  if (typeof to === 'object' || path.some((step) => step === 'annotations' || step === 'httpHeaders')) return true;
  return isFreeText(edit);
}

/** Each list of arguments as one line, in which a user and a password stand side by side. */
function commandLinesIn(value: Json | undefined): string[] {
  if (typeof value !== 'object' || value === null) return [];
  const hasFlags = Array.isArray(value) && value.some((item) => typeof item === 'string' && item.startsWith('-'));
  return hasFlags ? [textsIn(value).join(' ')] : Object.values(value).flatMap(commandLinesIn);
}

const NAMED_WORD =
  /(?<![\w.-])(?=(?:([\w.-]{1,200})["']?(?: ?= ?|: |:(?="))|--([\w.-]{1,200}) (?!-))["']?([^\s"']{1,500}))/g;
const saysNothing = (text: string) => /^(true|false|[{[|>]?)$/.test(text);

/** Each text of a value, with the keys, the variable or the flag under which it stands. */
function namedTextsIn(names: string[], value: Json | undefined): { names: string[]; text: string }[] {
  if (Array.isArray(value))
    return value.flatMap((item, at) => namedTextsIn([...names, flagBefore(value[at - 1], item) ?? ''], item));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, member]) =>
      namedTextsIn([...names, (key === 'value' && stringAt(value, 'name')) || key], member),
    );
  return typeof value === 'string' && !saysNothing(value) ? [{ names, text: value }] : [];
}

function doubtsInText(names: string[], text: string): string[] {
  if (sensitivityUnder(names) === 'secret') return [text];
  const named = [...text.matchAll(NAMED_WORD)].flatMap(([, name, flag = '', word = '']) =>
    sensitivityOf(name ?? flag) === 'secret' && !saysNothing(word) ? [word] : [],
  );
  return [...named, ...doubtfulWordsIn(text, names.findLast(Boolean))];
}

/** Whether a word occurs in the chart or in the values that the release has. */
export function vocabularyOf(files: ChartFiles, values: JsonObject): (word: string) => boolean {
  const texts = () => [...files.values(), stringifyJson(values)].map(String);
  const words = once(() => new Set(texts().flatMap(wordsIn)));
  return (word) => words().has(word);
}

/**
 * The parts of a value that a Secret holds, or that look like a generated key. What the file or the chart's defaults
 * have there already does not count. Without `held`, which could not be read, any new text may be in a Secret.
 */
export function secretsIn(
  { path, value }: Assignment,
  held: HeldSecrets | undefined,
  { fileValues, defaults }: Omit<ValueOrigins, 'deployed'>,
): string[] {
  const found = (data: Json | undefined) =>
    textsIn(data).flatMap((text) => (held ? [...held.foundIn(text), ...generatedKeysIn(text)] : [text]));
  const known = new Set([fileValues, defaults].flatMap((values) => found(dig(values, ...path))));
  return held || typeof value !== 'number' ? found(value).filter((part) => part !== '' && !known.has(part)) : [];
}

/**
 * A list or a text is written whole, with the parts that nobody edited. What the release has and the file lacks came
 * from another file or flag. It may have been kept out of this file on purpose, and looks cannot tell a secret.
 */
export function copiesOtherValues(
  { path, value }: Assignment,
  edits: Edit[],
  { deployed, fileValues, defaults }: ValueOrigins,
): boolean {
  const parts = valueParts(value);
  const changes = edits.flatMap(({ change }) => change ?? []);
  const isImage = changes.length > 0 && changes.every((change) => change.path.at(-1) === 'image');
  if (typeof value !== 'object' && (parts.size < 2 || isImage)) return false;
  const known = valueParts([fileValues, dig(defaults, ...path) ?? null]);
  const [givenHere, given] = [valueParts(dig(deployed, ...path)), valueParts(deployed)];
  const before = valueParts(changes.map(({ from }) => from ?? null));
  const after = valueParts(changes.map((change) => [change.to ?? null, formatPath(change.path)]));
  // Through `tpl`, a text may hold what was given under another key.
  const isCopied = (part: string) => givenHere.has(part) || (given.has(part) && (before.has(part) || !after.has(part)));
  return [...parts].some((part) => !known.has(part) && isCopied(part));
}

export const valueParts = (value: Json | undefined) =>
  new Set(textsIn(value).flatMap((text) => text.match(/[^\s=:,;"'/@?&{}[\]()]+/g) ?? []));

/** A short text, such as `2`, counts only as a word: by chance it may be part of a password beside it. */
function occurrencesOf(text: string, whole: string): number {
  return whole.split(text.length < 6 ? new RegExp(`(?<!\\w)${escapeRegExp(text)}(?!\\w)`) : text).length;
}
