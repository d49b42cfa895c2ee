// A result as lines with a tone, which the terminal colours and the other formats print as they need.

export type Tone = 'heading' | 'added' | 'removed' | 'modified' | 'plain' | 'quiet' | 'hint' | 'warning';

export interface Line {
  depth: number;
  tone: Tone;
  text: string;
  /** Set apart at the end of the line: who wrote it, and so on. */
  aside?: string;
}

/** The words for an object that is only on the first side, or only on the second. */
export interface Phrasing {
  missing: string;
  extra: string;
}

export interface ReportOptions {
  showExpected?: boolean;
  /** Nothing is folded or summed up. */
  full?: boolean;
  maxBytes?: number;
  /** One line for each release, in place of its differences. */
  summary?: boolean;
  colour?: boolean;
  /** What meets the drift, where that is not an upgrade. */
  operation?: 'rollback' | 'correction';
}

export const line = (text: string, tone: Tone = 'plain', aside?: string): Line => ({ depth: 0, tone, text, aside });

export const oneLine = (text: string) => text.replaceAll('\n', '\\n');

export function nested(lines: Line[], levels = 1): Line[] {
  return lines.map((line) => ({ ...line, depth: line.depth + levels }));
}
