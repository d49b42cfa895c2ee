// Whether a value may go into a file that is meant for a repository.
import { dig, type Json, type JsonObject } from '../core/json.ts';
import { escapeRegExp } from '../core/text.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Assignment } from './assignments.ts';
import type { Edit } from './edits.ts';

/** By its key, by its looks, or by the field that it was read from. What the file holds there already does not count. */
export function holdsSecret(
  { path, value }: Assignment,
  edits: Edit[],
  fileValues: JsonObject,
  masker: Masker,
): boolean {
  const known = new Set(textsIn(dig(fileValues, ...path)));
  const fresh = textsIn(value).filter((text) => text !== '' && !known.has(text));
  if (fresh.length === 0) return false;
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

/** A short text, such as `2`, counts only as a word: by chance it may be part of a password beside it. */
function countOf(text: string, whole: string): number {
  return whole.split(text.length < 6 ? new RegExp(`(?<!\\w)${escapeRegExp(text)}(?!\\w)`) : text).length;
}

function textsIn(value: Json | undefined): string[] {
  if (value === undefined || value === null || typeof value === 'boolean') return [];
  return typeof value === 'object' ? Object.values(value).flatMap(textsIn) : [String(value)];
}
