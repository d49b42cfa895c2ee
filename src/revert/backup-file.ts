// What a revert overwrites, as a Kubernetes List, and the plan that puts it back.
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Connection } from '../cluster/connection.ts';
import { comparablePart, findChanges } from '../compare/changes.ts';
import { RESTORE_MANAGER } from '../compare/managed-fields.ts';
import { ifPossible, UserError } from '../core/errors.ts';
import { objectAt, parseJson, stringAt } from '../core/json.ts';
import { readTextFile } from '../core/text-file.ts';
import type { KubeObject } from '../manifest/object.ts';
import { refOf } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { restartsPods } from '../manifest/pod-spec.ts';
import { freePath, timeStamp } from '../plan/backup.ts';
import type { Step } from '../plan/steps.ts';
import { mergePatch } from '../preview/prediction/merge-patch.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { RevertPlan } from './model.ts';

const FORMAT = 'revert-backup/v1';

function defaultBackupPath(context: string, env = process.env): string {
  const state =
    env.XDG_STATE_HOME || (process.platform === 'win32' && env.LOCALAPPDATA) || join(homedir(), '.local', 'state');
  return join(state, 'tillerless', `revert-${context.replace(/[^\w.-]+/g, '-').slice(-60)}-${timeStamp()}.json`);
}

export function saveStep(
  { context, url }: Connection,
  objects: KubeObject[],
  wanted: string | undefined,
): Step & { action: 'back-up' } {
  const items = objects.map(
    ({ status: _status, metadata: { managedFields: _fields, resourceVersion: _version, ...metadata }, ...object }) => ({
      ...object,
      metadata,
    }),
  );
  return {
    action: 'back-up',
    path: freePath(wanted ?? defaultBackupPath(context)),
    // In a path that the user gave, a missing folder is likely a typo.
    makesFolder: wanted === undefined,
    content: { apiVersion: 'v1', kind: 'List', tillerless: { format: FORMAT, context, server: url.href }, items },
  };
}

export function readBackup(file: string): { server?: string; objects: KubeObject[] } {
  const text = readTextFile(file);
  const content = ifPossible(() => parseJson(text));
  const format = stringAt(content, 'tillerless', 'format');
  if (format !== FORMAT)
    throw new UserError(
      format
        ? `${file}: ${format} is newer than this program reads; upgrade it`
        : `${file} is not a backup that revert wrote`,
    );
  return { server: stringAt(content, 'tillerless', 'server'), objects: parseManifest(text, file) };
}

/** Only into the very objects that were saved, or in the place of those that the revert deleted. */
export async function planRestore(
  snapshot: Snapshot,
  { server, objects }: ReturnType<typeof readBackup>,
): Promise<Omit<RevertPlan, 'release'>> {
  const plan: Omit<RevertPlan, 'release'> = { reversals: [], stays: [], problems: [] };
  for (const { object, resource, live, error } of await snapshot.observeWritten(objects, '')) {
    const ref = refOf(object);
    const isElsewhere = live
      ? live.metadata.uid !== object.metadata.uid
      : server !== snapshot.cluster.connection.url.href;
    if (error || !resource || isElsewhere) {
      plan.stays.push({
        object: ref,
        message: error ?? 'this is not the object that was saved: it has been made anew, or this is another cluster',
      });
    } else if (!live) {
      const { uid: _uid, ...metadata } = object.metadata;
      plan.reversals.push({
        action: 'create',
        diff: { ref, state: 'missing' },
        steps: [{ action: 'create', resource, object: { ...object, metadata }, manager: RESTORE_MANAGER }],
      });
    } else {
      const findings = findChanges(object, live, 'both');
      const wanted = {
        ...object,
        status: live.status,
        metadata: {
          ...live.metadata,
          ...objectAt(comparablePart(object), 'metadata'),
          labels: object.metadata.labels,
          annotations: object.metadata.annotations,
          finalizers: object.metadata.finalizers,
        },
      };
      const step: Step = {
        action: 'patch-as-seen',
        resource,
        object: live,
        patch: mergePatch(live, wanted),
        manager: RESTORE_MANAGER,
      };
      if (findings.length > 0)
        plan.reversals.push({
          action: 'patch',
          diff: { ref, findings },
          live,
          steps: [step],
          restartsPods: restartsPods(object, findings),
        });
    }
  }
  return plan;
}
