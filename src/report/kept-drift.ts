// What `accept --into-values` found.
import type { Difference, ObjectResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { type Json, stringifyJson } from '../core/json.ts';
import { plural, shellWord, someOf, truncated } from '../core/text.ts';
import { displayName } from '../manifest/object.ts';
import { resolvePlain } from '../manifest/yaml/resolve.ts';
import type { EditedField, FoundValue, KeptDrift, UnkeptField } from '../values/kept-drift.ts';
import { isChecksum } from '../values/renders.ts';
import { differenceLines } from './difference-lines.ts';
import { type Line, line, nested, oneLine } from './lines.ts';
import { textTable } from './table.ts';
import { renderLines } from './text.ts';

const LONGEST_VALUE = 70;
const CONTEXT = 20;
const LONGEST_ERROR = 500;
const POD_SPEC = /^spec\.(jobTemplate\.spec\.)?template\.spec\./;

export function keptDriftText(kept: KeptDrift, options: { file: string; dryRun?: boolean; colour: boolean }): string {
  const {
    values,
    alreadyKept,
    notKept,
    alsoChanges,
    notInFile,
    notDeployed,
    mayBeOverridden,
    chartChanges,
    namespace,
  } = kept;
  const { file } = options;
  const fieldName = ({ object, path }: EditedField) => `${displayName(object, namespace)} ${path}`.trim();
  const rows = values.map((found) => {
    const [first, ...more] = found.fields;
    const path = first?.path.replace(POD_SPEC, '') || 'is left out';
    const place = first ? `${displayName(first.object, namespace)}  ${path}` : '';
    return [valueLabel(found), more.length > 0 ? `${place} and ${more.length} more` : place];
  });
  const written = values.filter(({ action }) => action === 'set' || action === 'remove').length;
  // Reusing the release's values brings back a key that was taken out, or the default under a null.
  const removesKey = values.some(({ action, value }) => action.startsWith('remove') || value === null);
  const undeployed = notDeployed.keys.filter((key) => !mayBeOverridden.includes(key));
  const warningOf = (keys: string[], text: (names: string) => string) =>
    keys.length > 0 ? [line(text(keys.join(', ')), 'warning')] : [];
  const listed = (heading: string, objects: ObjectResult[]) =>
    objects.length > 0 ? [line(heading), ...effectLines(objects, namespace)] : [];
  const lines = [
    ...values.flatMap(({ key, flag, copiesOtherValues }) => {
      const usage = `${flag} ${shellWord(`${key}=${flag === '--set-file' ? 'FILE' : 'JSON'}`)}`;
      return flag && !copiesOtherValues
        ? [
            line(
              `${key} may hold a secret, and is not written; pass it with ${usage}, or add it by hand if it is none`,
              'warning',
            ),
          ]
        : [];
    }),
    ...values.flatMap((found) => otherValuesWarning(found, file) ?? []).map((text) => line(text, 'warning')),
    ...alreadyKept.map((field) => line(`The values give ${fieldName(field)} already`)),
    ...notKept.map((field) => line(WHY_NOT[field.reason](fieldName(field), field, fieldName), 'warning')),
    ...[...groupBy(kept.leftOut, ({ revision }) => String(revision))].map(([revision, fields]) =>
      line(
        `Left out what revision ${revision} wrote, since it failed or is unfinished: ${fields.map(fieldName).join(', ')}; name a field with --only to keep it`,
        'warning',
      ),
    ),
    ...kept.notes.map((note) => line(`Note: ${note}`, 'warning')),
    ...listed('These values also change:', alsoChanges),
    ...warningOf(undeployed, (keys) => `${file} holds values that are not deployed yet (${keys})`),
    ...warningOf(
      mayBeOverridden,
      (keys) =>
        `The release and ${file} differ in ${keys}. Either the file is not deployed yet, or a later file or --set overrides it; then make the change there, or the next upgrade loses it`,
    ),
    ...listed(`Unless other values override it, an install with ${file} also changes:`, notDeployed.changes),
    ...listed('The chart differs from the deployed one, so an install with it also changes:', chartChanges),
    ...(written > 0
      ? [line(`${options.dryRun ? 'Would write' : 'Wrote'} ${plural(written, 'value')} to ${file}`, 'heading')]
      : []),
    ...(written > 0 && notInFile.length > 0
      ? [
          line(
            `The release also has values that ${file} lacks (${someOf(notInFile)}); pass them too${removesKey ? '' : ', or --reset-then-reuse-values'}`,
            'warning',
          ),
        ]
      : []),
  ];
  const hasDrift = [values, alreadyKept, notKept, kept.leftOut, kept.errors].some(({ length }) => length > 0);
  if (!hasDrift) lines.push(line('No drift to keep'));
  return (
    textTable(rows) +
    renderLines(
      lines.map((one) => ({ ...one, text: oneLine(one.text) })),
      options.colour,
    )
  );
}

/** What the release's other values would do to this one. */
function otherValuesWarning(
  { key, action, setElsewhere, hidesMap, copiesOtherValues }: FoundValue,
  file: string,
): string | undefined {
  if (copiesOtherValues)
    return `${key} is not written: it holds what another file or --set gives the release, which may be secret; make the edit there`;
  if (action === 'remove')
    return `A null does not remove ${key} in this chart; take it out of any other values too, and do not reuse the release's values`;
  if (hidesMap)
    return `${key}: null also hides whatever earlier files put under ${key}, now or later; if one sets it, make the edit there instead`;
  if (!setElsewhere || action === 'remove-elsewhere') return undefined;
  const remedy = action === 'secret' ? 'change it there' : `change it there, or pass ${file} after it`;
  return `Another file or --set gives the release ${key}, and can override ${file}; ${remedy}`;
}

type Explanation = (name: string, field: UnkeptField, nameOf: (other: EditedField) => string) => string;

const isClaim = ({ object, path }: EditedField) => object.kind === 'PersistentVolumeClaim' && path === '';

/** A revert would put the pods back on the other claim's data. */
const namesClaim = ({ path }: EditedField) => /\.(persistentVolumeClaim|claimName)$/.test(path);

const sideEffect: Explanation = (name, field, nameOf) => {
  const { keys = [], value, affects = [], path } = field;
  const takesAClaim = isClaim(field) && value === undefined && keys.length === 1 && /claim/i.test(keys.join());
  const shown = value === undefined ? '' : `=${truncated(inline(value), LONGEST_VALUE)}`;
  const harms = [
    ['delete', affects.filter((other) => other.path === '')] as const,
    ['remove or change', affects.filter((other) => other.path !== '')] as const,
  ].flatMap(([verb, some]) => (some.length > 0 ? `${verb} ${someOf(some.map(nameOf))}` : []));
  const dataLoss = affects.some(isClaim) ? " and can lose that claim's data" : '';
  const byHand = takesAClaim
    ? 'set it by hand to the name of the claim to use'
    : `set it by hand if you want that too${dataLoss}`;
  const effect = `${someOf(keys)}${shown} would ${path ? 'set' : 'leave out'} ${name}`;
  const otherwise = namesClaim(field) ? 'accept the edit' : 'revert or accept the edit';
  return `${effect}, but is not written: it would also ${harms.join(', and ')}; ${byHand}, or else ${otherwise}`;
};

const WHY_NOT: Record<UnkeptField['reason'], Explanation> = {
  'side-effect': sideEffect,
  shadows: (name, { keys = [], shadowed = [] }) => {
    const harm =
      shadowed.length > 0
        ? `your ${someOf(shadowed)} would no longer have an effect`
        : 'it would only repeat and hide what the chart already writes';
    return `${someOf(keys)} would set ${name}, but is not written: ${harm}; revert the edit, accept it, or change the chart`;
  },
  'still-needed': (name, { keys = [], affects = [] }, nameOf) =>
    `${someOf(keys)} would leave out ${name}, but is not written: the pods of ${someOf(affects.map(nameOf))} cannot start without it; revert the deletion`,
  'no-value': (name, field) =>
    `No value sets ${name}; ${namesClaim(field) ? 'accept it' : 'revert it, accept it'}, or change the chart`,
  refused: (name, { keys = [], error = '', ...field }) =>
    `${someOf(keys)} would set ${name}, but the chart refuses that: ${truncated(error.replace(/\s+/g, ' '), LONGEST_ERROR)}; ${namesClaim(field) ? 'accept the edit' : 'revert the edit, accept it'}, or change the chart`,
  'not-deployed': (field, { keys = [] }) =>
    `${someOf(keys)} would set ${field}, but is not written: that would overwrite what the file holds and is not deployed yet; make the edit there by hand`,
  'needs-chart': (field, { keys = [] }) =>
    `${someOf(keys)} may set ${field}, but may also act on a subchart, and a record holds none; name the chart with --chart`,
  'set-elsewhere': (field, { keys = [] }) =>
    `To keep ${field}, ${someOf(keys)} has to go, and this file does not set it; take it out of the values that do`,
  secret: (field, { keys = [] }) =>
    `Only a value that is not written keeps ${field}; set ${someOf(keys) || 'it'} as said above`,
  'search-limit': (field) =>
    `The search reached its limit before it found a value for ${field}; run it again, or narrow it with --only`,
};

function valueLabel({ key, action, value, replaces, copiesOtherValues }: FoundValue): string {
  if (copiesOtherValues) return `${key}: (not written)`;
  if (action === 'secret') return `${key}: (secret)`;
  const now = action === 'set' ? inline(value) : '(no longer set)';
  if (replaces === undefined) return `${key}: ${truncated(now, LONGEST_VALUE)}`;
  const [written, replaced] = differingParts(now, inline(replaces));
  return `${key}: ${written} (in place of ${replaced})`;
}

function inline(value: Json | undefined): string {
  const isPlain = typeof value === 'string' && /^[\w./-][\w./:@=-]*$/.test(value) && resolvePlain(value) === value;
  return isPlain ? value : stringifyJson(value);
}

/** Cuts from two long texts what they share at either end. What differs is shown in full, since it leaves the file. */
function differingParts(a: string, b: string): string[] {
  if (Math.max(a.length, b.length) <= LONGEST_VALUE) return [a, b];
  const shortest = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [start, end] = [Math.max(head - CONTEXT, 0), Math.max(tail - CONTEXT, 0)];
  return [a, b].map((text) => `${start ? '...' : ''}${text.slice(start, text.length - end)}${end ? '...' : ''}`);
}

/** A change that many objects share is said once. */
function effectLines(objects: ObjectResult[], namespace: string): Line[] {
  const changes = objects.flatMap((object) => object.differences.map((difference) => ({ object, difference })));
  const keyOf = (difference: Difference) => (isChecksum(difference) ? 'checksum' : stringifyJson(difference));
  const lines = [
    ...objects
      .filter(({ status }) => status === 'extra' || status === 'missing')
      .map((object) =>
        line(
          `${displayName(object, namespace)}  ${object.status === 'extra' ? 'is created' : 'is removed from the release'}`,
          'heading',
          object.note,
        ),
      ),
    ...[...groupBy(changes, ({ difference }) => keyOf(difference))].flatMap(([key, group]) => {
      const names = someOf([...new Set(group.map(({ object }) => displayName(object, namespace)))]);
      if (key === 'checksum') return [line(`${names}  a checksum follows`, 'quiet')];
      return [
        line(names, 'heading'),
        ...nested(group.slice(0, 1).flatMap(({ difference }) => differenceLines([difference], { colour: false }))),
      ];
    }),
  ];
  return nested(lines);
}
