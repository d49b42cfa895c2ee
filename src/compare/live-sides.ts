// Two live sides. Neither is the truth, and what each cluster or its controllers put there is no difference.
import { groupBy } from '../core/collections.ts';
import { PathSet, pathsOverlap } from '../manifest/field-path.ts';
import { withoutMarks } from '../manifest/marks.ts';
import { groupKind, identityOf, type KubeObject, refOf } from '../manifest/object.ts';
import { expires } from '../manifest/resource-policy.ts';
import { isAssigned } from './assigned.ts';
import { shapeOf } from './builtin-shapes.ts';
import { findChanges } from './changes.ts';
import { asFinding, type Finding, judgeChanges } from './findings.ts';
import type { ObjectDiff } from './policy.ts';
import type { Renaming } from './renaming.ts';
import type { Reason } from './result.ts';

/** A written object, and what became of it. */
export interface Deployed {
  object: KubeObject;
  live?: KubeObject;
  error?: string;
}

export interface LiveSide {
  objects: Deployed[];
  autoscalers: KubeObject[];
}

export interface LiveOptions {
  renaming: Renaming;
  trustedManagers: string[];
}

type Present = Deployed & { live: KubeObject };

export function compareLiveSides(first: LiveSide, second: LiveSide, options: LiveOptions): ObjectDiff[] {
  return pairObjects(first.objects, second.objects, options.renaming).map(([from, to]): ObjectDiff => {
    const ref = refOf(((from ?? to) as Deployed).object);
    const error = from?.error ?? to?.error;
    if (error) return { ref, state: 'unchecked', note: error };
    if (isPresent(from) && isPresent(to)) {
      const judged = (side: LiveSide, deployed: Present) =>
        driftOf(deployed, side.autoscalers, options.trustedManagers);
      const findings = changesBetween(from, to, options.renaming);
      if (findings.length === 0) return { ref };
      const drift = [judged(first, from), judged(second, to)] as const;
      return { ref, findings: findings.map((finding) => explain(finding, ref.kind, drift, options.renaming)) };
    }
    if (!isPresent(from) && !isPresent(to)) return { ref, note: 'neither side has it' };
    return {
      ref,
      state: isPresent(from) ? 'missing' : 'extra',
      reason: from && to && expires(from.object) ? 'finished' : undefined,
    };
  });
}

function isPresent(deployed: Deployed | undefined): deployed is Present {
  return deployed?.live !== undefined && !deployed.live.metadata.deletionTimestamp;
}

/** By identity first, and then by names that differ as the releases' do. */
function pairObjects(first: Deployed[], second: Deployed[], renaming: Renaming): [Deployed?, Deployed?][] {
  const waiting = groupBy(second, ({ object }) => groupKind(object));
  const take = ({ object }: Deployed, fits: (other: KubeObject) => boolean) => {
    const candidates = waiting.get(groupKind(object)) ?? [];
    const index = candidates.findIndex((candidate) => fits(candidate.object));
    return index < 0 ? undefined : candidates.splice(index, 1)[0];
  };
  const samePlace = (a: KubeObject, b: KubeObject) =>
    renaming.equates(a.metadata.namespace ?? '', b.metadata.namespace ?? '');
  const tests: ((a: KubeObject, b: KubeObject) => boolean)[] = [
    (a, b) => identityOf(a) === identityOf(b),
    (a, b) => a.metadata.name === b.metadata.name && samePlace(a, b),
    (a, b) => renaming.equates(a.metadata.name, b.metadata.name) && samePlace(a, b),
  ];
  const pairs = first.map((from): [Deployed, Deployed?] => [from]);
  for (const test of tests) for (const pair of pairs) pair[1] ??= take(pair[0], (other) => test(pair[0].object, other));
  return [...pairs, ...[...waiting.values()].flat().map((to): [undefined, Deployed] => [undefined, to])];
}

function changesBetween(first: Present, second: Present, renaming: Renaming): Finding[] {
  const from = withoutMarks(first.live);
  const to = renaming.align(from, withoutMarks(second.live));
  const changes = findChanges(from, to, 'both');
  // A node port or an address that the manifests pin differently was chosen, not assigned.
  const known = new PathSet(changes);
  const pinned = findChanges(first.object, second.object, 'neither').filter(
    ({ path, from, to }) => isAssigned(path, to ?? from, second.live) && !known.overlaps(path),
  );
  const chosen = new PathSet(pinned);
  if (pinned.length > 0) changes.push(...findChanges(from, to, 'neither').filter(({ path }) => chosen.overlaps(path)));

  return changes.map(asFinding);
}

/** How one side's live object differs from what was written for it. */
function driftOf({ object, live }: Present, autoscalers: KubeObject[], trustedManagers: string[]): Finding[] {
  const shape = shapeOf(object);
  const changes = findChanges(withoutMarks(object), withoutMarks(live), 'second', shape);
  return judgeChanges(changes, object, live, { storage: 'helm3', revision: 0, shape, autoscalers, trustedManagers });
}

function explain(finding: Finding, kind: string, drift: readonly [Finding[], Finding[]], renaming: Renaming): Finding {
  const [first = [], second = []] = drift.map((side) => side.filter(({ path }) => pathsOverlap(path, finding.path)));
  const unexplained = [...second, ...first].find(({ reason }) => !reason);
  if (unexplained) return { ...finding, by: unexplained.by };
  if (renaming.explains(finding, kind)) return { ...finding, reason: 'renamed' };
  const reason: Reason | undefined = (first[0] ?? second[0])?.reason;
  // A controller excuses only the values that it wrote itself.
  const alsoWritten =
    (finding.from !== undefined && first.length === 0) || (finding.to !== undefined && second.length === 0);
  return reason === 'controller' && alsoWritten ? finding : { ...finding, reason };
}
