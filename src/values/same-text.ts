// When a rendered configuration file stands for the live one. `accept` calls such an edit kept, and `install` writes over it.
import type { Change } from '../compare/changes.ts';
import { type Json, jsonEqual } from '../core/json.ts';
import { type ConfigFile, readConfigFile } from './embedded.ts';
import { mergedThreeWays } from './three-way.ts';

/** From the chart's text to the live one. */
export type TextSides = Pick<Change, 'from' | 'to'>;

/** Whether the texts differ only in order, layout, YAML comments, and quotes around the same spelling. */
export function holdsSameSettings({ from, to }: TextSides): boolean {
  const rendered = readConfigFile(from);
  const live = rendered && readConfigFile(to);
  if (!rendered || !live || !jsonEqual(rendered.settings, live.settings)) return false;
  return jsonEqual(rendered.comments?.toSorted(), live.comments?.toSorted()) && readsAlike(rendered, live);
}

/** Whether a program takes the settings that both files have for the same. */
function readsAlike(rendered: ConfigFile, live: ConfigFile): boolean {
  if (rendered.repeatedKeys > live.repeatedKeys || hasOtherSpelling(rendered, live)) return false;
  // In JSON, a number in quotes is a text to every program.
  return !live.isJson || !hasOtherSpelling(live, rendered);
}

const hasOtherSpelling = (file?: ConfigFile, other?: ConfigFile) =>
  [...(file?.spellings ?? [])].some((plain) => !other?.spellings.has(plain));

/** Whether the chart prints `"1.10"` where the live text has `1.10`. */
export const addsQuotes = ({ from, to }: TextSides) => hasOtherSpelling(readConfigFile(to), readConfigFile(from));

/** Whether `next` has the edit that made `live` of `recorded`, if need be among changes of its own. */
export function holdsEdit(recorded: Json | undefined, next: Json | undefined, live: Json | undefined): boolean {
  if (typeof next !== 'string' || typeof live !== 'string') return false;
  const linesOf = (text: string) => (text.match(/\S.*/g) ?? []).sort();
  // An edit of comments or layout alone is lost unless its lines stay.
  const isOfLayout = holdsSameSettings({ from: recorded, to: live });
  if (holdsSameSettings({ from: next, to: live })) return !isOfLayout || jsonEqual(linesOf(next), linesOf(live));
  if (typeof recorded !== 'string' || !live.includes('\n')) return false;
  if (mergedThreeWays(recorded, next, live)?.value === next) return true;
  const [before, after, edited] = [recorded, next, live].map(readConfigFile);
  if (isOfLayout || !before || !after || !edited || !readsAlike(after, edited)) return false;
  const changesOnlySettings =
    jsonEqual(before.comments, edited.comments) && !jsonEqual(before.settings, edited.settings);
  const merged = mergedThreeWays(before.settings, after.settings, edited.settings);
  return changesOnlySettings && jsonEqual(merged?.value, after.settings);
}
