// Where the secrets in a text are: by its structure where it has one, by its words, and by their own form.
import { isUtf8 } from 'node:buffer';
import type { Json } from '../core/json.ts';
import { spansInCalls } from './calls.ts';
import { spansInCommands } from './commands.ts';
import type { ConfigNode } from './embedded.ts';
import { readEmbedded } from './embedded.ts';
import { spansOfFallbacks } from './fallbacks.ts';
import type { Span } from './formats.ts';
import { isPrivateKeyDer, spansByFormat, spansOf } from './formats.ts';
import { spansInNamedHeaders } from './headers.ts';
import { MAY_NAME_A_SECRET, sensitivityUnder } from './names.ts';
import { spansInPairs } from './pairs.ts';
import { spansOfSecretKeys } from './secret-keys.ts';
import { isSecretAt } from './values.ts';
import { afterScheme, spansByWords } from './words.ts';

export const SECRET_SECTIONS = ['data', 'stringData'];

const BASE64_RUN =
  /(?<![\w+/])[A-Za-z\d+/]{40,}(?:\r?\n[ \t]*[A-Za-z\d+/]{40,})*(?:\r?\n[ \t]*[A-Za-z\d+/]+(?=={0,2}\s*$))?={0,2}/dgm;
const SECRET_MANIFEST = /\bkind\\?["']?: *\\?["']?Secret\b/;
const DATA_SECTION =
  /^([ \t]*)(?:data|stringData):[ \t]*\r?\n((?:\1[ \t].*\r?\n?)+)|\b(?:data|stringData)\\?["']?: *\{([^}]*)/dgm;
const COMMENT = /(?:#|\/\/|^[ \t]{0,80};).+|<!--[\s\S]*?-->/gm;
const BLOCK = /(?<![\w-])([\w-]{1,80})"?[ =:]{0,4}\{([^{}]*)\}/dg;
const QUOTED_MEMBER = /(?<![\w-])([\w-]{1,80})"? {0,40}[=:] {0,40}"([^"\n]*)"/dg;
const DEEPEST_EMBEDDING = 3;

export function secretSpans(text: string, depth = 0): Span[] {
  const encoded = spansOf(BASE64_RUN, text).filter((span) => encodesSecret(text.slice(...span), depth));
  const byForm = [
    ...spansByFormat(text),
    ...spansInCommands(text),
    ...spansInCalls(text),
    ...spansInNamedHeaders(text),
  ];
  const beside = MAY_NAME_A_SECRET.test(text) ? [...spansOfFallbacks(text), ...spansInPairs(text)] : [];
  return [...byForm, ...encoded, ...beside, ...spansByName(text, depth)].filter(([start, end]) => end > start);
}

function encodesSecret(base64: string, depth: number): boolean {
  const bytes = Buffer.from(base64, 'base64');
  return (
    isPrivateKeyDer(bytes) ||
    (depth < DEEPEST_EMBEDDING && isUtf8(bytes) && secretSpans(bytes.toString(), depth + 1).length > 0)
  );
}

const shifted = (offset: number, spans: Span[]) => spans.map(([start, end]): Span => [offset + start, offset + end]);

function spansByName(text: string, depth: number): Span[] {
  if (!MAY_NAME_A_SECRET.test(text)) return [];
  const root = depth < DEEPEST_EMBEDDING ? readEmbedded(text) : undefined;
  const inKeys = spansOfSecretKeys(text, root);
  if (!root) return [...inKeys, ...spansByWords(text), ...spansInBlocks(text), ...dataOfSecrets(text)];
  const values = [...valuesIn(root, [], false)];
  const inValues = values.flatMap(({ span, value, names, isData }): Span[] => {
    const start = afterScheme(text, span[0]);
    if (isData || isSecretAt(names, value.slice(start - span[0]))) return [[start, span[1]]];

    const inner = text.slice(...span);
    return shifted(span[0], [...spansByName(inner, depth + 1), ...keysInFileUnder(names, inner)]);
  });
  const gaps = [...values, undefined].map(
    (next, index): Span => [values[index - 1]?.span[1] ?? 0, next?.span[0] ?? text.length],
  );
  const inComments = gaps.flatMap((gap) =>
    [...text.slice(...gap).matchAll(COMMENT)].flatMap(({ 0: comment, index }) =>
      shifted(gap[0] + index, spansByWords(comment)),
    ),
  );
  return [...inKeys, ...inValues, ...inComments];
}

/** The secret keys of a file whose own name is sensitive, such as `tokens.yaml`. */
export function keysInFileUnder(names: string[], text: string): Span[] {
  return /[\s{]/.test(text) && sensitivityUnder(names) !== 'none'
    ? spansOfSecretKeys(text, readEmbedded(text), names)
    : [];
}

interface EmbeddedValue {
  span: Span;
  value: string;
  names: string[];
  /** The value is part of a Secret's data. */
  isData: boolean;
}

function* valuesIn({ children = [] }: ConfigNode, names: string[], inSecret: boolean): Generator<EmbeddedValue> {
  const member = (...wanted: string[]) => {
    const found = children.find(({ name }) => wanted.includes(name.toLowerCase()));
    return found?.value ?? found?.children?.[0]?.value;
  };
  const [label, isSecret] = [member('name', 'key', 'param-name'), member('kind') === 'Secret'];
  for (const [index, child] of children.entries()) {
    // In `{name: DB_PASSWORD, value: …}` and `[--password, …]`, one value is the name of another.
    const flag = child.name ? undefined : flagBefore(children[index - 1]?.value, child.value);
    const path = [...names, flag ?? (label && /^(|value|param-value)$/i.test(child.name) ? label : child.name)];
    const isData = inSecret || (isSecret && SECRET_SECTIONS.includes(child.name));
    if (child.span) yield { span: child.span, value: child.value ?? '', names: path, isData };
    else yield* valuesIn(child, path, isData);
  }
}

/** The name of the flag that `argument` is the value of. */
export function flagBefore(previous: Json | undefined, argument: Json | undefined): string | undefined {
  return typeof previous === 'string' && !String(argument).startsWith('--')
    ? /^--?([\w.-]+)$/.exec(previous)?.[1]
    : undefined;
}

/** The members of a named block in a text that no parser reads, such as HCL's `tokens { agent = "…" }`. */
function spansInBlocks(text: string): Span[] {
  return [...text.matchAll(BLOCK)].flatMap(({ 1: parent = '', 2: body = '', indices }) =>
    shifted(
      indices?.[2]?.[0] ?? 0,
      [...body.matchAll(QUOTED_MEMBER)]
        .filter(([, name = '', value = '']) => isSecretAt([parent, name], value))
        .map((member) => member.indices?.[2] as Span),
    ),
  );
}

/** A Secret's manifest inside a script or an error. */
function dataOfSecrets(text: string): Span[] {
  if (!SECRET_MANIFEST.test(text)) return [];
  return [...text.matchAll(DATA_SECTION)].map(({ indices = [] }) => {
    const [start, end] = (indices[2] ?? indices[3]) as Span;
    return [start, start + text.slice(start, end).trimEnd().length];
  });
}
