import type { DiffResult } from '../compare/result.ts';
import { asData } from './data.ts';
import type { ReportOptions } from './lines.ts';

export const DIFF_FORMATS = ['text', 'json', 'yaml', 'markdown', 'junit', 'html'] as const;
export type DiffFormat = (typeof DIFF_FORMATS)[number];

export async function renderDiff(diff: DiffResult, format: DiffFormat, options: ReportOptions): Promise<string> {
  // One context is named once, at the top.
  const releases = diff.releases.map((release) => ({ ...release, context: undefined }));
  const result = diff.contexts?.length === 1 ? { ...diff, releases } : diff;
  switch (format) {
    case 'text':
      return (await import('./text.ts')).diffAsText(result, options);
    case 'markdown':
      return (await import('./markdown.ts')).diffAsMarkdown(result, options);
    case 'junit':
      return (await import('./junit.ts')).diffAsJunit(result, options);
    case 'html':
      return (await import('./html/comparison.ts')).diffAsHtml(result, options);
    default:
      return asData(diff, format);
  }
}
