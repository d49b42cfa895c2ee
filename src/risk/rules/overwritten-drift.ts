// Finds changes by a person or a controller that Helm will overwrite, or that go with a deleted object.

import { foldStringData } from '../../compare/server-rewrites.ts';
import { groupBy } from '../../core/collections.ts';
import { objectAt, own } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { groupKind } from '../../manifest/object.ts';
import { credentialsAt } from '../../secrets/credentials.ts';
import { deletedBy, type Effect, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

type Drift = NonNullable<Effect['drift']>[number];

const authorOf = ({ reason, controller, by, revision, isAccepted }: Drift) => ({
  controller: reason && (controller ?? by?.manager ?? 'a controller'),
  revision: reason ? undefined : revision,
  isAccepted,
});

const DRIFT_OVERWRITTEN: Cause<ReturnType<typeof authorOf> & { paths: FieldPath[] }> = {
  id: 'overwrite',
  ruling: () => 'warning',
  // A value that another revision wrote needs no backup, since that revision's record has it.
  isSaved: ({ revision }) => revision === undefined,
  message({ controller, revision, isAccepted, paths }, wording) {
    const byPeople = isAccepted ? 'what an ignore rule accepts' : 'changes made by hand';
    const what = controller ? `what ${controller} wrote` : revision ? `what revision ${revision} left` : byPeople;
    return `reverts ${what}: ${wording.fields(paths)}`;
  },
};

export function findOverwrittenDrift({ effects }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    if (isPassingHook(effect)) return [];
    const { object, hook, drift = [] } = effect;
    // Controllers write to a hook again after each of its runs.
    const byControllers = hook ? [] : ['controller', 'ca-injected'];
    const reverted = drift.filter(
      ({ onUpgrade, reason, needsNewerCrd }) =>
        !needsNewerCrd && onUpgrade === 'revert' && (!reason || byControllers.includes(reason)),
    );
    return [...groupBy(reverted, (finding) => JSON.stringify(authorOf(finding))).values()].map((findings) =>
      riskOf(DRIFT_OVERWRITTEN, object, { ...authorOf(findings[0] as Drift), paths: findings.map(({ path }) => path) }),
    );
  });
}

const KEYS_DELETED: Cause<{ paths: FieldPath[] }> = {
  id: 'overwrite',
  ruling: () => 'warning',
  isSaved: () => true,
  message: ({ paths }, wording) => `deleting it erases what no record holds: ${wording.fields(paths)}`,
};

/** Finds the keys of a deleted ConfigMap or Secret that others added or changed. A hook's are in its drift. */
export function findDeletedKeys({ effects, surroundings }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const live = deletedBy(effect);
    if (!live || !['ConfigMap', 'Secret'].includes(groupKind(live)) || effect.hook) return [];
    if (live.type === 'kubernetes.io/service-account-token') return [];
    const isSecret = live.kind === 'Secret';
    const copies = surroundings.listingsOf(live).map(({ object }) => (isSecret ? foldStringData(object) : object));
    const paths = ['data', 'binaryData'].flatMap((field) =>
      Object.entries(objectAt(live, field))
        .filter(([key, value]) => value && !copies.some((copy) => own(objectAt(copy, field), key) === value))
        // A Secret's credentials have a rule of their own.
        .filter(([key, value = null]) => !isSecret || credentialsAt('Secret', [field, key], value).length === 0)
        .map(([key]) => [field, key]),
    );
    return copies.length > 0 && paths.length > 0 ? riskOf(KEYS_DELETED, live, { paths }) : [];
  });
}
