// Passphrases and logins: words that each look plain, and together make a secret.
import { namesAnIdentity, namesWhatItHolds } from './names.ts';

/** Three or more words with one joint between them, as generators write them, or many letters with none. */
const PHRASE =
  /^(?:[a-z]{3,}([ _-])[a-z]{3,}(?:\1[a-z]{3,})+|[A-Z][a-z]{2,}([_-]?)[A-Z][a-z]{2,}(?:\2[A-Z][a-z]{2,})+|[a-z]{18,})[_-]?\d{0,4}$/;
const LOGIN = /^[a-z][\w.@-]*:([a-z]{4,})\d{1,4}$/i;
const ASSIGNED = /([\w.-]{1,200})["']?(?: ?= ?|: )["']?([A-Za-z][\w :-]{8,200})(?=["';,\r\n]|$)/g;
/** Words that mark a phrase as a sentence, and so as no passphrase. */
export const GRAMMAR = /^(is|the|and|for|are|not|with|from|until|this|you|our|will)$/;
const LEAST_STRANGE_WORDS = 3;

/** `isFamiliar` knows the words of the chart and its values. A phrase of those is a name or a setting. */
export function passphrasesIn(name: string, text: string, isFamiliar: (word: string) => boolean): string[] {
  const candidates = [[name, text], ...[...text.matchAll(ASSIGNED)].map((match) => match.slice(1))];
  return candidates.flatMap(([key = '', value = '']) => {
    const phrase = value.trim();
    if (namesWhatItHolds(key)) return [];
    const password = LOGIN.exec(phrase)?.[1];
    if (password) return isFamiliar(password.toLowerCase()) ? [] : [phrase];
    if (!PHRASE.test(phrase)) return [];
    const words = (phrase.match(/[A-Z]?[a-z]+/g) ?? []).map((word) => word.toLowerCase());
    // A database or an account often has a name of three words.
    if (namesAnIdentity(key) && words.length === LEAST_STRANGE_WORDS && /[_-]/.test(phrase)) return [];
    const strange = words.filter((word) => !isFamiliar(word));
    const isSecret = strange.length >= Math.min(words.length, LEAST_STRANGE_WORDS);
    return isSecret && !words.some((word) => GRAMMAR.test(word)) ? [phrase] : [];
  });
}
