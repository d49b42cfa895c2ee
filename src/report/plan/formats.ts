import type { PlanResult } from '../../declared/model.ts';
import { asData, type DataFormat } from '../data.ts';
import type { ReportOptions } from '../lines.ts';
import { planAsMarkdown } from './markdown.ts';
import { planAsText } from './text.ts';

export async function renderPlan(
  plan: PlanResult,
  format: DataFormat | 'markdown',
  options: ReportOptions,
): Promise<string> {
  if (format === 'json' || format === 'yaml') return asData<'plan'>(plan, format);
  return (format === 'markdown' ? planAsMarkdown : planAsText)(plan, options);
}
