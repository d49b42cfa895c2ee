import type { DataFormat } from '../../report/data.ts';
import type { ChartFlags } from '../flags/chart.ts';
import type { PolicyFlags } from '../flags/comparison.ts';
import type { SelectionFlags } from '../flags/selection.ts';

export interface AcceptFlags extends SelectionFlags, PolicyFlags, ChartFlags {
  output: DataFormat;
  reason?: string;
  for?: number;
  dryRun?: boolean;
  intoValues?: string;
  chart?: string;
}
