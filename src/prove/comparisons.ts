// The comparisons of a proof, as they go into its receipt.
import { applyAllowances } from '../compare/allowances.ts';
import { type Change, comparablePart, findValueChanges } from '../compare/changes.ts';
import { isMark } from '../compare/findings.ts';
import { compareLiveSides, type LiveSide } from '../compare/live-sides.ts';
import { type ObjectDiff, toObjectResult } from '../compare/policy.ts';
import { Renaming } from '../compare/renaming.ts';
import { outcomeOf } from '../compare/result.ts';
import { byIdentity } from '../compare/sides.ts';
import { compareText, groupBy } from '../core/collections.ts';
import { isObject, type Json, type JsonObject } from '../core/json.ts';
import { readLiveSide } from '../drift/live-releases.ts';
import { type FieldPath, formatPath, PathSet, type PathStep } from '../manifest/field-path.ts';
import { displayName, identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Leg } from './leg.ts';
import { digestOf } from './receipt/digest.ts';
import type { Comparison } from './receipt/schema.ts';
import type { Rendering } from './rendering.ts';
import type { ProofRequest } from './request.ts';

export interface Side {
  name: string;
  objects: KubeObject[];
}

/** A comparison that is not masked yet. Masking waits until the secrets of every side are known. */
export interface Compared {
  name: Comparison['name'];
  from: Side;
  to: Side;
  examined: ObjectDiff[];
  live: boolean;
}

export function compareWritten(
  name: Comparison['name'],
  from: Side,
  to: Side,
  { kinds, randomValues }: Rendering,
): Compared {
  return { name, from, to, examined: randomValues.excuse(kinds.compare(from.objects, to.objects)), live: false };
}

/** Reads back, from each leg's cluster, the objects that `wanted` names for it. */
export async function compareLive(
  name: Comparison['name'],
  legs: Leg[],
  wanted: (leg: Leg) => KubeObject[],
  { release, policy }: ProofRequest,
  { randomValues }: Rendering,
): Promise<Compared> {
  const read = (leg: Leg) => readLiveSide(leg.snapshot, [...byIdentity(wanted(leg)).values()], release.namespace);
  const [first, second] = (await Promise.all(legs.map(read))) as [LiveSide, LiveSide];
  const examined = compareLiveSides(first, second, {
    renaming: new Renaming(release, release),
    trustedManagers: policy.trustedManagers,
  });
  const side = (leg: string, { objects }: LiveSide) => ({
    name: `the ${leg} cluster`,
    objects: objects.flatMap(({ live }) => live ?? []),
  });
  return {
    name,
    from: side('helm', first),
    to: side('installer', second),
    examined: randomValues.excuse(examined),
    live: true,
  };
}

export function concludeComparison(
  compared: Compared,
  { release, policy, allowances }: ProofRequest,
): Omit<Comparison, 'digest'> {
  const { masker } = policy;
  const objects = applyAllowances(compared.examined, allowances, [release.namespace]).map((entry) =>
    toObjectResult(entry, release.name, policy),
  );
  const describe = ({ name, objects }: Side) => ({
    name,
    objects: objects.length,
    digest: digestOfObjects(objects, masker),
  });
  return {
    name: compared.name,
    result: outcomeOf(objects),
    from: describe(compared.from),
    to: describe(compared.to),
    objects,
    normalizations: normalizationsOf(compared, release.namespace, masker),
  };
}

function normalizationsOf(
  { from, to, examined, live }: Compared,
  home: string,
  masker: Masker,
): Comparison['normalizations'] {
  const sides = [byIdentity(from.objects), byIdentity(to.objects)];
  return examined.flatMap(({ ref, state, findings = [] }) => {
    const [first, second] = sides.map((side) => side.get(identityOfRef(ref)));
    if (state || !first || !second) return [];
    return [...normalizationsBetween(first, second, findings, live)].map(([rule, places]) => ({
      rule,
      object: displayName(ref, home),
      paths: places.map((steps) => masker.path(steps)),
    }));
  });
}

/**
 * A digest that ignores the order of the objects. It covers masked content, so that it cannot confirm a guessed secret.
 */
export function digestOfObjects(objects: KubeObject[], masker: Masker): string {
  const entries = objects.map((object): [string, string, Json] => [
    identityOf(object),
    object.apiVersion,
    masker.value(object.kind, [], comparablePart(object)),
  ]);
  return digestOf(entries.sort(([a], [b]) => compareText(a, b)));
}

type Normalization =
  'null-is-absent' | 'empty-is-absent' | 'default' | 'string-data' | 'same-value' | 'helm-marks' | 'cluster-assigned';

/**
 * Where two objects are written differently although the comparison found them equal, grouped by the rule that makes
 * them equal. `reported` are the changes that it did find.
 */
function normalizationsBetween(
  first: KubeObject,
  second: KubeObject,
  reported: Change[],
  live: boolean,
): Map<string, FieldPath[]> {
  const [from, to] = [comparablePart(first), comparablePart(second)];
  // Without a schema, list elements pair up differently, so only the field names are compared.
  const fieldsOf = ({ path }: Change) => ({ path: path.filter((step) => typeof step === 'string') });
  const known = new PathSet(reported.map(fieldsOf));
  const passedOver = findValueChanges(from, to).filter((change) => !known.overlaps(fieldsOf(change).path));

  const found = [
    ...nullsOnOneSide(from, to).map((path) => ({ rule: 'null-is-absent', path })),
    ...passedOver.map((change) => ({ rule: ruleFor(change, first.kind, live), path: change.path })),
  ];
  return new Map(
    [...groupBy(found, ({ rule }) => rule)].map(([rule, entries]) => [rule, entries.map(({ path }) => path)]),
  );
}

function ruleFor(change: Change, kind: string, live: boolean): Normalization {
  if (live) return isMark(change) ? 'helm-marks' : 'cluster-assigned';
  if (kind === 'Secret' && (change.path[0] === 'data' || change.path[0] === 'stringData')) return 'string-data';
  if (change.change === 'modified') return 'same-value';
  const value = change.from ?? change.to;
  return !value || (typeof value === 'object' && Object.values(value).every((item) => item === null))
    ? 'empty-is-absent'
    : 'default';
}

function nullsOnOneSide(from: JsonObject, to: JsonObject): PathStep[][] {
  const byPath = groupBy([...nullsIn(from, []), ...nullsIn(to, [])], formatPath);
  return [...byPath.values()].filter((found) => found.length === 1).flat();
}

function nullsIn(value: Json | undefined, path: PathStep[]): PathStep[][] {
  if (value === null) return [path];
  if (Array.isArray(value)) return value.flatMap((item, index) => nullsIn(item, [...path, { index, item }]));
  return isObject(value) ? Object.entries(value).flatMap(([key, item]) => nullsIn(item, [...path, key])) : [];
}
