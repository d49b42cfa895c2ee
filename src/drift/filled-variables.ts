// Finds what Flux has filled in for a manifest's variables, by its place in the live object. A Secret that was rotated
// since no longer tells.
import type { KubeObject } from '../manifest/object.ts';
import { differingTexts } from '../secrets/replacements.ts';

/** A variable, with one level of others inside it. A doubled dollar sign begins none. */
const VARIABLE = /(?<!\$)(\$\{\w(?:[^{}]|\{[^{}]*\})*\})/;

/** The texts of `live` that stand where `written` has a variable for which `isSecret` holds. */
export function filledInSecrets(
  written: KubeObject,
  live: KubeObject,
  isSecret: (name: string) => boolean,
  currentSecrets: string[] = [],
): string[] {
  const holdsSecret = (text: string) => [...text.matchAll(/(?<!\$)\$\{(\w+)/g)].some(([, name = '']) => isSecret(name));
  return [...differingTexts(written, live)]
    .filter(([template]) => holdsSecret(template))
    .flatMap(([template, text]) => {
      const [ours, theirs] = [new Set(template.split('\n')), new Set(text.split('\n'))];
      const others = [...theirs].filter((line) => !ours.has(line));
      return [...ours]
        .filter((line) => !theirs.has(line) && holdsSecret(line))
        .flatMap((line) => {
          const parts = line.split(VARIABLE);
          const fits = others.flatMap((other) => fillingsIn(other, parts) ?? []);
          // Where the text around the variable was edited too, its place is unknown.
          if (fits.length === 0)
            return others.filter((other) => !currentSecrets.some((secret) => secret && other.includes(secret)));
          // A variable's own default is no secret.
          return fits.flatMap(({ variable, value }) =>
            holdsSecret(variable) && !variable.includes(value) ? value : [],
          );
        });
    });
}

/** `parts` are texts and variables in turn. Where a line fits in several ways, each value is the widest possible. */
function fillingsIn(line: string, parts: string[]): { variable: string; value: string }[] | undefined {
  const texts = parts.filter((_, index) => index % 2 === 0).map((text) => text.replaceAll('$$', '$'));
  const [first = '', last = ''] = [texts[0], texts.at(-1)];
  if (!line.startsWith(first) || !line.endsWith(last)) return undefined;
  const between = texts.slice(1, -1);
  const [starts, ends] = [[first.length], [line.length - last.length]];
  for (const text of between) {
    const at = line.indexOf(text, starts.at(-1));
    if (at < 0) return undefined;
    starts.push(at + text.length);
  }
  if ((starts.at(-1) ?? 0) > line.length - last.length) return undefined;
  for (const text of between.toReversed()) ends.unshift(line.lastIndexOf(text, (ends[0] ?? 0) - text.length));
  return starts.map((start, index) => ({
    variable: parts[2 * index + 1] ?? '',
    value: line.slice(start, ends[index]),
  }));
}
