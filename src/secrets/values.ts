// What the form of a value says about whether it is a secret.
import { spansByFormat } from './formats.ts';
import type { Sensitivity } from './names.ts';
import { mayNameAToken, namesAWebhook, namesUsers, sensitivityUnder } from './names.ts';
import { isReference } from './references.ts';

const SWITCH = /^(true|false|yes|no|on|off|null|nil|none|~|enabled|disabled|required|optional|always|never|)$/i;
const ADDRESS =
  /^([a-z][a-z\d+]*:\/\/[\w.:-]+|[a-z][a-z\d.-]*:\d{2,5}|\d+(\.\d+){3}(:\d+)?|[a-z\d.-]+\.(svc|local|com|net|org|io)|~|\.{1,2}|(?=\/))(\/[\w.-]*)*(\?\w+=\$\w+)?$/;
const AMOUNT = /^-?\d{1,9}(\.\d+)?(%|[a-zA-Z]{1,2})?$|^(\d+[hms])+$/;
const SETTING_PART = /^([a-z]{0,24}|[A-Z]{1,16}|[a-z]{0,24}([A-Z][a-z]{2,24}){1,8}|\d{1,5}|[a-zA-Z]{1,4}\d{1,3})$/;
/** Kubernetes' own users have a colon in their names. A hash is found by its form. */
const USER_AND_PASSWORD = /^(?!system:|arn:)[a-z][\w.@-]*:(?!\/\/|\$[{(]|\$\w+\$|\{SHA\})\S/i;
export const PUBLIC_KEY = /-----BEGIN (CERTIFICATE|[A-Z ]*PUBLIC KEY)[^-]*-----[^-]*|\b(ssh|ecdsa)-[\w-]+ AAAA\S+/g;

export const isSwitch = (value: string) => SWITCH.test(value);

/** Whether a value is no secret under any key: a switch, a reference, a path or an address. */
export function isPlainlyNoSecret(value: string): boolean {
  if (SWITCH.test(value) || isReference(value)) return true;
  // A password may begin with a slash.
  if (/^\/[^/]*[A-Z\d][^/]*$/.test(value) || (value[0] === '/' && /[A-Z][a-zA-Z]*\d+[a-z]/.test(value))) return false;
  return value.length < 300 && ADDRESS.test(value) && value.split(/[/.:]/).every((part) => !looksRandom(part));
}

/** Words, a name or an amount, as settings have them. */
export function looksLikeSetting(value: string): boolean {
  if (isPlainlyNoSecret(value) || AMOUNT.test(value)) return true;
  return value.split(/[\s/.,_:=()[\]*?@$-]+/).every((part) => SETTING_PART.test(part));
}

/** Long, and changing often between digits and letters or between cases. */
export function looksRandom(text: string): boolean {
  const changes = text.match(/\d(?=[a-zA-Z])|[a-zA-Z](?=\d)|[a-z](?=[A-Z])/g)?.length ?? 0;
  return text.length >= 10 && changes >= Math.max(3, text.length / 6);
}

/** As in `EnableHttp2ForIpv6Clients`: most letters stand in runs of lower case. */
const isMadeOfWords = (text: string) => (text.match(/[a-z]{3,}/g)?.join('').length ?? 0) > text.length / 2;

/** The words that look like a generated key: long, with digits and both cases. A commit's id or a digest has one case. */
export function generatedKeysIn(text: string): string[] {
  const words = text.replace(PUBLIC_KEY, '').match(/[A-Za-z\d]{16,}/g) ?? [];
  return words.filter(
    (word) => [/\d/, /[a-z]/, /[A-Z]/].every((sort) => sort.test(word)) && looksRandom(word) && !isMadeOfWords(word),
  );
}

export function isSecretValue(sensitivity: Sensitivity, value: string): boolean {
  return sensitivity !== 'none' && !(sensitivity === 'secret' ? isPlainlyNoSecret : looksLikeSetting)(value.trim());
}

/** A user with a password, a long token, or a webhook's address with its key. Of a known webhook's address, only the key is secret. */
export function isSecretByFormUnder(name: string, value: string): boolean {
  if (USER_AND_PASSWORD.test(value)) return namesUsers(name) && !ADDRESS.test(value);
  if (/^[a-z\d]{24,}$/i.test(value)) return mayNameAToken(name) && looksRandom(value) && !isMadeOfWords(value);
  const path = /^https?:\/\/[^\s/]+(\/\S+)$/.exec(value)?.[1] ?? '';
  const hasKey = (path.match(/[a-z\d]{12,}/gi) ?? []).some((part) => looksRandom(part) && !isMadeOfWords(part));
  return hasKey && namesAWebhook(name) && spansByFormat(value).length === 0;
}

/** Whether a known secret can be told from ordinary words, and so be masked wherever it appears. */
export function isDistinctive(secret: string): boolean {
  return secret.length >= 8 || (secret.length >= 6 && /[a-z]/i.test(secret) && /[^a-z\s]/i.test(secret));
}

/** For a value under these names, outermost first. A whole file under a suspect name is searched for its secrets instead. */
export function isSecretAt(names: string[], value: string): boolean {
  const name = names.findLast((one) => one && one !== 'value') ?? '';
  if (isSecretByFormUnder(name, value)) return true;
  const sensitivity = sensitivityUnder(names);
  return isSecretValue(sensitivity, value) && (sensitivity === 'secret' || !/[\s{]/.test(value.trim()));
}
