// What the report of `plan` says, whatever its format: the releases, the risks of all of them, and then the changes.
import { type ObjectResult, SUMMARY_IDS, type SummaryId } from '../../compare/result.ts';
import { groupBy, indexBy, unique } from '../../core/collections.ts';
import { stringifyJson } from '../../core/json.ts';
import { plural, someOf } from '../../core/text.ts';
import { ACTIONS, type Action, type PlannedRelease, type PlanResult } from '../../declared/model.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { displayName, identityOfRef } from '../../manifest/object.ts';
import { riskLine } from '../../risk/risk.ts';
import { isGrave } from '../attention.ts';
import { differenceLines } from '../difference-lines.ts';
import { foldRepeats } from '../folding.ts';
import { line, nested, type ReportOptions } from '../lines.ts';
import { type Part, partsOf } from '../parts.ts';

export interface RiskRow {
  id: SummaryId;
  text: string;
  remedy?: string;
}

export interface Chapter {
  heading: string;
  details: string;
  parts: Part[];
  release?: PlannedRelease;
}

const MOST_NAMED = { grave: 50, other: 5 };
const MOST_UNDECLARED = 10;
const COUNTED: Record<Action, string> = {
  unchecked: 'unchecked',
  uninstall: 'to uninstall',
  reinstall: 'to reinstall',
  install: 'to install',
  upgrade: 'to upgrade',
  none: 'unchanged',
};

const isCorrected = ({ upgrade }: PlannedRelease) => upgrade?.operation === 'correction';

export function planSummary(plan: PlanResult): string {
  const { releases, attention, plainObjects, waiting = [], encrypted, errors = [] } = plan;
  const count = (isCounted: (release: PlannedRelease) => unknown, words: string) => {
    const { length } = releases.filter(isCounted);
    return length > 0 ? [`${length} ${words}`] : [];
  };
  const counts = [
    ...count(isCorrected, 'with drift to undo'),
    ...ACTIONS.flatMap((wanted) =>
      count((release) => release.action === wanted && !release.pending && !isCorrected(release), COUNTED[wanted]),
    ),
    ...count(({ pending }) => pending, 'already pending'),
  ];
  const inVain = releases.filter(({ ineffective }) => ineffective).length + waiting.length;
  return [
    `${plural(releases.length, 'release')}${counts.length > 0 ? `: ${counts.join(', ')}` : ''}`,
    ...(inVain > 0 ? [`${plural(inVain, 'change')} will not take effect`] : []),
    ...(plainObjects?.created ? [`${plural(plainObjects.created, 'plain object')} to create`] : []),
    ...(plainObjects?.changed ? [`${plural(plainObjects.changed, 'plain object')} to change`] : []),
    ...(encrypted ? ['encrypted content may change'] : []),
    ...(attention.length > 0 ? [`${plural(attention.length, 'risk')} outside the releases`] : []),
    ...(errors.length > 0 ? ['not everything could be checked'] : []),
  ].join('; ');
}

/** Names the plain objects that the summary counts. */
export function plainObjectLines({ plainObjects }: PlanResult, { full }: ReportOptions): string[] {
  return [...groupBy(plainObjects?.objects ?? [], ({ action }) => action)].map(([action, objects]) => {
    const names = objects.map((object) => displayName(object));
    return `Plain objects to ${action}: ${someOf(names, full ? names.length : MOST_NAMED.other)}`;
  });
}

const contextCell = ({ contexts = [] }: PlanResult, text = '') => (contexts.length > 1 ? [text] : []);

/** The table of actions. An unchanged release with no notes gets no row, unless `--full` is given. */
export function actionRows(plan: PlanResult, { full }: ReportOptions): string[][] {
  const rows = plan.releases
    .filter(({ untouched, notes = [] }) => full || !untouched || notes.length > 0)
    .toSorted((a, b) => Number(a.pending ?? false) - Number(b.pending ?? false))
    .map(({ context, name, namespace, action, pending, reason }) => [
      ...contextCell(plan, context),
      name,
      namespace,
      pending ? `${action} (pending)` : action,
      reason,
    ]);
  return rows.length > 0
    ? [[...contextCell(plan, 'Context'), 'Release', 'Namespace', 'Action', 'Reason'], ...rows]
    : [];
}

/** Worst first. */
export function riskRows({ releases, attention }: PlanResult): RiskRow[] {
  const all = releases.flatMap((release) => release.upgrade?.attention.map((risk) => ({ ...risk, release })) ?? []);
  const groups = groupBy(all, ({ id, message, remedy, release }) =>
    stringifyJson([id, message, remedy, release.pending]),
  );
  const rows = [...groups.values()].map((group): RiskRow => {
    const [{ id, message, remedy, release }] = group as [(typeof all)[number]];
    const places = unique(
      group.map(({ object, release }) =>
        [object && displayName(object, release.namespace), releaseLabel(release)].filter(Boolean).join(' of '),
      ),
    );
    const named = someOf(places, MOST_NAMED[isGrave(id) ? 'grave' : 'other']);
    const text = places.length > 1 ? `${message} (${named})` : `${named}: ${message}`;
    return { id, remedy, text: release.pending ? `${text}; already pending` : text };
  });
  const others = attention.map(({ id, remedy, ...risk }) => ({ id, remedy, text: riskLine(risk) }));
  return [...rows, ...others].sort((a, b) => rankOfRisk(a) - rankOfRisk(b));
}

