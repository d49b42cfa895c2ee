// Whether a value may go into a file that is meant for a repository.
import { dig, type Json, type JsonObject } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Assignment } from './assignments.ts';
import type { Edit } from './edits.ts';

/**
 * Whether a value is secret, by its key, its form, or the field that it was read from. What the file has already does
 * not count.
 */
export function holdsSecret(
  { path, value }: Assignment,
  edits: Edit[],
  fileValues: JsonObject,
  masker: Masker,
): boolean {
  const known = new Set(textsIn(dig(fileValues, ...path)));
  const fresh = textsIn(value).filter((text) => text !== '' && !known.has(text));
  if (fresh.length === 0) return false;
  // A count or port that a numeric field shows is public, even if a Secret changes with it.
  const isShownBy = ({ ref, change }: Edit) => change && masker.change(ref.kind, change).to === value;
  if (typeof value === 'number' && edits.some(isShownBy)) return false;
  if (edits.some(({ ref, change }) => ref.kind === 'Secret' && /^(data|stringData)$/.test(String(change?.path[0]))))
    return true;
  // A key such as `extraEnvVarsSecret` may well hold the name of a Secret.
  const changes = edits.flatMap(({ change }) => change ?? []);
  const isName = changes.every(({ to, path }) => to === value && /^name$|Name$/.test(String(path.at(-1))));
  const sides = [
    ...(isName && changes.length > 0 ? [] : [{ plain: value, masked: masker.value('', path, value ?? null) }]),
    ...edits.map(({ ref, change }) => ({
      plain: change?.to,
      masked: change && masker.change(ref.kind, { ...change, from: undefined }).to,
    })),
  ];
  return sides.some(({ plain, masked }) => {
    const [before, after] = [textsIn(plain).join('\n'), textsIn(masked).join('\n')];
    return fresh.some((text) => countOf(text, after) < countOf(text, before));
  });
}

/**
 * A list or a text is written whole, with the parts that nobody edited. Where other values gave the release those, they
 * may have been kept out of this file on purpose, so all but plain settings count as secrets.
 */
export function copiesPossibleSecret(
  { value }: Assignment,
  edits: Edit[],
  deployed: JsonObject,
  fileValues: JsonObject,
): boolean {
  const [given, known] = [partsOf(deployed), partsOf(fileValues)];
  const sideOfEdits = (side: 'from' | 'to') => partsOf(edits.map(({ change }) => change?.[side] ?? null));
  const [before, after] = [sideOfEdits('from'), sideOfEdits('to')];
  const isUnedited = (part: string) => before.has(part) || !after.has(part);
  return [...partsOf(value)].some(
    (part) => given.has(part) && !known.has(part) && isUnedited(part) && !isPlainPart(part),
  );
}

const partsOf = (value: Json | undefined) =>
  new Set(textsIn(value).flatMap((text) => text.split(/[\s=:,;"'/@?&{}[\]()]+/)));

/** Words and numbers, as in `--log.level`, `LOG_LEVEL`, `readOnly` or `512Mi`. */
const isPlainPart = (part: string) =>
  part
    .split(/[-_.]+|(?<=[a-z]{2})(?=[A-Z][a-z]{2})/)
    .every((word) => /^([A-Z]?[a-z]{0,15}\d?|[A-Z]{1,15}\d?|v?\d{1,5}[a-zA-Z]{0,2}|k8s)$/.test(word));

/** A short text, such as `2`, counts only as a word: by chance it may be part of a password beside it. */
function countOf(text: string, whole: string): number {
  return whole.split(text.length < 6 ? new RegExp(`(?<!\\w)${escapeRegExp(text)}(?!\\w)`) : text).length;
}

function textsIn(value: Json | undefined): string[] {
  if (value === undefined || value === null || typeof value === 'boolean') return [];
  return typeof value === 'object' ? Object.values(value).flatMap(textsIn) : [String(value)];
}
