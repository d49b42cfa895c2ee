// Patterns that were written for a Go program. They mean what they mean there, and match in linear time.
import { ifPossible } from './errors.ts';
import * as onDemand from './on-demand.cjs';

export interface Pattern {
  test(text: string): boolean;
}

/** `undefined` where Go would refuse it. */
export function goPattern(source: string): Pattern | undefined {
  return ifPossible(() => onDemand.re2().RE2JS.compile(source));
}
