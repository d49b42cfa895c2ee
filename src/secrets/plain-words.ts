// What may go into a repository. A report shows a text unless it looks secret; a file takes it only if it looks plain.
import { PUBLIC_KEY } from './values.ts';

const PLAIN_RUN = new RegExp(
  `^(${[
    // Numbers, amounts, times and the JVM's sizes.
    /.{1,2}|[a-zA-Z]{3,4}|\d{1,14}|(\d{1,12}([a-z]{1,3}|[KMGTP]i?B?))|(\d{1,4}[dhms]){2,4}|\d+T\d+Z?|X[a-z]{2}\d+[kmgKMG]?/,
    // Short commit ids, also as `git describe` gives them.
    /g?[a-f\d]{7,12}/,
    // As in hotfix3, rc12, k8s, v1beta1, oauth2proxy, 0rc1, Base64, AES256, TLSv1 and aNULL.
    /[a-z]{1,20}\d{1,3}|([a-z]{1,3}|build|release|hotfix|patch)\d{1,14}|[a-z]{1,3}\d{1,2}[a-z]{1,8}\d?|[a-z]{3,12}2[a-z]{3,12}/,
    /\d{1,3}[a-z]{1,8}\d{1,3}|[A-Z][a-z]{1,3}\d{1,2}|[A-Z]{1,8}\d{1,4}[A-Z]?|[A-Z]{2,5}v\d|[a-z][A-Z]{4}/,
  ]
    .map(({ source }) => source)
    .join('|')})$`,
);
const DIGEST = /\bsha\d{0,3}[:-][a-f\d]{7,128}\b/g;
/** Many tokens look just like a whole commit id or a UUID, so only a name or a place in an image makes them an id. */
const LONG_ID = /(?<![a-z\d])(?:[a-f\d]{40}|[a-f\d]{8}(?:-[a-f\d]{4}){3}-[a-f\d]{12})(?![a-z\d])/gi;
const NAMES_AN_ID = /(sha1?|commit|rev|revision|ref|version|tag|image|release|build|hash|id)$/i;
const LEADS_TO_TAG = /(^|\s)[\w.:-]{1,200}\/[\w./-]{1,200}:[\w.-]{0,80}$/;
/** Syntax: escapes, variables, placeholders, negations, `-D`, a query's `&`, and the `@` of a mailbox or a version. */
const SYNTAX =
  /\\[a-zA-Z]|%[\dA-F]{2}|%-?\d{0,2}(?=[a-zA-Z]+(?![a-zA-Z\d]))|\$(?=[a-z_]{3,}|[A-Z_]{3,}|\d(?![a-zA-Z\d]))|&(?=[\w.-]{1,80}=)|@(?=[\w-]{1,80}\.\w|$)|!=|!(?=[A-Z\d]+(?![a-z]))(?<=:!)|^-D|(?<=IP)v[46]/g;
