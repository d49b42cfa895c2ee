import { type Document, type Node, visit } from 'yaml';
import { printable } from '../../core/text.ts';
import { resolvePlain } from './resolve.ts';

/** Quotes the texts that Helm's dialect would take for something else, and those with control characters. */
export function quoteAmbiguous(root: Document | Node): void {
  visit(root, {
    Scalar(_key, node) {
      const text = node.value;
      if (typeof text === 'string' && (resolvePlain(text) !== text || printable(text) !== text))
        node.type = 'QUOTE_DOUBLE';
    },
  });
}
