import { startEarly } from '../../core/errors.ts';
import { joinPlans } from '../../plan/steps.ts';
import type { InstallContext, InstallPlan, InstallRequest } from '../model.ts';
import { tryWrites } from './dry-run.ts';
import { findMissingPermissions } from './permissions.ts';
import { checkRecordSize } from './record-size.ts';
import { findWarnings } from './warnings.ts';

/** The plan with what only the server, or a second render, can tell. */
export async function checkedPlan(
  context: InstallContext,
  plan: InstallPlan,
  { skipChecks }: InstallRequest,
): Promise<InstallPlan> {
  const { snapshot } = context;
  const { facts } = plan;
  const warning = startEarly(findWarnings(context, facts.upgrade, facts.hooks));
  const asking = startEarly(
    Promise.all(skipChecks ? [] : [tryWrites(snapshot, facts), findMissingPermissions(snapshot.cluster, plan)]),
  );
  const size = skipChecks ? {} : checkRecordSize(facts.upgrade.rendered.json);
  const { problems, warnings } = joinPlans(plan, { problems: (await asking).flat() }, size, {
    warnings: await warning,
  });
  return { ...plan, problems, warnings };
}
