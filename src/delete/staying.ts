// Which objects a delete leaves, and which flag would take them.
import { isNamespace } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { storageNamespaceOf } from '../release/model.ts';
import type { Deletion } from '../run/steps.ts';
import type { Subject } from '../survey/survey.ts';
import type { Candidate, DeleteOptions, Inventory, OptIn } from './model.ts';

export interface ReasonToStay {
  reason: string;
  optIn?: OptIn;
}

type Scope = Pick<Inventory, 'stores' | 'candidates'>;

const PERMANENT_NAMESPACES = ['default', 'kube-system', 'kube-public'];
const OPT_IN_BY_ORIGIN: Partial<Record<Candidate['origin'], OptIn>> = { hook: 'hooks', crds: 'crds', claim: 'claims' };

export function reasonToStay(
  candidate: Candidate,
  { stores }: Scope,
  options: DeleteOptions,
): ReasonToStay | undefined {
  const {
    object,
    origin,
    note = '',
    ownership: { verdict, reason, policy },
  } = candidate;
  if (origin === 'dependant' || origin === 'content' || !(candidate.live || candidate.error)) return undefined;
  if (verdict === 'other-release') return { reason };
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

export function goingIn(scope: Scope, options: DeleteOptions): Candidate[] {
  return [...scope.candidates.values()].filter(
    (candidate) => !candidate.error && !reasonToStay(candidate, scope, options),
  );
}

export function stayingIn(scope: Scope, options: DeleteOptions): (Candidate & ReasonToStay)[] {
  return [...scope.candidates.values()].flatMap((candidate) => {
    const reason = candidate.live && reasonToStay(candidate, scope, options);
    return reason ? { ...candidate, ...reason } : [];
  });
}

/** With the records. */
export function objectsGoingIn(scope: Scope, options: DeleteOptions): KubeObject[] {
  const records = options.keepHistory ? [] : scope.stores.flatMap((store) => store.records);
  return [...goingIn(scope, options), ...records].map(({ object }) => object);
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
