import { listAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from './object.ts';

export function conditionOf(object: KubeObject, type: string) {
  const found = listAt(object, 'status', 'conditions').find((condition) => own(condition, 'type') === type);
  if (!found) return undefined;
  const [reason = '', message = ''] = [stringAt(found, 'reason'), stringAt(found, 'message')];
  const generation = own(found, 'observedGeneration');
  return {
    holds: own(found, 'status') === 'True',
    fails: own(found, 'status') === 'False',
    reason,
    since: stringAt(found, 'lastTransitionTime'),
    text: message || reason || `${type} is ${stringAt(found, 'status')}`,
    isStale: typeof generation === 'number' && generation < (object.metadata.generation ?? 0),
  };
}
