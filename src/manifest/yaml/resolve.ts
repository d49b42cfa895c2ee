// What a plain scalar means to go-yaml v2, which Helm and Kubernetes use: close to YAML 1.1, without dates or base 60.
import { exactInteger } from '../../core/json.ts';

export type Scalar = null | boolean | number | bigint | string;

const spellings = (words: string, value: Scalar) => words.split(' ').map((word): [string, Scalar] => [word, value]);
const WORDS = new Map([
  ...spellings('y Y yes Yes YES true True TRUE on On ON', true),
  ...spellings('n N no No NO false False FALSE off Off OFF', false),
  ...spellings('~ null Null NULL', null),
  ...spellings('.nan .NaN .NAN', Number.NaN),
  ...spellings('.inf .Inf .INF +.inf +.Inf +.INF', Number.POSITIVE_INFINITY),
  ...spellings('-.inf -.Inf -.INF', Number.NEGATIVE_INFINITY),
]);
const SMALL_DECIMAL = /^[1-9]\d{0,8}$/;
const INTEGER = /^([-+]?)(0x[\da-f]+|0b[01]+|0o[0-7]+|0[0-7]*|[1-9]\d*)$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
// Go allows an underscore only between digits, and go-yaml leaves that check to Go after a leading dot.
const FLOAT_WITH_LEADING_DOT = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

export function resolvePlain(text: string): Scalar {
  if (text.length <= 5) {
    const word = WORDS.get(text);
    if (word !== undefined) return word;
  }
  const first = text.charAt(0);
  if (first > '9' || first < '+') return text === '' ? null : text;
  if (SMALL_DECIMAL.test(text)) return Number(text);
  if (first === '.' && !FLOAT_WITH_LEADING_DOT.test(text)) return text;
  const digits = text.replaceAll('_', '');
  const integer = resolveInteger(digits);
  if (integer !== undefined) return integer;
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) + 0 : text;
}

function resolveInteger(text: string): number | bigint | undefined {
  const [, sign, digits] = (text.length <= 80 && INTEGER.exec(text)) || [];
  if (digits === undefined) return undefined;
  const magnitude = BigInt(/^0\d/.test(digits) ? `0o${digits}` : digits);
  const bound = sign === '-' ? 2n ** 63n : sign === '+' ? 2n ** 63n - 1n : 2n ** 64n - 1n;
  return magnitude <= bound ? exactInteger(sign === '-' ? -magnitude : magnitude) : undefined;
}

export function resolveTagged(tag: string, text: string): Scalar {
  const name = /^(?:!!|!<tag:yaml\.org,2002:)(\w+)/.exec(tag)?.[1] ?? '';
  if (name === 'binary') return Buffer.from(text, 'base64').toString();
  return ['int', 'float', 'bool', 'null'].includes(name) ? resolvePlain(text) : text;
}

/** JSON has only text keys: `on` becomes "true" and `010` becomes "8". */
export function mapKeyText(key: Exclude<Scalar, null>): string {
  return typeof key === 'number' && !Number.isSafeInteger(key) ? shortestFloat32(key) : String(key);
}

function shortestFloat32(value: number): string {
  const target = Math.fround(value);
  let digits = 1;
  while (digits < 9 && Math.fround(Number(target.toPrecision(digits))) !== target) digits++;
  const [mantissa, exponent = '0'] = target.toExponential(digits - 1).split('e');
  const power = Number(exponent);
  if (power >= -4 && power < 21 && power < Math.max(digits, 6)) return String(Number(target.toPrecision(digits)));
  return `${mantissa}e${power < 0 ? '-' : '+'}${String(Math.abs(power)).padStart(2, '0')}`;
}
