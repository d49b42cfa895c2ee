// --suppress-output-line-regex, for the formats that show fields and not lines.
import type { Scalar } from 'yaml';
import type { Pattern } from '../../core/go-pattern.ts';
import { exactInteger, type Json } from '../../core/json.ts';
import * as onDemand from '../../core/on-demand.cjs';
import { yamlText } from '../../helm-diff/unified.ts';

/** The value without what stands on the lines of its YAML that match. What is nested below such a line stays. */
export function withoutLines(value: Json | undefined, patterns: Pattern[]): Json | undefined {
  if (value === undefined || patterns.length === 0) return value;
  const { LineCounter, isScalar, parseDocument, visit } = onDemand.yaml();
  const [text, lineCounter] = [yamlText(value), new LineCounter()];
  const document = parseDocument(text, { lineCounter, intAsBigInt: true });
  const isHidden = text.split('\n').map((line) => patterns.some((pattern) => pattern.test(line)));
  const lineOf = ({ range }: Scalar) => lineCounter.linePos(range?.[0] ?? 0).line - 1;
  const isBlock = ({ type }: Scalar) => type === 'BLOCK_LITERAL' || type === 'BLOCK_FOLDED';
  const goes = (node: unknown) => isScalar(node) && !isBlock(node) && isHidden[lineOf(node)];
  visit(document, {
    Pair: (_, pair) => (goes(pair.value) ? visit.REMOVE : undefined),
    Scalar(place, node) {
      if (typeof place === 'number' && goes(node)) return visit.REMOVE;
      if (!isBlock(node)) return undefined;
      const lines = String(node.value).split('\n');
      node.value = lines.filter((line, index) => !line || !isHidden[lineOf(node) + 1 + index]).join('\n');
      return undefined;
    },
  });
  return document.toJS({ reviver: (_, item) => (typeof item === 'bigint' ? exactInteger(item) : item) });
}
