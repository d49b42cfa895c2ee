// Finds passwords on command lines where no name gives them away, such as `mysql -pSECRET` or `curl -u user:SECRET`.
import type { Span } from './formats.ts';
import { spansOf } from './formats.ts';
import { isReference } from './references.ts';
import { looksLikeSetting } from './values.ts';

const ARGUMENT = `(?:'([^'\\n]*)'|"([^"\\n]*)"|([^\\s'"]+))`;
const WORD = '\\S{1,200} +';
const AFTER_USER = `["']?[^\\s:]{0,100}:([^\\s"']+)`;
// A command ends with its line or at an operator, but not inside a URL's query.
const FLAGS = '\\b(?:[^\\n|;&]|[;&](?=\\w+=)){0,500}?';
const LOGIN = '(?:docker|podman|buildah|skopeo|oras|crane|registry|oc|az|cf) +login';

const COMMANDS = [
  `\\b(?:mysql\\w*|mariadb[\\w-]*|sshpass|7za?)${FLAGS} -p${ARGUMENT}`,
  `\\b(?:sshpass|mongo(?:sh|dump|restore|import|export|stat|top)?|cqlsh|cypher-shell|rabbitmqadmin|couchbase-cli|${LOGIN})${FLAGS} -p +${ARGUMENT}`,
  `\\b(?:redis|valkey|keydb)-(?:cli|benchmark)${FLAGS} (?:-a|AUTH|auth) +${ARGUMENT}`,
  `\\b(?:ldap\\w+${FLAGS} -w|(?:sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|(?:un)?zip)${FLAGS} -P|nodetool${FLAGS} -pw) +${ARGUMENT}`,
  `\\b(?:curl|etcdctl)${FLAGS} (?:-[a-zA-Z]{0,8}?[uU] *|--(?:proxy-)?user[ =]+)${AFTER_USER}`,
  `\\bsmbclient${FLAGS} -U *["']?[^\\s%]{1,100}%([^\\s"']+)`,
  `\\bhtpasswd +(?:-\\w+ +){0,3}-(?:(?=\\w*n)\\w*b\\w* +|\\w*b\\w* +${WORD})${WORD}${ARGUMENT}`,
  `\\bmc +(?:alias +set|config +host +add) +(?:${WORD}){3}${ARGUMENT}`,
  `\\b(?:rabbitmqctl +(?:add_user|change_password|authenticate_user)|sentinel +auth-pass) +${WORD}${ARGUMENT}`,
  `\\b(?:vault|bao) +(?:operator +unseal|unseal|login) +(?:-\\S{1,200} +){0,5}(?![-<>|&;#]|\\w+=\\w)(?:'([^'\\n]*)'|"([^"\\n]*)"|([\\w+/=.-]{16,}))`,
  `-pass(?:in|out)? +pass:${ARGUMENT}`,
  `\\becho (?:-n )?${ARGUMENT} *\\|[^\\n|]{0,300}(?:--password-stdin|chpasswd)`,
  `\\bcreate +secret${FLAGS}--from-literal[= ]+[\\w.-]{1,100}=${ARGUMENT}`,
].map((source) => new RegExp(source, 'dg'));

/** The flags that most often take a password, for arguments whose program is an image's entrypoint. */
const LIKELY_FLAGS = / (?:-[paPw] |-p(?![\w.-]*=)|(?:-u |--user[ =])[^\s:]{1,100}:)([^\s{]+)(?!\S)/dg;

/** What stands between two arguments besides a space: a continued line, or the punctuation of a list in YAML or JSON. */
const BETWEEN_ARGUMENTS =
  /\t|\\\r?\n|\r?\n[ \t]{0,80}(?:- |args:|(?="[^"\n]{0,200}",?\r?\n))|(?<=["'])(?:,(?=\s{0,80}["'])|\])/g;
const QUOTED_FLAG = /(?<=[\s[,])(["'])(-[^\s"']{1,200})\1/g;

const PAYLOAD = / (?:--patch|--overrides|-p)[= ]+(.+)/dgs;
const VARIABLE = / (?:--env=|-e )?[A-Za-z_][\w.-]{0,200}=(.+?)(?= --[a-z-]+=|$)/dgs;

/** `kubectl --record` drops the quotes of a command, so the end of a patch or of a variable's value is not known. */
export function spansInRecordedCommand(command: string): Span[] {
  return [...spansOf(PAYLOAD, command), ...(command.includes(' set env ') ? spansOf(VARIABLE, command) : [])];
}

export function spansInCommands(text: string): Span[] {
  if (!text.includes(' ') && !text.includes(',')) return [];
  // The replacements keep the text's length, so that spans in `line` hold for `text` too.
  const line = text.replace(BETWEEN_ARGUMENTS, (gap) => ' '.repeat(gap.length)).replace(QUOTED_FLAG, ' $2 ');
  return COMMANDS.flatMap((pattern) => spansOf(pattern, line)).filter((span) => !isReference(text.slice(...span)));
}

/** For each of `args`, the secrets that only its neighbours give away. `program` is what comes before them. */
export function spansInArguments(args: string[], program: string[]): Span[][] {
  const words = [...program, ...args].map((word) => word.replace(/[\s'"|;&]/g, '_'));
  const line = ` ${words.join(' ')}`;
  const likely = args[0]?.startsWith('-') ? spansOf(LIKELY_FLAGS, line) : [];
  const spans = [...spansInCommands(line), ...likely.filter((span) => !looksLikeSetting(line.slice(...span)))];
  let end = 0;
  const byWord = words.map((word) => {
    const start = end + 1;
    end = start + word.length;
    return spans.filter(([from]) => from >= start && from < end).map(([from]): Span => [from - start, word.length]);
  });
  return byWord.slice(program.length);
}
