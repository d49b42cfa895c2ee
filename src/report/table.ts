import { printable } from '../core/text.ts';

const cellText = (cell: string) => printable(cell).replace(/[\n\t]/g, ' ');

/** Aligned columns; the first row is the header. */
export function textTable(rows: string[][]): string {
  const cells = rows.map((row) => row.map(cellText));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  return cells
    .map(
      (row) =>
        `${row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('   ')
          .trimEnd()}\n`,
    )
    .join('');
}

/** Text that Markdown shows as it is: no markup, no HTML, no mention. */
export function markdownText(text: string): string {
  return cellText(text)
    .replace(/[\\`*_[\]|~#!]/g, '\\$&')
    .replace(/[&<>@]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

export function markdownTable([header = [], ...rows]: string[][]): string {
  const line = (cells: string[]) => `| ${cells.join(' | ')} |\n`;
  return [header.map(markdownText), header.map(() => '---'), ...rows.map((row) => row.map(markdownText))]
    .map(line)
    .join('');
}
