// Finds a mounted file whose `subPath` comes to name no key. `missing.ts` reports a key that goes from under its mount.
import { type Json, listAt, objectAt, stringAt } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import { mountedConfigOf } from '../../manifest/settings.ts';
import { counterpartOf } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { getAfterThePlan } from './graph.ts';
import { keysOf } from './missing.ts';

const FILE_LOST: Cause<{ path: string; subPath: string; sources: ObjectRef[] }> = {
  id: 'missing-reference',
  message: ({ path, subPath, sources }, wording) =>
    `${path} would be an empty folder, since its subPath ${subPath} names nothing in ${wording.names(sources)}`,
};

function sourcesOf(workload: KubeObject, mount: Json): (ObjectRef & { key?: string })[] {
  const { namespace = '' } = workload.metadata;
  const of = (kind: string, field: 'configMap' | 'secret') =>
    mountedConfigOf(workload, { volumeMounts: [mount] }, field).map((one) => ({
      apiVersion: 'v1',
      kind,
      namespace,
      ...one,
    }));
  return [...of('ConfigMap', 'configMap'), ...of('Secret', 'secret')];
}

export function findLostFiles(context: RuleContext): Risk[] {
  const { effects, timeline, surroundings } = context;
  function wasThere({ key = '', ...ref }: ObjectRef & { key?: string }): boolean {
    const [first] = timeline.effectsOn(ref);
    const config = first ? first.effect.before : surroundings.get(ref).found;
    return config !== undefined && keysOf(config).includes(key);
  }
  // What is absent is reported as such, and what is empty may be filled by a program.
  function isLacking({ key = '', ...ref }: ObjectRef & { key?: string }): boolean {
    const { found } = getAfterThePlan(ref, context);
    const keys = found ? keysOf(found) : [];
    return keys.length > 0 && !keys.includes(key);
  }
  return effects.flatMap((effect) => {
    const [before, { after }] = [timeline.formerOf(effect), effect];
    if (!before || !after) return [];
    return containersOf(before).flatMap((container) =>
      listAt(container, 'volumeMounts').flatMap((old) => {
        const path = stringAt(old, 'mountPath') ?? '';
        const mounts = listAt(counterpartOf(container, before, after), 'volumeMounts');
        const mount = objectAt(mounts.find((one) => stringAt(one, 'mountPath') === path));
        const subPath = stringAt(mount, 'subPath');
        if (!subPath) return [];
        const [were, are] = [sourcesOf(before, old), sourcesOf(after, mount)];
        const sources = sourcesOf(after, { ...mount, subPath: '' });
        const isLost =
          sources.length > 0 &&
          JSON.stringify(were) !== JSON.stringify(are) &&
          are.every(isLacking) &&
          were.some(wasThere);
        return isLost ? riskOf(FILE_LOST, effect.object, { path, subPath, sources }) : [];
      }),
    );
  });
}
