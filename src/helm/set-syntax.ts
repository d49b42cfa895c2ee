// The syntax of Helm's --set, read into data.
import { UserError } from '../core/errors.ts';
import { exactInteger, isObject, type Json, type JsonObject, own, setOwn } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';

type Step = string | number;

const KEY = /((?:\\.|[^\\.[=,])+)((?:\[\d+\])*)([.=])/sy;
const LIST = /\{((?:\\.|[^\\}])*)\},?/sy;
const SCALAR = /(?!\{)((?:\\.|[^\\,])*)\\?,?/sy;
const HIGHEST_INDEX = 65_536;

const unescaped = (text: string) => text.replace(/\\(.)/gs, '$1');

/** Applies `--set` assignments to `values` in place, as Helm does. `asText` is --set-string. */
export function assignInto(values: JsonObject, assignments: string, asText = false): void {
  let at = 0;
  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = at;
    const match = pattern.exec(assignments);
    if (match) at = pattern.lastIndex;
    return match;
  }
  const typed = (text: string) => (asText ? unescaped(text) : typedValue(unescaped(text)));
  while (at < assignments.length) {
    const path: Step[] = [];
    for (let end = '.'; end === '.'; ) {
      const [, key = '', indexes = '', sign = ''] = take(KEY) ?? refuse();
      path.push(unescaped(key), ...(indexes.match(/\d+/g) ?? []).map(Number));
      end = sign;
    }
    if (path.length > LIMITS.nesting || path.some((step) => typeof step === 'number' && step > HIGHEST_INDEX)) refuse();
    const items = take(LIST)?.[1]?.match(/(?<=^|,)(?:\\.|[^\\,])*/gs);
    placed(values, path, items ? items.map(typed) : typed((take(SCALAR) ?? refuse())[1] ?? ''));
  }
}

/** The error does not quote the assignment, since it may be a secret. */
function refuse(): never {
  throw new UserError('it does not read as KEY=VALUE, in which a comma starts another assignment');
}

function typedValue(text: string): Json {
  if (/^(true|false|null)$/i.test(text)) return JSON.parse(text.toLowerCase());
  const isInteger = /^(0|[-+]\d+|[1-9]\d*)$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text);
  return isInteger ? exactInteger(BigInt(text)) : text;
}

function placed(holder: Json | undefined, [step, ...rest]: Step[], value: Json): Json {
  if (step === undefined) return value;
  if (typeof step === 'string') {
    const map = holder ?? {};
    if (!isObject(map)) throw new UserError(`the path leads to "${step}" through something that is no map`);
    setOwn(map, step, placed(own(map, step), rest, value));
    return map;
  }
  const list = holder ?? [];
  if (!Array.isArray(list)) throw new UserError(`the path leads to [${step}] through something that is no list`);
  // In Go a list that grows is a new list, so other references to the old one do not see the change.
  const grown = step < list.length ? list : Array.from({ length: step + 1 }, (_, index) => list[index] ?? null);
  grown[step] = placed(grown[step], rest, value);
  return grown;
}
