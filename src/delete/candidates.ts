// Decides which objects a delete removes and which it keeps.

import { isNamespace } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import { uninstallPolicyOf } from '../manifest/resource-policy.ts';
import type { Listing } from '../release/history.ts';
import { storageNamespaceOf } from '../release/model.ts';
import { OURS, ownershipOf } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Deletion } from '../run/steps.ts';
import type { Subject } from '../survey/survey.ts';
import type { Candidate, DeleteOptions, Inventory, OptIn } from './model.ts';

/** Finds out who owns an object, and adds it to the inventory's candidates. */
export type AddCandidate = (found: Omit<Candidate, 'ownership'>, listings?: Listing[]) => Promise<void>;

export function candidateAdder(
  snapshot: Snapshot,
  inventory: Inventory,
  leaving: ReleaseName[],
  options: DeleteOptions,
): AddCandidate {
  const { release, candidates } = inventory;
  return async (found, listings = []) => {
    const { object, live } = found;
    // For an object that could not be read, only the resource policy in its manifest is known.
    const candidate = {
      ...found,
      ownership: live
        ? ownershipOf(live, release, { listings, others: [] })
        : { ...OURS, policy: uninstallPolicyOf(object) },
    };
    // Reading other releases' records is slow, so it is done only for an object that would otherwise be deleted.
    if (live && !reasonToStay(candidate, inventory, options))
      candidate.ownership = await snapshot.ownership(live, release, listings, leaving);
    candidates.set(identityOf(object), candidate);
  };
}

interface ReasonToStay {
  reason: string;
  optIn?: OptIn;
}

type Scope = Pick<Inventory, 'stores' | 'candidates'>;

const PERMANENT_NAMESPACES = ['default', 'kube-system', 'kube-public'];
const OPT_IN_BY_ORIGIN: Partial<Record<Candidate['origin'], OptIn>> = { hook: 'hooks', crds: 'crds', claim: 'claims' };

/** Why the delete keeps this object, and which flag would delete it. `undefined` if it is to be deleted. */
export function reasonToStay(
  candidate: Candidate,
  { stores }: Scope,
  options: DeleteOptions,
): ReasonToStay | undefined {
  const {
    object,
    origin,
    note = '',
    heldBy,
    ownership: { verdict, reason, policy },
  } = candidate;
  if (origin === 'dependant' || origin === 'content' || !(candidate.live || candidate.error)) return undefined;
  if (verdict === 'other-release') return { reason };
  if (typeof heldBy === 'object') return { reason: `bound to ${heldBy.name}`, optIn: heldBy.optIn };
  const needs: Partial<ReasonToStay>[] = [
    verdict === 'nobody' && origin === 'hook' ? { reason, optIn: 'unmarked' } : {},
    { reason: note, optIn: OPT_IN_BY_ORIGIN[origin] },
    policy ? { reason: policy, optIn: 'kept' } : {},
    verdict === 'unknown' ? { reason, optIn: 'unmarked' } : {},
  ];
  const unmet = needs.find(({ optIn }) => optIn && !options.optIns.includes(optIn));
  if (unmet || !isNamespace(object)) return unmet as ReasonToStay | undefined;
  const { name } = object.metadata;
  if (PERMANENT_NAMESPACES.includes(name)) return { reason: 'Kubernetes does not let it be deleted' };
  return options.keepHistory && stores.some((store) => storageNamespaceOf(store) === name)
    ? { reason: 'holds the history' }
    : undefined;
}

export function candidatesToDelete(scope: Scope, options: DeleteOptions): Candidate[] {
  return [...scope.candidates.values()].filter(
    (candidate) => !candidate.error && !reasonToStay(candidate, scope, options),
  );
}

export function candidatesToKeep(scope: Scope, options: DeleteOptions): (Candidate & ReasonToStay)[] {
  return [...scope.candidates.values()].flatMap((candidate) => {
    const reason = candidate.live && reasonToStay(candidate, scope, options);
    return reason ? { ...candidate, ...reason } : [];
  });
}

/** All objects that the delete removes, including the release's records. */
export function objectsToDelete(scope: Scope, options: DeleteOptions): KubeObject[] {
  const records = options.keepHistory ? [] : scope.stores.flatMap((store) => store.records);
  return [...candidatesToDelete(scope, options), ...records].map(({ object }) => object);
}

export function subjectOfInventory({ release, history }: Inventory): Subject {
  return { release, revisions: history.revisions };
}

export function toDeletion({ object, resource, live, origin }: Candidate): Deletion {
  return {
    object,
    resource,
    live,
    follows: origin === 'dependant' ? 'owner' : origin === 'content' ? 'holder' : undefined,
  };
}
