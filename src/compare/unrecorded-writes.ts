// A value that the installer owns, and that no record has, may come from an upgrade whose record was deleted. This file
// finds the cases in which the time of the write does not show that.
import { jsonEqual } from '../core/json.ts';
import { valueAt } from '../manifest/field-path.ts';
import { createdAt, type KubeObject } from '../manifest/object.ts';
import type { EarlierPodTemplate, LastOperation } from './admission.ts';
import { isWrittenBack } from './controllers/write-back.ts';
import type { DriftedObject } from './expected.ts';
import type { Finding } from './findings.ts';
import { managersOf } from './managed-fields.ts';

export interface WriteEvidence {
  lastOperation?: LastOperation;
  recordedGeneration: number;
  templates: EarlierPodTemplate[];
  /** Someone has removed a field, which is a write that leaves no manager. */
  hasUntracedEdit?: boolean;
}

/** What a webhook adds has no owner, so only a changed or removed value can be the installer's own. */
export const mayBeInstallers = ({ change, path }: Finding, live: KubeObject) =>
  change !== 'added' || managersOf(live, path).length > 0;

/** Times are in whole seconds, so a write in the operation's last second may have come after its end. */
export const isInLastSecond = ({ path }: Finding, live: KubeObject, { endedAt }: Partial<LastOperation> = {}) =>
  managersOf(live, path).some(
    ({ manager, entry }) => manager !== 'helm-controller' && Date.parse(entry.time ?? '') === endedAt,
  );

// An edit and its revert leave no manager either. With the revert's lock, they take this many resource versions.
const VERSIONS_OF_A_REVERTED_EDIT = 3;

/** Whether the object was written after the record, by no other manager, and too seldom for an edit that was taken back. */
function wasWrittenAfterEnd(
  { path }: Finding,
  { live, installers }: DriftedObject,
  { endedAt = 0, endVersion }: LastOperation,
  recordedGeneration: number,
): boolean {
  const { generation, resourceVersion, managedFields = [] } = live.metadata;
  const others = managedFields.filter(({ manager = '' }) => !installers.has(manager));
  const versionsSince = Number(resourceVersion) - Number(endVersion);
  if (!(versionsSince > 0)) return false;
  if (generation !== undefined && path[0] !== 'metadata')
    return generation === recordedGeneration + 1 && others.every(({ subresource }) => subresource === 'status');
  return versionsSince < VERSIONS_OF_A_REVERTED_EDIT && others.every(({ time = '' }) => Date.parse(time) < endedAt);
}

/** `holds` says whether a pod template has the live value. */
export function mayBeUnrecorded(
  finding: Finding,
  subject: DriftedObject,
  { lastOperation, recordedGeneration, templates, hasUntracedEdit }: WriteEvidence,
  holds: (template: EarlierPodTemplate) => boolean,
): boolean {
  const { recorded, live, shape } = subject;
  if (!lastOperation || !mayBeInstallers(finding, live) || isWrittenBack(finding, live, shape)) return false;
  const { startedAt, previous, isUntimed, isEndLost, endVersion = 0 } = lastOperation;
  const { path } = finding;
  // An operation writes an object once, so a second write to an object that the last revision made belongs to a later
  // operation. Flux does not count, since it also writes between revisions.
  const wroteSince = (time: number) =>
    managersOf(live, path).some(
      ({ manager, entry }) => manager !== 'helm-controller' && Date.parse(entry.time ?? '') > time,
    );
  if (!previous && createdAt(live) >= startedAt && wroteSince(createdAt(live))) return true;
  // A pod template is dated by the earlier ones.
  const mayBeLater = path[1] !== 'template' && !hasUntracedEdit && isInLastSecond(finding, live, lastOperation);
  if (mayBeLater && wasWrittenAfterEnd(finding, subject, lastOperation, recordedGeneration)) return true;
  const isUndated = isUntimed
    ? !(Number(live.metadata.resourceVersion) < endVersion)
    : isEndLost && wroteSince(startedAt);
  if (!isUndated) return false;
  if (path[0] !== 'metadata' && (live.metadata.generation ?? Infinity) <= recordedGeneration) return false;
  if (path[1] !== 'template') return true;

  // The value is accounted for if the pod template of the last stored revision already has it.
  const templateOf = (object?: KubeObject) => object && valueAt(object, path.slice(0, 2));
  const isNew = !jsonEqual(templateOf(previous), templateOf(recorded));
  const times = templates.map((template) => template.createdAt);
  const madeAt = isNew
    ? Math.min(...times.filter((time) => time >= startedAt))
    : Math.max(...times.filter((time) => time <= startedAt));
  return !templates.some((template) => (template.createdAt === madeAt || templates.length === 1) && holds(template));
}
