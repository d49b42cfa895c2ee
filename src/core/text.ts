export function plural(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}

/** `a, b, c and 4 more` */
export function someOf(names: string[], most = 3): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}

// Controls other than tab and newline, and the marks that reorder text on screen.
const UNPRINTABLE = /[^\t\n\x20-\x7e\xa0-\u2027\u202f-\u2065\u206a-\uffff]/g;

/** Spells out control characters, so that data cannot drive a terminal. JSON stays valid and keeps its value. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** A pattern in which `*` stands for any run of characters. */
export function globPattern(glob: string): RegExp {
  return new RegExp(`^${glob.split(/\*+/).map(escapeRegExp).join('.*')}$`, 's');
}

export function indent(text: string, spaces: number): string {
  return text.replace(/^(?=.)/gm, ' '.repeat(spaces));
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function truncated(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}...` : text;
}

/** Quotes `text`, where needed, so that a POSIX shell reads it as one word. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
