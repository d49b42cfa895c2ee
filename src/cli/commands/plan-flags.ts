import type { FolderMapping } from '../../declared/flux/sources.ts';
import type { ComparisonFlags } from '../flags/comparison.ts';

export const PLAN_FORMATS = ['text', 'json', 'yaml', 'markdown'] as const;

export interface PlanFlags extends ComparisonFlags {
  output: (typeof PLAN_FORMATS)[number];
  source?: FolderMapping[];
  chart?: FolderMapping[];
  allowRemoteBases?: boolean;
  flux?: boolean;
  environment?: string;
}