export const rankOfRisk = ({ id }: Pick<RiskRow, 'id'>) => SUMMARY_IDS.indexOf(id);

/** Changes of this merge come before those already pending. In each group, what several releases share comes first. */
export function chaptersOf({ releases }: PlanResult, options: ReportOptions): Chapter[] {
  const shown = releases.filter(({ upgrade, notes = [] }) => upgrade || notes.length > 0);
  return [false, true]
    .flatMap((isPending) => {
      const group = shown.filter(({ pending = false }) => pending === isPending);
      return chaptersOfGroup(group, isPending ? ', already pending' : '', options);
    })
    .filter(({ parts }) => parts.length > 0);
}

function chaptersOfGroup(releases: PlannedRelease[], remark: string, options: ReportOptions): Chapter[] {
  const mayFold = !options.full && releases.length > 1;
  const { shared, rest } = mayFold
    ? withoutRepeatedFields(releases, options)
    : { shared: [] as Part[], rest: releases };
  const chapters = rest.map(
    (release): Chapter => ({
      heading: releaseLabel(release),
      details: [release.action + remark, release.file].filter(Boolean).join(', '),
      parts: partsOf(release, options),
      release,
    }),
  );
  const all = chapters.flatMap((chapter) => chapter.parts.map((part) => ({ part, chapter })));
  const alike = groupBy(
    all.filter(({ part }) => mayFold && !part.object),
    ({ part }) => stringifyJson(part.lines),
  );
  const repeated = new Set<Part>();
  for (const group of [...alike.values()].filter(({ length }) => length > 1)) {
    const [{ part }] = group as [(typeof all)[number]];
    for (const each of group) repeated.add(each.part);
    shared.push(
      sharedPart(
        part.name ?? 'Notes',
        group.map(({ chapter }) => chapter.heading),
        part.lines,
      ),
    );
  }
  return [
    { heading: 'In several releases', details: remark.replace(', ', ''), parts: shared },
    ...chapters.map((chapter) => ({ ...chapter, parts: chapter.parts.filter((part) => !repeated.has(part)) })),
  ];
}

function sharedPart(what: string, releases: string[], lines: Part['lines']): Part {
  const name = `${what} of ${plural(releases.length, 'release')}`;
  return { name, lines: [line(`${name}: ${someOf(releases, MOST_NAMED.other)}`, 'heading'), ...nested(lines)] };
}

function withoutRepeatedFields(releases: PlannedRelease[], options: ReportOptions) {
  const changed = releases.flatMap((release) =>
    (release.upgrade?.objects ?? [])
      .filter(({ status }) => status === 'changed')
      .map((object) => ({ object, release })),
  );
  const releaseOf = new Map(changed.map(({ object, release }) => [object, releaseLabel(release)]));
  const { folds, rest } = foldRepeats(changed.map(({ object }) => object));
  const shared = [...groupBy(folds, ({ objects }) => objects.map(identityOfRef).join()).values()].map((alike) => {
    const objects = alike[0]?.objects ?? [];
    const lines = differenceLines(
      alike.map(({ difference }) => difference),
      options,
    );
    const kinds = someOf(unique(objects.map(({ kind }) => kind)));
    return sharedPart(
      `${plural(objects.length, 'object')} (${kinds})`,
      unique(objects.map((object) => releaseOf.get(object) ?? '')),
      lines,
    );
  });
  const left = indexBy(rest, identityOfRef);
  const remaining = (object: ObjectResult) =>
    releaseOf.has(object) ? (left.get(identityOfRef(object)) ?? []) : object;
  return {
    shared,
    rest: releases.map((release) => ({
      ...release,
      upgrade: release.upgrade && { ...release.upgrade, objects: release.upgrade.objects.flatMap(remaining) },
    })),
  };
}

export const undeclaredTitle = ({ undeclared, errors }: PlanResult) =>
  `${plural(undeclared.length, 'release')} that this checkout does not declare${errors ? ', as far as it could be built' : ''}`;

/** Those in the checkout's own namespaces come first, and are all listed. */
export function undeclaredRows(plan: PlanResult, { full }: ReportOptions): string[][] {
  const own = new Set(plan.releases.map(({ namespace }) => namespace));
  const shown = plan.undeclared.filter(({ namespace }, index) => full || index < MOST_UNDECLARED || own.has(namespace));
  const more = plan.undeclared.length - shown.length;
  return [
    [...contextCell(plan, 'Context'), 'Release', 'Namespace', 'Origin'],
    ...shown.map(({ context, name, namespace, reason }) => [...contextCell(plan, context), name, namespace, reason]),
    ...(more > 0 ? [[...contextCell(plan), '...', '', `${more} more in other namespaces; --full lists them`]] : []),
  ];
}
