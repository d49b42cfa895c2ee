// Passwords that a list of words gives away: well-known ones, and several words run together.
import { namesWhatItHolds } from './names.ts';

/** Each word with its rank, the most common first. */
type Ranks = Map<string, number>;
export type WordLists = Record<'passwords' | 'english', Ranks> & { terms: Set<string> };

export async function loadWordLists(): Promise<WordLists> {
  const [{ dictionary: common }, { dictionary: english }] = await Promise.all([
    import('@zxcvbn-ts/language-common'),
    import('@zxcvbn-ts/language-en'),
  ]);
  const ranks = (words: string[]): Ranks => new Map(words.map((word, rank) => [word, rank]));
  return {
    passwords: ranks(common['passwords-common']),
    english: ranks(english['commonWords-en']),
    terms: new Set(english['wikipedia-en']),
  };
}

/** A word that is no key and no part of a name, host or path, with the key or flag before it. */
const VALUE =
  /(?:(?<![\w.-])([\w.-]{1,200})["']?(?: ?= ?|: | )["']?|^|(?<=[=:,"'[]|^\w{1,80}\/))(?=([a-z\d]{5,80})(?![\w./=-]|["']?(?: =|:)))/gi;
/** An English word counts as a password only this high on the list, which also has `canary` and `default`. */
const TOP_PASSWORDS = 100;
/** Up to this rank, a chart that mentions a password does not make it a setting. */
const FAMOUS_PASSWORDS = 1000;
/** Further down, the list is mostly ordinary words and products, such as `docker`. */
const KNOWN_PASSWORDS = 16_000;
const CALLS_ITSELF_ONE = /.(passw(or)?d|secret)$/;
const ALSO_A_SETTING =
  /^(master|shadow|access|secret|ranger|dallas|matrix|tomcat|redhat|longhorn|nopass|(test|server|node|host|user)\d)$/;
/** By a piece's length, how common it has to be. Rare short words would spell anything. */
const RAREST_PIECE = [0, 0, 60, 5000, 15_000];
const SUFFIX = /^(able|less|ness|ing)$/;
const LEAST_WORDS = 3;

/** `name` is the text's key or variable. `isFamiliar` knows the words of the chart and its values. */
export function guessablePasswordsIn(
  name: string,
  text: string,
  lists: WordLists,
  isFamiliar: (word: string) => boolean,
): string[] {
  return [...text.matchAll(VALUE)].flatMap(([, key = name, written = '']) => {
    const word = written.toLowerCase();
    if (namesWhatItHolds(key) || ALSO_A_SETTING.test(word)) return [];
    const isCamelCase = /[a-z][A-Z]/.test(written);
    const isPassword =
      isWellKnown(word, written === text.trim(), lists, isFamiliar) ||
      (!isCamelCase && isRunTogether(word.replace(/\d+$/, ''), lists, isFamiliar));
    return isPassword ? [written] : [];
  });
}

const isOrdinary = (word: string, { english, terms }: WordLists) => english.has(word) || terms.has(word);

function isWellKnown(word: string, isAlone: boolean, lists: WordLists, isFamiliar: (word: string) => boolean): boolean {
  const rankOf = (one: string) => lists.passwords.get(one) ?? Number.POSITIVE_INFINITY;
  // Round amounts are on the list too.
  if (/^\d+$/.test(word)) return rankOf(word) < TOP_PASSWORDS && !word.endsWith('00');
  if (isOrdinary(word, lists)) return isAlone && rankOf(word) < TOP_PASSWORDS && !isFamiliar(word);
  const stem = word.replace(/\d+$/, '');
  const rank = Math.min(rankOf(word), stem.length > 5 && !isOrdinary(stem, lists) ? rankOf(stem) : rankOf(word));
  return rank < FAMOUS_PASSWORDS || ((rank < KNOWN_PASSWORDS || CALLS_ITSELF_ONE.test(stem)) && !isFamiliar(stem));
}

/** Two words make many a setting, such as `hotfix` and `roundrobin`. */
function isRunTogether(letters: string, lists: WordLists, isFamiliar: (word: string) => boolean): boolean {
  if (letters.length < 10 || isOrdinary(letters, lists) || isFamiliar(letters)) return false;
  const isCommon = (piece: string) =>
    piece === 'i' || (lists.english.get(piece) ?? Number.POSITIVE_INFINITY) < (RAREST_PIECE[piece.length] ?? 0);
  const isPiece = (piece: string) => (piece.length < RAREST_PIECE.length ? isCommon(piece) : isOrdinary(piece, lists));
  // For each length, the fewest words that spell the letters up to there.
  const fewest: (string[] | undefined)[] = [[]];
  for (let end = 1; end <= letters.length; end++)
    for (let start = 0; start < end; start++) {
      const [before, best, piece] = [fewest[start], fewest[end], letters.slice(start, end)];
      if (before && (!best || before.length + 1 < best.length) && isPiece(piece)) fewest[end] = [...before, piece];
    }
  const words = fewest[letters.length]?.filter((word) => !SUFFIX.test(word)) ?? [];
  return words.length >= LEAST_WORDS && !words.every(isFamiliar);
}
