// The writes of an upgrade that fail because a webhook of the cluster's is down.
import { assess } from '../risk/assess.ts';
import { changesIn, type Effect } from '../risk/effect.ts';
import { findWebhookOutages } from '../risk/needs/webhook-outages.ts';
import type { Obstacle } from '../risk/risk.ts';
import { type Subject, survey } from '../survey/survey.ts';
import { comingRecord } from './effects.ts';
import type { Upgrade, UpgradeContext } from './model.ts';

const isPruning = ({ action, origin }: Effect) => action === 'delete' && origin === 'manifest';

const changesManifest = (effect: Effect) =>
  effect.origin === 'manifest' && (effect.action !== 'update' || changesIn(effect).length > 0);

/** `isUntried` leaves out what a dry run has answered. */
export async function blockedWrites(
  { snapshot, helm }: UpgradeContext,
  upgrade: Upgrade,
  subject: Subject,
  effects: Effect[],
  isUntried = (_: Effect) => true,
): Promise<Obstacle[]> {
  const { request, inspection, method } = upgrade;
  // Flux and helmfile do not run Helm for a release that stays the same.
  if ((request.deployer || request.isAmongOthers) && !effects.some(changesManifest)) return [];
  // Flux has a Helm of its own, which only an apply shows to be Helm 4.
  const mustPrune = request.deployer ? method.kind === 'apply' : await helm.behaves('failsUnlessPruned');
  const counts = (effect: Effect) => isUntried(effect) && (mustPrune || !isPruning(effect));
  // Helm writes its record first, and an upgrade fails if it cannot set the status there.
  const { creation } = comingRecord(upgrade);
  const record: Effect[] = inspection ? [creation, { ...creation, action: 'replace' }] : [creation];
  return survey(snapshot, subject, (surroundings) =>
    assess([...record, ...effects], surroundings, [(context) => findWebhookOutages(context, counts)]),
  ) as Promise<Obstacle[]>;
}
