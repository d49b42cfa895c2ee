// Finds the live values that a rollback to the deployed revision overwrites, such as a hotfix or a rotated password.
import type { Present } from '../cluster/resource.ts';
import { findChanges } from '../compare/changes.ts';
import { foldStringData } from '../compare/server-rewrites.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { indexBy } from '../core/collections.ts';
import { type JsonObject, objectAt } from '../core/json.ts';
import { type FieldPath, PathSet } from '../manifest/field-path.ts';
import { withMarks } from '../manifest/marks.ts';
import { mergePatch } from '../manifest/merge-patch.ts';
import { identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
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
export function editsLostByRollback({ targets, dropped, request, inspection }: Upgrade): HandEdit[] {
  const driftOf = indexBy(inspection?.objects ?? [], ({ ref }) => identityOfRef(ref));
  const deployed = inspection?.current.record.revision ?? 0;
  const pruned = dropped.map((entry) => ({ ...entry, recorded: entry.object, isPruned: true }));
  const written = targets.map((target) =>
    isRecreatedByUndo(target)
      ? { ...target, object: withMarks(target.recorded ?? target.object, request), isPruned: true }
      : { ...target, isPruned: false },
  );
  return [...written, ...pruned].flatMap(({ object, resource, live, recorded, isPruned }) => {
    if (!resource || !live || !recorded) return [];
    const [sent, earlier] = [asStored(object), asStored(withMarks(recorded, request))];
    // The rollback makes a pruned or recreated object anew, and so without the keys and the replicas that others had set.
    const rolledBack = patched({ recorded: sent, next: earlier, live: isPruned ? asMadeAnew(live) : live });
    // A field that the rollback leaves out gets the server's default, which is what the live object holds too.
    const changes = findChanges(rolledBack, live, 'second');
    // What a failed or killed revision left is what the rollback is to get rid of.
    const ofFailed = new PathSet(
      driftOf.get(identityOf(live))?.findings?.filter(({ revision = 0 }) => revision > deployed),
    );
    const leftovers = changes.filter(({ path }) => ofFailed.overlaps(path));
    const edits = changes.filter(({ path }) => !ofFailed.overlaps(path));
    if (edits.length === 0) return [];
    const patch = mergePatch(undoChanges(live, changes, []), undoChanges(live, leftovers, edits));
    const metadata = { ...objectAt(patch, 'metadata'), uid: live.metadata.uid };
    return { resource, live, paths: edits.map(({ path }) => path), patch: isPruned ? patch : { ...patch, metadata } };
  });
}

function asMadeAnew(live: KubeObject): KubeObject {
  if (live.type === 'kubernetes.io/service-account-token') return live;
  const { data: _data, binaryData: _binaryData, ...rest } = live;
  const { replicas, ...spec } = objectAt(live.spec);
  return replicas === undefined ? rest : { ...rest, spec };
}
