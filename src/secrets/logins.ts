// Passwords that only their place gives away: beside a user's name, as login lines and files of users have them.
import { namesAMessage, namesWhatItHolds } from './names.ts';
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
  String.raw`(?<![a-z])(?:user(?:name)?|login|credentials?|creds)["']?(?: ?[=:] ?| )${USER}[/|](?![^\s/]{0,200}/)${WORD}`,
  String.raw`(?:^[ \t]{0,80}|[=,"'] ?|: )${USUAL_USER}[: ]${WORD}(?:${END}|(?=,))`,
);
const GROUP_OR_ROLE =
  /^(\d{1,5}|wheel|root|staff|users?|nobody|nogroup|daemon|www(-data)?|html|admins?|owner|editor|viewer|all|allow|deny|read|write|read-?(only|write)|latest)$/i;

const USERS = /(?:^|[_.-]|[a-z](?=[A-Z]))(?:[uU]sers|[aA]ccounts|[lL]ogins|[uU]ser_?[lL]ist|USERS)$/;
/** A key of several words, such as `default_theme`, is a setting. */
const USER_AS_KEY = /^[a-z][a-z\d]*([.@-][a-z\d.@-]+)?$/;
const ABOUT_A_USER =
  /^(name|user|login|role|group|shell|home|e?mail|source|provider|backend|db|database|table|theme)s?$/;
const BARE_LOGIN = /^[\w.@-]{1,80}[/|: ]\S{3,200}$/;

interface Login {
  user: string;
  word: string;
}

function isLikelyPassword({ user, word }: Login, isFamiliar: (word: string) => boolean): boolean {
  // A daemon's group has its user's name, and so has the first password of many an administrator.
  if (user === word) return /^(admin|guest)$/i.test(user);
  const parts = word.toLowerCase().split(/[._-]/);
  return !GROUP_OR_ROLE.test(word) && !GRAMMAR.test(user) && !isSwitch(user) && !parts.every(isFamiliar);
}

/** `name` is the text's key or variable. `isFamiliar` knows the words of the chart and its values. */
export function passwordsBesideUsers(name: string, text: string, isFamiliar: (word: string) => boolean): string[] {
  const found = (regexes: RegExp[], within: string): Login[] =>
    regexes.flatMap((regex) =>
      [...within.matchAll(regex)].map(({ groups: { user = '', word = '' } = {} }) => ({ user, word })),
    );
  // A map of values holds the name apart from the text that a file has after it.
  const texts = namesAMessage(name) ? [] : [text, ...(BARE_LOGIN.test(text) ? [`${name}: ${text}`] : [])];
  const likely = texts.flatMap((one) => found(AFTER_USER, one)).filter((login) => isLikelyPassword(login, isFamiliar));
  return [...new Set([...found(MARKED, text), ...likely].map(({ word }) => word))].filter(
    (word) => !isPlainlyNoSecret(word),
  );
}

/** Whether a text under these keys, outermost first, is a password in a map of users: `users.alice: otter`. */
export function isPasswordOfUser(names: string[], word: string, isFamiliar: (word: string) => boolean): boolean {
  const [map = '', user = ''] = names.filter(Boolean).slice(-2);
  if (!USERS.test(map) || !USER_AS_KEY.test(user) || ABOUT_A_USER.test(user) || namesWhatItHolds(user)) return false;
  return !isPlainlyNoSecret(word) && isLikelyPassword({ user, word }, isFamiliar);
}
