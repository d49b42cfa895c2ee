// Patterns for field paths, as our tables of rules write them.
import { once } from '../core/collections.ts';
import { globPattern } from '../core/text.ts';
import type { FieldPath, PathStep } from './field-path.ts';
import { elementLabel } from './field-path.ts';

export type PathPattern = (path: FieldPath) => boolean;

type StepPattern = ((step: PathStep) => boolean) | '**';

/**
 * Matches these fields and all below them. `a|b` is either key, `*` any text, `[]` any element of a list, and `**` any
 * number of steps: `**.containers[].env[name=STAKATER_*]`, `metadata.labels|annotations["example.com/*"]`.
 */
export function pathPattern(...patterns: string[]): PathPattern {
  const compiled = once(() => patterns.map(compile));
  return (path) => compiled().some((steps) => matches(steps, path));
}

function compile(pattern: string): StepPattern[] {
  return [...pattern.matchAll(/\["([^"]*)"\]|\[([^\]]*)\]|[^.[]+/g)].map(([word, quoted, element]) => {
    if (word === '**') return word;
    const choices = (quoted ?? element ?? word).split('|').map((choice) => globPattern(choice || '*'));
    const fits = (text: string) => choices.some((choice) => choice.test(text));
    return (step) =>
      typeof step === 'string'
        ? element === undefined && fits(step)
        : element !== undefined && fits(elementLabel(step));
  });
}

function matches([first, ...rest]: StepPattern[], path: FieldPath): boolean {
  if (!first) return true;
  if (first === '**') return path.some((_, index) => matches(rest, path.slice(index)));
  return path[0] !== undefined && first(path[0]) && matches(rest, path.slice(1));
}
