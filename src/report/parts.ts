// A release's report as parts, which text prints one after the other and Markdown folds away.
import type { Difference, ObjectResult, ReleaseResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { plural, someOf } from '../core/text.ts';
import { displayName, identityOfRef } from '../manifest/object.ts';
import { ATTENTION_TITLE, attentionLines } from './attention.ts';
import { differenceLines } from './difference-lines.ts';
import type { Fold } from './folding.ts';
import { foldRepeats, withAdditionsJoined, withSchemaSummed } from './folding.ts';
import type { Line, ReportOptions, Tone } from './lines.ts';
import { line, nested } from './lines.ts';
import { objectLines } from './object-lines.ts';
import type { Section } from './outline.ts';
import { sectionsOf } from './outline.ts';

export interface Part {
  /** The title of the part's section. */
  title?: string;
  /** Absent for notes, which are never folded away. */
  name?: string;
  object?: ObjectResult;
  /** For a part that lists values and no object. */
  lists?: 'values' | 'defaults';
  lines: Line[];
}

const VALUES_TITLE = 'Values';
export const DEFAULTS_TITLE = "The chart's defaults";
const MOST_NAMED = { routine: 3, other: 50 };
const MOST_DEFAULTS = 15;

/** A section's objects with repeats folded and schemas summed up, unless `--full` is given. */
export function condensed({ objects }: Section, { full }: ReportOptions): ReturnType<typeof foldRepeats> {
  return full ? { folds: [], rest: objects } : foldRepeats(objects.map(withSchemaSummed).map(withAdditionsJoined));
}

const inHowMany = ({ objects }: Fold) => `In ${plural(objects.length, 'object')}`;

export function holdersOf(fold: Fold, home: string): string {
  const { objects, isRoutine } = fold;
  const names = objects.map((object) => displayName(object, home));
  return `${inHowMany(fold)}: ${someOf(names, MOST_NAMED[isRoutine ? 'routine' : 'other'])}`;
}

export function partsOf(release: ReleaseResult, asked: ReportOptions): Part[] {
  const { error, notes = [], values = [], upgrade, namespace } = release;
  const { operation } = upgrade ?? {};
  const options = operation === 'rollback' || operation === 'correction' ? { ...asked, operation } : asked;
  const parts: Part[] = [
    {
      lines: [...(error ? [`not checked: ${error}`] : []), ...notes.map((note) => `note: ${note}`)].map((text) =>
        line(text, 'warning'),
      ),
    },
    { name: VALUES_TITLE, lists: 'values', lines: differenceLines(values, options) },
    ...sectionsOf(release).flatMap((section) => {
      const { title, wording } = section;
      const { folds, rest } = condensed(section, options);
      const repeated = [...groupBy(folds, ({ objects }) => objects.map(identityOfRef).join()).values()].map(
        (alike): Part => {
          const fold = alike.find(({ isRoutine }) => !isRoutine) ?? (alike[0] as Fold);
          return {
            title,
            name: inHowMany(fold),
            lines: [
              line(holdersOf(fold, namespace), 'heading'),
              ...nested(
                differenceLines(
                  alike.map(({ difference }) => difference),
                  options,
                ),
              ),
            ],
          };
        },
      );
      const own = rest.map((object): Part => {
        const lines = objectLines(object, namespace, wording, options);
        return { title, name: lines[0]?.text, object, lines };
      });
      return [...own, ...repeated];
    }),
    { name: DEFAULTS_TITLE, lists: 'defaults', lines: defaultsLines(upgrade?.defaults ?? [], options) },
  ];
  return parts.filter(({ lines }) => lines.length > 0);
}

/** A default that changes matters more than one that is new, which nobody can have relied on. */
function defaultsLines(defaults: Difference[], { full }: ReportOptions): Line[] {
  if (full || defaults.length <= MOST_DEFAULTS) return differenceLines(defaults, { full });
  const [modified = [], removed = [], added = []] = ['modified', 'removed', 'added'].map((wanted) =>
    defaults.filter(({ change }) => change === wanted),
  );
  const named = (sign: string, tone: Tone, word: string, list: Difference[]) =>
    list.length > 0
      ? [
          line(
            `${sign} ${list.length} ${word}: ${someOf(
              list.map(({ path }) => path),
              MOST_DEFAULTS,
            )}`,
            tone,
          ),
        ]
      : [];
  return [
    ...differenceLines(modified.slice(0, MOST_DEFAULTS), { full }),
    ...named('~', 'modified', 'more changed', modified.slice(MOST_DEFAULTS)),
    ...named('-', 'removed', 'gone', removed),
    ...named('+', 'added', 'new', added),
  ];
}

const titled = (title: string | undefined, lines: Line[]) =>
  title && lines.length > 0 ? [line(`${title}:`), ...nested(lines)] : lines;

/** Everything below a release's heading. */
export function releaseLines(release: ReleaseResult, options: ReportOptions): Line[] {
  return [...titled(ATTENTION_TITLE, attentionLines(release)), ...linesOfParts(partsOf(release, options))];
}

export function linesOfParts(all: Part[]): Line[] {
  const titleOf = ({ title, name, lists }: Part) => title ?? (lists ? name : '');
  const sections = groupBy(all, (part) => `${part.name === undefined} ${titleOf(part)}`);
  return [...sections.values()].flatMap((parts) =>
    titled(
      titleOf(parts[0] as Part),
      parts.flatMap(({ lines }) => lines),
    ),
  );
}
