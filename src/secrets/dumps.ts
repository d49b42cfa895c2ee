// The API server quotes a whole template or patch when it refuses one field. That hides the reason, and may hold secrets.

const NOT_SHOWN = '(not shown)';
const BEFORE_VALUE = /(?<=Invalid value: )/;
const DUMP_START = /^\\*"?(?:[\w.[\]*&]*\{|map\[|\[)/;
/** A dump ends at its last bracket before `: `. An index such as `ports[0]: ` is the next error's field, and no end. */
const DUMP = /^.*(?:\}|(?<!\[\d{1,4})\])\\*"?(?=: )/;
/** A dump with no end, since the message was cut. */
const CUT_DUMP = /^.{200,}/;
/** What follows the refusal of a change to a pod: a unified diff or, from an older server, Go's. */
const DIFF = /\n(?:@@ -\d.*|[ \u00a0]{2}&?\w+\.\w+\{)(?:\n(?! && )[-+@ \u00a0].*)+\n?/g;

/** What kustomize quotes of a generator, a patch or a field, in spellings that no search finds: cut, folded or as bytes. */
const QUOTED_BY_KUSTOMIZE = [
  /(?<=literal sources ).*?(?=: invalid literal source|$)/gs,
  /(?<=invalid literal source ).*?(?=, expected key=value|$)/gs,
  /(?<=line )\[[\d ]*\](?= has invalid utf8)|(?<=invalid utf8 bytes ?: ).*/g,
  /(?<=is out of bounds for value ).*/gs,
];
const QUOTED_PATCH = /(?<=with config: )`.*?(?:\n`|$)|(?<=JSON patch from )\[patch: .*/gs;

/** Leaves the field and the reason of each refusal. */
export function withoutDumps(message: string): string {
  return QUOTED_BY_KUSTOMIZE.reduce((text, quoted) => text.replace(quoted, NOT_SHOWN), message)
    .replace(QUOTED_PATCH, (patch) => (/Secret|stringData/.test(message) ? NOT_SHOWN : patch))
    .replace(DIFF, '')
    .split(BEFORE_VALUE)
    .map((part, index) =>
      index > 0 && DUMP_START.test(part) ? part.replace(DUMP.test(part) ? DUMP : CUT_DUMP, NOT_SHOWN) : part,
    )
    .join('')
    .replace(/&value\.\w+\{.*\}/g, NOT_SHOWN);
}
