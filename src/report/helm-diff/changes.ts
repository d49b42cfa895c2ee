import { toEntries } from '../../helm-diff/entries.ts';
import { type FoundChanges, withRenames } from '../../helm-diff/pairs.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { Streams } from '../streams.ts';
import { type EntryFormat, isForPeople, renderEntries } from './formats.ts';

type ChangesOptions = Parameters<typeof renderEntries>[2] & {
  output: EntryFormat;
  masker: Masker;
  decodesSecrets?: boolean;
  /** A removed and an added object are one rename if they differ in less than this share of their lines. */
  renameShare: number;
};

/** Prints what a subcommand of helm-diff found, and returns whether that holds any change. */
export function printChanges(streams: Streams, found: FoundChanges, options: ChangesOptions): boolean {
  const { namespace, pairs, warnings = [] } = found;
  const { output, masker, decodesSecrets, renameShare } = options;
  const entries = toEntries(withRenames(pairs, renameShare), { namespace, masker, decodesSecrets });
  streams.print(renderEntries(entries, output, options));
  // Warnings go to stdout, since helmfile hides stderr. Without changes they must not: to scripts, output means changes.
  const besideChanges = entries.length > 0 && isForPeople(output);
  for (const warning of warnings) {
    if (besideChanges) streams.say(`warning: ${warning}`);
    else streams.warn(warning);
  }
  return entries.length > 0;
}
