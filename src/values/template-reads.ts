import { cached, unique } from '../core/collections.ts';
import type { JsonObject } from '../core/json.ts';
import { type Assignment, mergedValues } from './assignments.ts';
import type { ChartReads, Template } from './reads/chart-reads.ts';
import { ReadSet } from './reads/read-set.ts';
import type { Read } from './reads/walk.ts';
import type { ReleaseChart } from './release-chart.ts';

export class TemplateReads {
  /** The templates that print an object. */
  readonly printing: Template[];
  private readonly chart: ReleaseChart;
  private readonly defaults: JsonObject;
  private readonly reads: ChartReads;
  private readonly readSets = new Map<Template, ReadSet>();

  constructor(chart: ReleaseChart, reads: ChartReads, defaults: JsonObject) {
    this.chart = chart;
    this.reads = reads;
    this.defaults = defaults;
    const names = unique([...chart.baseline.values()].map(({ template }) => template));
    this.printing = names.flatMap((name) => this.template(name) ?? []);
  }

  template(name: string): Template | undefined {
    return this.reads.templates.get(name);
  }

  of(template: Template): Read[] {
    const values = mergedValues(this.defaults, this.chart.values);
    return [...this.reads.of(template), ...this.reads.throughTpl([template], values)];
  }

  readsAny(template: Template, assignments: Assignment[]): boolean {
    const reads = cached(this.readSets, template, () => new ReadSet(this.of(template)));
    return assignments.some(({ path }) => reads.has(path));
  }
}
