import type { JsonObject } from '../core/json.ts';
import { stringifyJson } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import { printable } from '../core/text.ts';
import type { Chart } from './chart.ts';
import { flag } from './chart.ts';

/** A private file that Helm reads as YAML, which allows no raw control characters. */
export function dataFile(data: unknown): string {
  return privateFolder().write('data.json', printable(stringifyJson(data)));
}

/** The chart with further values, which all of its own override. */
export function withValuesBelow(chart: Chart, values: JsonObject): Chart {
  return { ...chart, args: [...flag('values', dataFile(values)), ...chart.args] };
}
