import { printable } from '../core/text.ts';

/** Text that is safe between the tags, and in a quoted attribute, of XML and HTML. */
export function escapeMarkup(text: string): string {
  return printable(text)
    .replace(/[\ufffe\uffff]/g, '\ufffd')
    .replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
