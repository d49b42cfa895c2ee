// Passwords that only their place gives away: beside a user's name, as login lines and files of users have them.
import { namesAMessage } from './names.ts';
import { GRAMMAR } from './passphrases.ts';
import { isPlainlyNoSecret, isSwitch } from './values.ts';

const USER = String.raw`["']?(?<user>[a-z][\w.@-]{0,80})["']?`;
const WORD = String.raw`["']?(?<word>[a-z\d][^\s"';,]{2,200})["']?`;
const USER_KEYWORD = '(?:add_?)?(?:user(?:name)?|login|account|auth|credentials?|creds)';
const USUAL_USER = '(?<user>admin|administrator|root|guest|superuser|sa)';
const END = String.raw`(?=[ \t]{0,80}(?:;|#|$))`;
const patterns = (...sources: string[]) => sources.map((source) => new RegExp(source, 'gim'));

/** The text itself says that the word is a password. */
const MARKED = patterns(
  // .netrc, HAProxy, fetchmail, and a command's flags.
  String.raw`(?<![\w-])(?:-{0,2}${USER_KEYWORD}|-u)[ =]${USER}\s{1,80}(?:(?:insecure-)?pass(?:word)?|-p|-w) (?!\d{2,5}\b)${WORD}`,
  // Redis' access lists.
  String.raw`\buser ${USER} [^\n>]{0,200}(?<= )>${WORD}`,
  // .pgpass, and PgBouncer's list of users.
  String.raw`^[\w.*-]{1,200}:(?:\d{2,5}|\*):[\w*-]{1,80}:${USER}:${WORD}$`,
  `^(?=")${USER}(?<=") (?=")${WORD}$`,
);
/** The word follows a user's name, where a group or a role may stand too. */
const AFTER_USER = patterns(
  String.raw`(?:^[ \t]{0,80}|(?<!\S)--)${USER_KEYWORD}(?: ?[=:] ?|[ \t]{1,80})${USER}(?:[ \t]{1,80}|:)${WORD}(?:${END}|(?= -))`,
  String.raw`(?<!\S)-u ${USER}:${WORD}`,
  String.raw`(?:^[ \t]{0,80}|[=,"'] ?|: )${USUAL_USER}[: ]${WORD}(?:${END}|(?=,))`,
);
const GROUP_OR_ROLE =
  /^(\d{1,5}|wheel|root|staff|users?|nobody|nogroup|daemon|www(-data)?|html|admins?|owner|editor|viewer|all|allow|deny|read|write|read-?(only|write)|latest)$/i;

/** `name` is the text's key or variable. `isFamiliar` knows the words of the chart and its values. */
export function passwordsBesideUsers(name: string, text: string, isFamiliar: (word: string) => boolean): string[] {
  const found = (regexes: RegExp[]) =>
    regexes.flatMap((regex) =>
      [...text.matchAll(regex)].map(({ groups: { user = '', word = '' } = {} }) => ({ user, word })),
    );
  const likely = (namesAMessage(name) ? [] : found(AFTER_USER)).filter(({ user, word }) => {
    // A daemon's group has its user's name, and so has the first password of many an administrator.
    if (user === word) return /^(admin|guest)$/i.test(user);
    const parts = word.toLowerCase().split(/[._-]/);
    return !GROUP_OR_ROLE.test(word) && !GRAMMAR.test(user) && !isSwitch(user) && !parts.every(isFamiliar);
  });
  return [...found(MARKED), ...likely].map(({ word }) => word).filter((word) => !isPlainlyNoSecret(word));
}
