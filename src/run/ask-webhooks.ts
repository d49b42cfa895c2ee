// Uses dry runs to learn which differences a mutating webhook made. A read-only check can only guess that.
import { isCustom } from '../cluster/absence.ts';
import type { Present } from '../cluster/resource.ts';
import { isHarmlessMetadata } from '../compare/additions.ts';
import { shapeOf } from '../compare/builtin-shapes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import { REVERT_MANAGER } from '../compare/managed-fields.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { comparedIn, type Inspection } from '../drift/inspection.ts';
import { inVersionOf } from '../drift/object-drift.ts';
import { PathSet } from '../manifest/field-path.ts';
import { mergePatch } from '../manifest/merge-patch.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, identityOfRef } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Write } from './steps.ts';
import { dryRun } from './writes.ts';

const isInQuestion = (finding: Finding) => finding.mayBeAdmission === true && !isHarmlessMetadata(finding);

/**
 * Marks a difference as `admission` if webhooks would make it to the recorded object, and as drift if they would not.
 */
export async function withWebhooksAsked(snapshot: Snapshot, inspection: Inspection): Promise<Inspection> {
  const observed = byObject(comparedIn(inspection));
  const objects = inspection.objects.map(async (diff) => {
    const { object, resource, live } = observed.get(identityOfRef(diff.ref)) ?? {};
    if (!object || !resource || !live || !diff.findings?.some(isInQuestion)) return diff;
    return {
      ...diff,
      findings: await settled(snapshot, inVersionOf(resource, object), { resource, live }, diff.findings),
    };
  });
  return { ...inspection, objects: await Promise.all(objects) };
}

async function settled(
  { cluster, schemas }: Snapshot,
  recorded: KubeObject,
  { resource, live }: Present,
  findings: Finding[],
): Promise<Finding[]> {
  const shape = (isCustom(resource) && (await schemas.shapeOf(resource))) || shapeOf(recorded);
  /** `undefined` where the server refuses the dry run, which then shows nothing. */
  async function changedBy(write: Write): Promise<PathSet | undefined> {
    const stored = await orUserError(dryRun(cluster, { ...write, manager: REVERT_MANAGER }));
    return stored && !isUserError(stored) ? new PathSet(findChanges(recorded, stored, 'second', shape)) : undefined;
  }
  const isUndone = (finding: Finding) => !finding.reason || isInQuestion(finding);
  const undone = undoChanges(
    live,
    findings.filter(isUndone),
    findings.filter((finding) => !isUndone(finding)),
  );
  // Some webhooks act only on creation, which can be tried only under another name.
  const metadata = { ...recorded.metadata, name: `${recorded.metadata.name.slice(0, 40)}-dry-run` };
  const answers = await Promise.all([
    changedBy({ action: 'patch', resource, object: live, patch: mergePatch(live, undone) }),
    changedBy({ action: 'create', resource, object: { ...recorded, metadata } }),
  ]);
  return findings.map((finding): Finding => {
    if (!isInQuestion(finding)) return finding;
    if (answers.some((changed) => changed?.overlaps(finding.path)))
      return { ...finding, reason: 'admission', note: undefined };
    if (finding.reason && answers.every(Boolean))
      return { ...finding, reason: undefined, controller: undefined, note: 'a dry run shows that no webhook sets it' };
    return finding;
  });
}