const PASSWORD_PUNCTUATION = /[a-z\d][!#^@%&]|[a-z\d][$*]+[a-z\d]|^[!@#&*][a-z]*\d/i;
/** A login in an address, or as Oracle spells it. */
const USERINFO = /:\/\/(?!git@)[^\s/@]{1,500}@|(^|[="'])\w{1,100}\/[^\s/@]{1,200}@(?!sha\d|v?\d)/;
/** Three or more groups of one length, as in a licence key or a recovery code. */
const EVEN_GROUPS = new RegExp(
  [4, 5, 6, 7, 8].map((size) => `(?<![a-z\\d])[a-z\\d]{${size}}(?:[-_][a-z\\d]{${size}}(?![a-z\\d])){2,}`).join('|'),
  'gi',
);
/** Names in which a cloud or a build has put a generated part. They say where a thing is, and open nothing. */
const PUBLIC_NAME = new RegExp(
  [
    /(?<![\w.-])(?:[a-z\d-]{1,63}\.){2,12}(?:com|net|org|io|cloud|dev|app|aws|goog|cn|co|internal|local|svc)(?![\w.@-])/,
    /\barn:aws[a-z-]{0,10}:[a-z\d-]{1,40}:[a-z\d-]{0,30}:(?:\d{12}|aws)?:[\w/:.*+@-]{1,500}/,
    /\b(?:sg|subnet|vpc|vpce|ami|i|vol|snap|fs|fsap|eni|eipalloc|lt)-[a-f\d]{17}\b/,
    /\b(?:s3a?|gs):\/\/[a-z\d.-]{3,63}(?![\w:@.-])/,
    /(?<![\w.])v?\d{1,4}(?:\.\d{1,4}){1,2}(?:[-+.][a-z]{1,10}\d{0,4}){0,2}[-+._]g?[a-f\d]{7,40}(?![\w-])/,
    /^-XX:[+-]?[A-Z][A-Za-z\d]{1,80}/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);
const NAMES_A_PLACE = /(bucket|host|cluster|project)([_.-]?(name|id))?$/i;
const DNS_NAME = /(?<![^\s="'])[a-z][a-z\d]{0,30}(?:[.-][a-z\d]{1,32}){1,10}(?![^\s"',;])/g;
const UNSPEAKABLE = /[^aeiouy\d]{7}/i;

/** The words of a text that do not plainly look like a setting. `name` is its key or variable. */
export function doubtfulWordsIn(text: string, name = ''): string[] {
  const words = withoutNamedIds(text, name).replace(PUBLIC_KEY, '').match(/\S+/g) ?? [];
  return words.filter((word) => !isPlainWord(word));
}

function withoutNamedIds(text: string, name: string): string {
  const before = (whole: string, at: number) => whole.slice(Math.max(0, at - 500), at);
  const labelOf = (lead: string) => lead.replace(/\W{1,4}$/, '');
  return text
    .replace(LONG_ID, (id, at: number) => {
      const isNamed = [name, labelOf(before(text, at))].some((label) => NAMES_AN_ID.test(label));
      return isNamed || LEADS_TO_TAG.test(before(text, at)) ? '' : id;
    })
    .replace(DNS_NAME, (place, at: number, whole: string) =>
      NAMES_A_PLACE.test(at === 0 ? name : labelOf(before(whole, at))) ? '' : place,
    );
}

function isPlainWord(word: string): boolean {
  const bare = word.replace(DIGEST, '').replace(PUBLIC_NAME, 'name').replace(SYNTAX, ' ');
  if (USERINFO.test(word) || bare.match(LONG_ID) || bare.match(EVEN_GROUPS)?.some(isCode)) return false;
  const isMixed = (part: string) => /[a-z]/i.test(part) && /\d/.test(part) && PASSWORD_PUNCTUATION.test(part);
  return !bare.split(/[ =:,;"'/()[\]{}<>|]/).some(isMixed) && (bare.match(/[a-z\d]+/gi) ?? []).every(isPlainRun);
}

/** Each group of a code may look plain alone. A name such as `prod-east-app1` or `READ_ONLY_MODE` is mostly words. */
function isCode(groups: string): boolean {
  const word = groups.includes('-') ? /^[A-Z]?[a-z]+$/ : /^[a-z]+$/i;
  return groups.split(/[-_]/).filter((group) => !word.test(group)).length > 1;
}

/** A run of letters and digits. */
function isPlainRun(run: string): boolean {
  if (run.length > 80) return false;
  if (PLAIN_RUN.test(run)) return true;
  if (/^([A-Z]?[a-z]+|[A-Z]+)$/.test(run)) return run.length <= 30 && !UNSPEAKABLE.test(run);
  // An identifier such as `UseG1GC` is made of words, and has a digit only at the end of one.
  if (/\d[a-z]|\d{3}/.test(run)) return false;
  const pieces = run.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g) ?? [];
  const words = pieces.filter((piece) => piece.length > 2 && /[a-z]/.test(piece) && /[aeiouy]/i.test(piece));
  return pieces.length > 1 && words.length * 3 >= pieces.length && words.join('').length >= run.length * 0.4;
}
