// Finds the risks of a plan. Each rule compares objects before and after, so the same rules serve every command.
import { cascadeOf } from './cascade.ts';
import type { Effect } from './effect.ts';
import { withRecreationsJoined } from './effect.ts';
import { withBystanders } from './needs/bystanders.ts';
import { findLostInterfaces } from './needs/interfaces.ts';
import { findMissingNeeds } from './needs/missing.ts';
import { findExceededQuotas } from './needs/quotas.ts';
import { findStaleConfig } from './needs/stale-config.ts';
import { findStrandedData } from './needs/stranded.ts';
import { findTakenTwice } from './needs/taken.ts';
import { Timeline } from './needs/timeline.ts';
import { findUnansweredWebhooks } from './needs/webhooks.ts';
import type { Risk } from './risk.ts';
import { findErasedCredentials } from './rules/credentials.ts';
import { findDeletedData } from './rules/deleted-data.ts';
import { findErasedData } from './rules/erased-data.ts';
import { findGains } from './rules/gains.ts';
import { findOverwrittenDrift } from './rules/overwritten-drift.ts';
import { findOthersObjects } from './rules/ownership.ts';
import { findLostProtections } from './rules/protections.ts';
import { findPrunedFields } from './rules/pruned-fields.ts';
import { findScalingRisks } from './rules/scaling.ts';
import { findStops } from './rules/stops.ts';
import type { Scene } from './scene.ts';
import type { Surroundings } from './surroundings.ts';

const RULES: ((scene: Scene) => Risk[])[] = [
  findOthersObjects,
  findDeletedData,
  findErasedData,
  findPrunedFields,
  findStrandedData,
  findErasedCredentials,
  findLostProtections,
  findOverwrittenDrift,
  findScalingRisks,
  findStops,
  findGains,
  findMissingNeeds,
  findLostInterfaces,
  findUnansweredWebhooks,
  findTakenTwice,
  findExceededQuotas,
  findStaleConfig,
];

/** `planned` must be in the order in which the writes happen. */
export function assess(planned: Effect[], surroundings: Surroundings): Risk[] {
  const effects = withRecreationsJoined(planned);
  const scene = { effects, surroundings, cascade: cascadeOf(effects, surroundings), timeline: new Timeline(effects) };
  const risks = RULES.flatMap((rule) => rule(scene));
  return withBystanders(risks, scene);
}
