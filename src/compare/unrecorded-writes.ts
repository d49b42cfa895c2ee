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
}

/** What a webhook adds has no owner, so only a changed or removed value can be the installer's own. */
export const mayBeInstallers = ({ change, path }: Finding, live: KubeObject) =>
  change !== 'added' || managersOf(live, path).length > 0;

/** `holds` says whether a pod template has the live value. */
export function mayBeUnrecorded(
  finding: Finding,
  { recorded, live, shape }: DriftedObject,
  { lastOperation, recordedGeneration, templates }: WriteEvidence,
  holds: (template: EarlierPodTemplate) => boolean,
): boolean {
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
