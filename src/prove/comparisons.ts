// The comparisons of a proof, as they go into its receipt.
import { applyAllowances } from '../compare/allowances.ts';
import { comparablePart } from '../compare/changes.ts';
import { compareLiveSides, type LiveSide } from '../compare/live-sides.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { toObjectResult } from '../compare/policy.ts';
import { Renaming } from '../compare/renaming.ts';
import { outcomeOf } from '../compare/result.ts';
import { byIdentity } from '../compare/sides.ts';
import { compareText } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { readLiveSide } from '../drift/live-releases.ts';
import { displayName, identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Leg } from './leg.ts';
import { normalizationsBetween } from './normalizations.ts';
import { digestOf } from './receipt/digest.ts';
import type { Comparison } from './receipt/schema.ts';
import type { Rendering } from './rendering.ts';
import type { ProofRequest } from './request.ts';

export interface Side {
  name: string;
  objects: KubeObject[];
}

/** Not yet masked: that waits until the secrets of every side are known. */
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

/** Independent of their order. Over masked content, so that no secret can be guessed and checked against it. */
export function digestOfObjects(objects: KubeObject[], masker: Masker): string {
  const entries = objects.map((object): [string, string, Json] => [
    identityOf(object),
    object.apiVersion,
    masker.value(object.kind, [], comparablePart(object)),
  ]);
  return digestOf(entries.sort(([a], [b]) => compareText(a, b)));
}
