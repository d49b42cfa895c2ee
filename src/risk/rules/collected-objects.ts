// What an operator made for a deleted resource goes with it, and stops serving just as if the chart had dropped it.
import { isCustom } from '../../cluster/absence.ts';
import { SERVICES } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import type { Effect } from '../effect.ts';
import { findLostAddresses } from '../needs/addresses.ts';
import { findCalledServices } from '../needs/called-services.ts';
import { INGRESSES, ROLLING_KINDS } from '../needs/graph.ts';
import { Timeline } from '../needs/timeline.ts';
import type { Risk } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { findDisruptions } from './disruptions.ts';

const SERVING_KINDS = [...ROLLING_KINDS, SERVICES, INGRESSES];

function collections({ surroundings, cascade, timeline }: RuleContext): Effect[] {
  return unique(cascade.deleted.filter(isCustom).flatMap(({ metadata }) => metadata.namespace || []))
    .flatMap((namespace) => SERVING_KINDS.flatMap((kind) => surroundings.list(kind, namespace).found))
    .flatMap((live): Effect[] => {
      const fate = cascade.fateOf(live);
      const ofOwner = fate.is === 'collected' ? timeline.effectsOn(refOf(fate.with)).at(-1)?.effect : undefined;
      if (!ofOwner || timeline.effectsOn(refOf(live)).length > 0) return [];
      return [
        { action: 'delete', object: live, before: live, origin: ofOwner.origin, isUninstall: ofOwner.isUninstall },
      ];
    });
}

export function findCollectedObjects(context: RuleContext): Risk[] {
  const collected = collections(context);
  if (collected.length === 0) return [];
  const effects = [...context.effects, ...collected];
  const whole = { ...context, effects, timeline: new Timeline(effects) };
  const identities = new Set(collected.map(({ object }) => identityOf(object)));
  return [findDisruptions, findCalledServices, findLostAddresses]
    .flatMap((rule) => rule(whole))
    .filter(({ object }) => object && identities.has(identityOfRef(object)));
}
