// Finds changes by a person or a controller that Helm will overwrite.
import { groupBy } from '../../core/collections.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { Effect } from '../effect.ts';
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
  return effects.flatMap(({ object, drift = [] }) => {
    const reverted = drift.filter(
      ({ onUpgrade, reason, needsNewerCrd }) =>
        !needsNewerCrd && onUpgrade === 'revert' && (!reason || reason === 'controller' || reason === 'ca-injected'),
    );
    return [...groupBy(reverted, (finding) => JSON.stringify(authorOf(finding))).values()].map((findings) =>
      riskOf(DRIFT_OVERWRITTEN, object, { ...authorOf(findings[0] as Drift), paths: findings.map(({ path }) => path) }),
    );
  });
}
