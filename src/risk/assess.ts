// Finds the risks of a plan. Each rule compares objects before and after, so the same rules serve every command.
import { cascadeOf } from './cascade.ts';
import type { Effect } from './effect.ts';
import { withRecreationsJoined } from './effect.ts';
import { findLostAddresses } from './needs/addresses.ts';
import { findBlockedCalls } from './needs/blocked-calls.ts';
import { findCalledServices } from './needs/called-services.ts';
import { findClashes } from './needs/clashes.ts';
import { findClosedPorts } from './needs/closed-ports.ts';
import { findContested } from './needs/contested.ts';
import { findDeletedClaims } from './needs/deleted-claims.ts';
import { findEarlyHooks } from './needs/early-hooks.ts';
import { findHeldClaims } from './needs/exclusive-claims.ts';
import { findLostInterfaces } from './needs/interfaces.ts';
import { findLostFiles } from './needs/lost-files.ts';
import { findMissingNeeds } from './needs/missing.ts';
import { findAbsentFiles } from './needs/named-files.ts';
import { findBlockedTraffic } from './needs/network-policies.ts';
import { findLostAccess } from './needs/permissions.ts';
import { findUnplacedPods } from './needs/placement.ts';
import { findLostProbePorts } from './needs/probes.ts';
import { findExceededQuotas } from './needs/quotas.ts';
import { findRefusedClaims } from './needs/refused-claims.ts';
import { findRefusedPods } from './needs/refused-pods.ts';
import { findStaleConfig, findStaleTokens } from './needs/stale-config.ts';
import { withStillInUse } from './needs/still-in-use.ts';
import { findStrandedData } from './needs/stranded.ts';
import { findUndeclaredTargets } from './needs/target-ports.ts';
import { Timeline } from './needs/timeline.ts';
import { findUnresolvedVariables } from './needs/unresolved-variables.ts';
import { findUnstartableContainers } from './needs/unstartable-containers.ts';
import { findUnansweredWebhooks } from './needs/webhooks.ts';
import type { Risk } from './risk.ts';
import type { RuleContext } from './rule-context.ts';
import { findCollectedObjects } from './rules/collected-objects.ts';
import { findErasedCredentials } from './rules/credentials.ts';
import { findDeletedData } from './rules/deleted-data.ts';
import { findDisruptions } from './rules/disruptions.ts';
import { findUnreadableData } from './rules/downgrades.ts';
import { findErasedData } from './rules/erased-data.ts';
import { findGains } from './rules/gains.ts';
import { findLostEndpoints } from './rules/lost-endpoints.ts';
import { findDeletedKeys, findOverwrittenDrift } from './rules/overwritten-drift.ts';
import { findUnownedObjects } from './rules/ownership.ts';
import { findLostProtections } from './rules/protections.ts';
import { findPrunedFields } from './rules/pruned-fields.ts';
import { findReturningCredentials } from './rules/returning-credentials.ts';
import { findScalingRisks } from './rules/scaling.ts';
import type { Surroundings } from './surroundings.ts';

export const RULES: ((context: RuleContext) => Risk[])[] = [
  findUnownedObjects,
  findDeletedData,
  findErasedData,
  findLostEndpoints,
  findPrunedFields,
  findStrandedData,
  findDeletedClaims,
  findUnreadableData,
  findErasedCredentials,
  findReturningCredentials,
  findLostProtections,
  findOverwrittenDrift,
  findDeletedKeys,
  findScalingRisks,
  findDisruptions,
  findCollectedObjects,
  findGains,
  findMissingNeeds,
  findEarlyHooks,
  findUndeclaredTargets,
  findLostProbePorts,
  findLostFiles,
  findAbsentFiles,
  findUnresolvedVariables,
  findLostInterfaces,
  findCalledServices,
  findLostAccess,
  findLostAddresses,
  findBlockedTraffic,
  findClosedPorts,
  findBlockedCalls,
  findUnansweredWebhooks,
  findClashes,
  findContested,
  findExceededQuotas,
  findRefusedPods,
  findUnstartableContainers,
  findRefusedClaims,
  findUnplacedPods,
  findHeldClaims,
  findStaleConfig,
  findStaleTokens,
];

/** `planned` must be in the order in which the writes happen. */
export function assess(planned: Effect[], surroundings: Surroundings, rules = RULES): Risk[] {
  const effects = withRecreationsJoined(planned);
  const context = { effects, surroundings, cascade: cascadeOf(effects, surroundings), timeline: new Timeline(effects) };
  const risks = rules.flatMap((rule) => rule(context));
  return withStillInUse(risks, context);
}
