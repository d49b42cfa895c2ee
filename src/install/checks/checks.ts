import type { Concern, ConcernId } from '../../compare/result.ts';
import { startEarly } from '../../core/errors.ts';
import { displayName } from '../../manifest/object.ts';
import type { Plan, Problem, ProblemId } from '../../plan/steps.ts';
import { joinPlans } from '../../plan/steps.ts';
import { findConcerns } from '../../preview/attention/concerns.ts';
import { settleDriftOutcomes } from '../../preview/drift-outcomes.ts';
import { hookMayMend } from '../../preview/prediction/remedies.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { CheckedPlan, InstallContext, InstallPlan, InstallRequest } from '../model.ts';
import { tryWrites } from './dry-run.ts';
import { findMissingPermissions } from './permissions.ts';
import { checkRecordSize } from './record-size.ts';
import { findWarnings, rotatedSecrets } from './warnings.ts';

/** These the user must hear of though they asked for no preview. */
const WARNED_OF: ConcernId[] = ['missing-reference', 'scale-down', 'unexpected'];
/** What a hook could mend, by deleting or changing the object that is in the way. */
const MENDABLE: ProblemId[] = ['immutable', 'conflict', 'rejected', 'missing-crd'];

/** The plan with what only the server, or a second render, can tell. */
export async function checkedPlan(
  context: InstallContext,
  plan: InstallPlan,
  request: InstallRequest,
): Promise<CheckedPlan> {
  const { snapshot } = context;
  const { upgrade } = plan.facts;
  const rotating = startEarly(rotatedSecrets(context, upgrade));
  const asking = startEarly(askServer(snapshot, plan, request));

  const size = request.skipChecks ? {} : checkRecordSize(upgrade.rendered.json);
  const asked = joinPlans(plan, await asking, size);

  settleDriftOutcomes(upgrade);
  const foreseen = await findConcerns(context, upgrade);
  const withHooks = (problem: Problem) =>
    MENDABLE.includes(problem.id) ? { ...problem, remedy: problem.remedy + hookMayMend(upgrade) } : problem;
  // Of the failures, the server has judged all but a hook that could never start.
  const lateHooks = foreseen.filter(({ id, object }) => id === 'failure' && !object && !request.skipChecks);
  const problems = [
    ...asked.problems.map(withHooks),
    ...lateHooks.map(({ message, remedy = '' }): Problem => ({ id: 'rejected', message, remedy })),
  ];
  const failures = problems
    .filter(({ id }) => id !== 'data-loss')
    .map((problem): Concern => ({ ...problem, id: 'failure', message: snapshot.masker.knownSecrets(problem.message) }));
  const concerns = request.skipChecks ? foreseen : [...failures, ...foreseen.filter(({ id }) => id !== 'failure')];

  const said = ({ object, message }: Concern) =>
    object ? `${displayName(object, request.namespace)}: ${message}` : message;
  const forbidden = concerns.filter(({ id }) => request.failOn?.includes(id));
  return {
    ...plan,
    concerns,
    problems: [
      ...problems,
      ...forbidden.map(
        ({ id, object, message }): Problem => ({
          id: 'fail-on',
          object,
          message: `${id}: ${message}`,
          remedy: `leave ${id} out of --fail-on once it has been looked at`,
        }),
      ),
    ],
    warnings: [
      ...asked.warnings,
      ...findWarnings(plan.facts, request, snapshot.masker),
      ...concerns.filter(({ id }) => WARNED_OF.includes(id)).map(said),
      ...(await rotating),
    ],
  };
}

async function askServer(
  snapshot: Snapshot,
  plan: InstallPlan,
  { skipChecks }: InstallRequest,
): Promise<Partial<Plan>> {
  if (skipChecks) return {};
  const [tried, problems] = await Promise.all([
    tryWrites(snapshot, plan.facts),
    findMissingPermissions(snapshot.cluster, plan),
  ]);
  return joinPlans(tried, { problems });
}
