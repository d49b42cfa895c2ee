// helm-diff's output formats. Scripts match their headers and keys, so those are spelled as helm-diff spells them.
import picocolors from 'picocolors';
import type { Pattern } from '../../core/go-pattern.ts';
import { stringifyJson } from '../../core/json.ts';
import { printable } from '../../core/text.ts';
import { apiNameOf, type DiffEntry } from '../../helm-diff/entry.ts';
import { aroundEdits, isEdit, type SignedLine, unifiedLines, yamlLines } from '../../helm-diff/unified.ts';
import type { ObjectRef } from '../../manifest/object.ts';
import { dottedPath, type FieldEdit, fieldEdits, withoutLines } from './fields.ts';

export interface EntryView {
  colour: boolean;
  /** Lines around each edit; all of them where it is negative. */
  context: number;
  /** Objects of these kinds show only their header. */
  hiddenKinds: string[];
  hiddenLines: Pattern[];
}

export interface SummaryEntry {
  api: string;
  kind: string;
  namespace: string;
  name: string;
  change: ShownChange;
}

export interface StructuredEntry extends ObjectRef {
  changeType: DiffEntry['change'];
  resourceStatus: { oldExists: boolean; newExists: boolean };
  changes?: FieldEdit[];
  changesSuppressed?: true;
}

const ALL_HIDDEN = 'has changed, but diff is empty after suppression.';
const WORDING = {
  ADD: { tone: 'green', done: 'has been added:', planned: 'to be added.' },
  REMOVE: { tone: 'red', done: 'has been removed:', planned: 'to be removed.' },
  MODIFY: { tone: 'yellow', done: 'has changed:', planned: 'to be changed.' },
  OWNERSHIP: { tone: 'magenta', done: 'changed ownership:', planned: 'to change ownership.' },
  MODIFY_SUPPRESSED: { tone: 'blueBright', done: ALL_HIDDEN, planned: ALL_HIDDEN },
} as const;
type ShownChange = DiffEntry['change'] | 'MODIFY_SUPPRESSED';
type Tone = (typeof WORDING)[ShownChange]['tone'];
type Row = [text: string, tone?: Tone];

const FORMATS = {
  diff: (entries, view) => listing(entries, view, visibleLines),
  simple: plan,
  json: summary,
  structured,
  template: summary,
  dyff: (entries, view) => listing(entries, view, fieldByField),
} satisfies Record<string, (entries: DiffEntry[], view: EntryView) => Row[]>;

export type EntryFormat = keyof typeof FORMATS;
export const ENTRY_FORMATS = Object.keys(FORMATS) as EntryFormat[];

export const isForPeople = (format: EntryFormat) => format === 'diff' || format === 'dyff';

export function renderEntries(entries: DiffEntry[], format: EntryFormat, view: EntryView): string {
  const colours = picocolors.createColors(view.colour);
  const rows: Row[] = FORMATS[format](entries, view);
  return rows.map(([text, tone]) => `${tone ? colours[tone](printable(text)) : printable(text)}\n`).join('');
}

function wholeObject({ before, after, source }: DiffEntry): SignedLine[] {
  const linesOf = (side: DiffEntry['before']) =>
    side === undefined ? [] : [...(source ? [`# Source: ${source}`] : []), ...yamlLines(side)];
  return unifiedLines(linesOf(before), linesOf(after));
}

/** For the formats that go by field, and so have no lines to leave out. */
function visibleEdits({ before, after }: DiffEntry, { hiddenLines }: EntryView): FieldEdit[] {
  return fieldEdits(withoutLines(before, hiddenLines), withoutLines(after, hiddenLines));
}

function fieldByField(entry: DiffEntry, view: EntryView): SignedLine[] {
  if (entry.change !== 'MODIFY') return visibleLines(entry, view);
  return visibleEdits(entry, view).flatMap(({ path = '', field, oldValue, newValue }) => [
    { sign: ' ' as const, text: dottedPath([path, field]) },
    ...unifiedLines(yamlLines(oldValue), yamlLines(newValue)).map(({ sign, text }) => ({ sign, text: `  ${text}` })),
  ]);
}

function visibleLines(entry: DiffEntry, { hiddenLines }: EntryView): SignedLine[] {
  const left = wholeObject(entry).filter(({ text }) => !hiddenLines.some((pattern) => pattern.test(text)));
  return left.some(isEdit) ? left : [];
}

function shownChange(entry: DiffEntry, view: EntryView, lines = () => visibleLines(entry, view)): ShownChange {
  const isAllHidden = entry.change === 'MODIFY' && view.hiddenLines.length > 0 && lines().length === 0;
  return isAllHidden ? 'MODIFY_SUPPRESSED' : entry.change;
}

function listing(entries: DiffEntry[], view: EntryView, linesOf: typeof visibleLines): Row[] {
  return entries.flatMap((entry): Row[] => {
    const lines = linesOf(entry, view);
    const { tone, done } = WORDING[shownChange(entry, view, () => lines)];
    const header: Row = [`${entry.label} ${done}`, tone];
    if (entry.change !== 'OWNERSHIP' && view.hiddenKinds.includes(entry.ref.kind))
      return [header, [`+ Changes suppressed on sensitive content of type ${entry.ref.kind}`, 'yellow']];
    return [header, ...(view.context < 0 ? lines : aroundEdits(lines, view.context)).map(rowOf)];
  });
}

function rowOf(line: SignedLine | undefined): Row {
  if (!line) return ['...'];
  if (!isEdit(line)) return [line.text && `  ${line.text}`];
  return [`${line.sign} ${line.text}`, line.sign === '+' ? 'green' : 'red'];
}

function plan(entries: DiffEntry[], view: EntryView): Row[] {
  const changes = entries.map((entry) => shownChange(entry, view));
  const count = (wanted: ShownChange) => changes.filter((change) => change === wanted).length;
  return [
    ...changes.map(
      (change, index): Row => [`${entries[index]?.label} ${WORDING[change].planned}`, WORDING[change].tone],
    ),
    [
      `Plan: ${count('ADD')} to add, ${count('MODIFY')} to change, ${count('REMOVE')} to destroy, ${count('OWNERSHIP')} to change ownership.`,
    ],
  ];
}

function summary(entries: DiffEntry[], view: EntryView): Row[] {
  const items = entries.map((entry) => {
    const { kind, namespace, name } = entry.ref;
    const item: SummaryEntry = { api: apiNameOf(entry.ref), kind, namespace, name, change: shownChange(entry, view) };
    return stringifyJson(item, 2);
  });
  return [[`[${items.join(',')}]`]];
}

function structured(entries: DiffEntry[], view: EntryView): Row[] {
  const items = entries.map((entry): StructuredEntry => {
    const { ref, change, before, after } = entry;
    const isHidden = view.hiddenKinds.includes(ref.kind);
    return {
      apiVersion: ref.apiVersion,
      kind: ref.kind,
      namespace: ref.namespace,
      name: ref.name,
      changeType: change,
      resourceStatus: { oldExists: before !== undefined, newExists: after !== undefined },
      changes: change === 'MODIFY' && !isHidden ? visibleEdits(entry, view) : undefined,
      changesSuppressed: isHidden || undefined,
    };
  });
  return [[stringifyJson(items, 2)]];
}
