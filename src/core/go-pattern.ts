// Regular expressions in Go's syntax (RE2), for patterns that users wrote for a Go program. They match in linear time.
import { ifPossible } from './errors.ts';
import * as onDemand from './on-demand.cjs';

export interface Pattern {
  test(text: string): boolean;
}

/** `undefined` for a pattern that Go would not compile. */
export function goPattern(source: string): Pattern | undefined {
  return ifPossible(() => onDemand.re2().RE2JS.compile(source));
}
