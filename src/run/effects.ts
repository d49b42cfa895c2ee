// The effects of a step. Those of our own writes follow from what is sent, so a planner cannot leave one out.
import type { Present } from '../cluster/resource.ts';
import { stringAt } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { withMarks } from '../manifest/marks.ts';
import { applyMergePatch } from '../manifest/merge-patch.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { effectOfApply } from '../preview/effects.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import { manifestName } from '../release/revision.ts';
import type { Effect } from '../risk/effect.ts';
import type { Step } from './steps.ts';

export function effectsOf(step: Step, release: ReleaseName): Effect[] {
  switch (step.action) {
    case 'create':
      return [{ action: 'create', resource: step.resource, object: step.object, after: step.object }];
    case 'apply-all':
      return step.objects.map((object) => ({ action: 'create', object, after: object }));
    case 'create-record':
      return [{ action: 'create', object: step.record.object, after: step.record.object }];
    case 'apply':
      return [{ ...effectOfApply(step), origin: step.origin }];
    case 'replace':
      return [
        { action: 'replace', resource: step.resource, object: step.object, before: step.live, after: step.object },
      ];
    case 'patch':
      return [
        update({ resource: step.resource, live: step.object }, applyMergePatch(step.object, step.patch) as KubeObject),
      ];
    case 'patch-as-seen': {
      const { resource, object: live, patch, shape, drift } = step;
      return [{ ...update({ resource, live }, applyMergePatch(live, patch) as KubeObject), shape, drift }];
    }
    case 'mark':
      return step.objects.map((object) => update(object, withMarks(object.live, release)));
    case 'delete':
      return step.deletions.map(({ object, resource, live }) => ({
        action: 'delete',
        object: live ?? object,
        resource,
        before: live,
        orphans: step.propagation === 'Orphan',
      }));
    case 'change-record': {
      const { record, change } = step;
      if (change.manifest === undefined) return [];
      const objectsIn = (manifest = '') => parseManifest(manifest, manifestName(record), { storedByHelm: true });
      const listed = {
        before: objectsIn(stringAt(readHelm3Json(record.object), 'manifest')),
        after: objectsIn(change.manifest),
      };
      return [{ action: 'update', object: record.object, before: record.object, after: record.object, listed }];
    }
    // These steps change no field's value.
    case 'hand-over':
    case 'await-pods':
    case 'save-copy':
    case 'drop-copy':
    case 'back-up':
      return [];
    default:
      return step.effects;
  }
}

function update({ resource, live }: Present, after: KubeObject): Effect {
  return { action: 'update', resource, object: live, before: live, after };
}
