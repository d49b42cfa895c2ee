// Finds the live values that a rollback to the deployed revision overwrites, such as a hotfix or a rotated password.
import type { Present } from '../cluster/resource.ts';
import { findChanges } from '../compare/changes.ts';
import { foldStringData } from '../compare/server-rewrites.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { type JsonObject, objectAt } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { withMarks } from '../manifest/marks.ts';
import { mergePatch } from '../manifest/merge-patch.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Upgrade } from '../preview/model.ts';
import { patched } from '../preview/prediction/client-side-patch.ts';
import { isRecreatedByUndo } from './recreation.ts';

export interface HandEdit extends Present {
  paths: FieldPath[];
  /** A merge patch that puts the values back after the rollback. */
  patch: JsonObject;
}

const asStored = (object: KubeObject) => (object.kind === 'Secret' ? (foldStringData(object) as KubeObject) : object);

/** As the objects were before the upgrade. */
export function editsLostByRollback({ targets, dropped, request }: Upgrade): HandEdit[] {
  const pruned = dropped.map((entry) => ({ ...entry, recorded: entry.object, isPruned: true }));
  const written = targets.map((target) =>
    isRecreatedByUndo(target)
      ? { ...target, object: withMarks(target.recorded ?? target.object, request), isPruned: true }
      : { ...target, isPruned: false },
  );
  return [...written, ...pruned].flatMap(({ object, resource, live, recorded, isPruned }) => {
    if (!resource || !live || !recorded) return [];
    const [sent, earlier] = [asStored(object), asStored(withMarks(recorded, request))];
    // The rollback makes a pruned or recreated object anew, and so without the keys that others had added.
    const rolledBack = patched({ recorded: sent, next: earlier, live: isPruned ? withoutData(live) : live });
    // A field that the rollback leaves out gets the server's default, which is what the live object holds too.
    const edits = findChanges(rolledBack, live, 'second');
    if (edits.length === 0) return [];
    const patch = mergePatch(undoChanges(live, edits, []), live);
    const metadata = { ...objectAt(patch, 'metadata'), uid: live.metadata.uid };
    return { resource, live, paths: edits.map(({ path }) => path), patch: isPruned ? patch : { ...patch, metadata } };
  });
}

function withoutData(live: KubeObject): KubeObject {
  const { data: _data, binaryData: _binaryData, ...rest } = live;
  return live.type === 'kubernetes.io/service-account-token' ? live : rest;
}
