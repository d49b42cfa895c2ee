// Field ownership only suggests that a difference is a webhook's work. This file checks that guess against other
// evidence.
import { oncePer } from '../core/collections.ts';
import { jsonEqual, own } from '../core/json.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import { createdAt, type KubeObject } from '../manifest/object.ts';
import { isHarmlessMetadata } from './additions.ts';
import {
  type EarlierPodTemplate,
  type InstallHistory,
  type LastOperation,
  lastInstalledAt,
  type RevisionWrite,
  type Sequel,
} from './admission.ts';
import { builtinShape } from './builtin-shapes.ts';
import { findChanges } from './changes.ts';
import { ADMISSION } from './controllers/controller-write.ts';
import { knownWritesOf } from './controllers/match.ts';
import { isWrittenBack } from './controllers/write-back.ts';
import type { DriftedObject } from './expected.ts';
import type { Finding } from './findings.ts';
import { managersOf, ownedTrail } from './managed-fields.ts';
import { isAdmissionPluginChange, type Mutated } from './mutators.ts';
import { shapeAt } from './shape.ts';
import { CONTROLLER_LAG_MS, hasSpareTemplate, TemplateOrigins } from './template-origins.ts';
import { isInLastSecond, mayBeInstallers, mayBeUnrecorded, type WriteEvidence } from './unrecorded-writes.ts';

export interface AdmissionEvidence {
  /** Absent where this user may not read the webhooks and policies. */
  mutated?: Mutated;
  /** Whether every revision that may have written the object is still stored. */
  isHistoryComplete: boolean;
  /** The object may have been there before the release first listed it. */
  mayBeAdopted?: boolean;
  /** The object's generation, if only the stored revisions had written it. */
  recordedGeneration: number;
  templates: EarlierPodTemplate[];
  writes?: RevisionWrite[];
  lastOperation?: LastOperation;
  sequel?: Sequel;
}

const PRUNED = 'no stored revision has this value; a pruned one may have left it';
const ADOPTED = 'no stored revision has this value; an earlier install or a pruned revision may have left it';
const NO_MUTATOR = 'no stored revision has this value, and no mutating webhook or policy matches the object';
const DELETED = 'no stored revision has this value; one whose record was deleted may have left it';
const UNSEEN = 'no stored revision has this value, and this user may not list the webhooks that might explain it';
const CAME_LATER = "a webhook set it after the installer's last write";
const CAME_EARLIER = "a webhook set it during a write that was no stored revision's, and upgrades have kept it";

/** Turns each `admission` that the evidence does not bear out into drift, with a note that says why. */
export function withAdmissionProved(
  findings: Finding[],
  subject: DriftedObject,
  evidence: AdmissionEvidence,
): Finding[] {
  const { mutated } = evidence;
  const holds = templateTest(subject);
  const hasUntracedEdit = findings.some(({ reason, change }) => change === 'removed' && reason !== 'admission');
  const doubtAbout = laterWriteJudge(findings, subject, evidence, holds);
  const otherSourceOf = otherRevisionJudge(subject, evidence.sequel);
  return findings.map((finding) => {
    if (finding.reason !== 'admission') return finding;
    const asDrift = (note: string): Finding => ({ ...finding, reason: undefined, controller: undefined, note });
    if (wasSentByInstaller(finding, subject)) return asDrift(gapIn(evidence) ?? 'no stored revision has this value');
    const otherSource = otherSourceOf(finding);
    if (otherSource) {
      const mayBeAdmission = !mutated || mutated.onCreate || mutated.onUpdate;
      return { ...asDrift(`no stored revision has this value; ${otherSource}`), mayBeAdmission, mayBeLeftOver: true };
    }
    // A platform's own annotation vouches for its work, also where it hides its webhook.
    if (
      isAdmissionPluginChange(finding, subject.live) ||
      knownWritesOf(finding, subject.live, [ADMISSION]).some(({ markers }) => markers)
    )
      return finding;
    if (mutated && !mutated.onCreate && !mutated.onUpdate) return asDrift(NO_MUTATOR);
    if (!mutated && !pointsToWebhook(finding, findings, subject, evidence)) return asDrift(UNSEEN);
    const leftOver = whyLeftOver(finding, subject, { ...evidence, hasUntracedEdit }, holds);
    const canComeLater = mutated?.onUpdate !== false && !isHarmlessMetadata(finding);
    const doubt = leftOver || (canComeLater && doubtAbout(finding));
    return { ...(doubt ? asDrift(doubt) : finding), mayBeAdmission: true, mayBeLeftOver: Boolean(leftOver) };
  });
}

/**
 * A value that the installer may have sent is a webhook's only if the installer last sent what the compared revision
 * says. The judge tells why it may have sent something else.
 */
function otherRevisionJudge(subject: DriftedObject, { doubt, later, pause }: Sequel = { later: [] }) {
  const { recorded, live, shape } = subject;
  const changesIn = oncePer((object: KubeObject) => new PathSet(findChanges(recorded, object, 'neither', shape)));
  return (finding: Finding): string | undefined => {
    const { change, path } = finding;
    if ((change === 'added' && !ownerOfValue(finding, subject)) || isWrittenBack(finding, live, shape))
      return undefined;
    if (doubt) return doubt;
    const rival = later.findLast(({ object }) => changesIn(object).overlaps(path));
    if (rival) return `a webhook may have made it from that of revision ${rival.revision}`;
    // Flux writes between revisions, to correct drift.
    const wroteInPause = managersOf(live, path).some(({ manager, entry }) => {
      const time = Date.parse(entry.time ?? '');
      return pause && manager !== 'helm-controller' && time > pause.from && time < pause.to;
    });
    return wroteInPause ? 'one whose record was deleted may have left it' : undefined;
  };
}

/** Why a revision that is no longer stored, and not a webhook, may have set this value. */
function whyLeftOver(
  finding: Finding,
  subject: DriftedObject,
  evidence: AdmissionEvidence & WriteEvidence,
  holds: TemplateTest,
): string | undefined {
  const lost = outlastsUpgrades(finding, subject, evidence) && lostRevisionOf(finding, subject, evidence);
  if (lost) return lost;
  return mayBeUnrecorded(finding, subject, evidence, (template) => holds(template, finding)) ? DELETED : undefined;
}

function gapIn({ isHistoryComplete, mayBeAdopted }: AdmissionEvidence): string | undefined {
  if (mayBeAdopted) return ADOPTED;
  return isHistoryComplete ? undefined : PRUNED;
}

/**
 * For a user who may not list webhooks. Only a webhook leaves a field with no owner, or changes what no lost revision
 * wrote.
 */
function pointsToWebhook(
  finding: Finding,
  findings: Finding[],
  { live, shape }: DriftedObject,
  { recordedGeneration }: AdmissionEvidence,
): boolean {
  return (
    (live.metadata.generation ?? Infinity) <= recordedGeneration ||
    isWrittenBack(finding, live, shape) ||
    findings.some(({ reason, change, writers }) => reason === 'admission' && change === 'added' && !writers?.length)
  );
}

/** Why a revision that is no longer stored may have written the object. The next upgrade reuses a deleted one's number. */
function lostRevisionOf({ path }: Finding, subject: DriftedObject, evidence: AdmissionEvidence): string | undefined {
  const { live } = subject;
  const gap = gapIn(evidence);
  if (gap) return gap;
  if ((live.metadata.generation ?? 0) <= evidence.recordedGeneration) return undefined;
  const wasRewritten = managersOf(live, path).some(({ entry }) => Date.parse(entry.time ?? '') > createdAt(live));
  // An autoscaler raises a workload's generation all day.
  return !hasOtherWriter(subject) || (wasRewritten && !builtinShape(live)) ? DELETED : undefined;
}

function hasOtherWriter({ live, installers }: DriftedObject): boolean {
  return (live.metadata.managedFields ?? []).some(
    ({ manager = '', fieldsV1 }) => !installers.has(manager) && own(fieldsV1, 'f:spec') !== undefined,
  );
}

/** Helm 3 also owns the structs that Go cannot leave out, such as an empty `resources`, but not what is put in them. */
function ownerOfValue({ path }: Finding, { live, shape }: DriftedObject) {
  const [owner] = managersOf(live, path);
  const ownsOnlyStruct =
    owner && typeof path[owner.depth] === 'string' && !shapeAt(shape, path.slice(0, owner.depth)).atomic;
  return ownsOnlyStruct ? undefined : owner;
}

/** The server settles ownership before admission, so the installer owns a new field only if it sent that field. */
function wasSentByInstaller(finding: Finding, subject: DriftedObject): boolean {
  const { change, path, fallback } = finding;
  const { recorded } = subject;
  const owner = change === 'added' && fallback === undefined && ownerOfValue(finding, subject);
  if (!owner) return false;
  const part = path.slice(0, owner.depth);
  const last = part.at(-1);
  const written = typeof last === 'string' ? own(valueAt(recorded, part.slice(0, -1)), last) : valueAt(recorded, part);
  return written === undefined;
}

/** Fields that stay when a chart drops them, or drops what the server derived them from, whoever owns them. */
const SURVIVING_FIELDS = new Set(
  [
    // Restored from its deprecated twin, `serviceAccount`.
    'serviceAccountName',
    // Defaulted from other fields, once.
    'imagePullPolicy pullPolicy hostPort targetPort policyTypes strategy updateStrategy externalTrafficPolicy',
    'allocateLoadBalancerNodePorts sessionAffinityConfig backoffLimit completions podReplacementPolicy',
    // Kept by the server where an update leaves them out.
    'clusterIP clusterIPs ipFamilies ipFamilyPolicy nodePort healthCheckNodePort',
  ].flatMap((names) => names.split(' ')),
);

function survivesBeingDropped({ change, path }: Finding, live: KubeObject): boolean {
  if (change !== 'added' || path[0] !== 'spec' || path.includes('metadata') || !builtinShape(live)) return false;
  return path.some((step) => typeof step === 'string' && SURVIVING_FIELDS.has(step));
}

/**
 * Any upgrade leaves the surviving fields. A client-side one also leaves a value in place of a default, and any value of
 * a custom resource, as it finds it.
 */
function outlastsUpgrades(finding: Finding, { live, shape }: DriftedObject, evidence: AdmissionEvidence): boolean {
  const { path, fallback } = finding;
  const isOverridden = !builtinShape(live) && !isWrittenBack(finding, live, shape);
  // Helm 3 adopts a custom resource without patching it.
  if (live.metadata.generation === 1 && !evidence.mayBeAdopted) return false;
  // What a webhook adds whole, such as a sidecar, gets its defaults with it.
  const isInAddedElement = typeof path[(finding.wholeAt ?? 0) - 1] === 'object';
  if (!isInAddedElement && survivesBeingDropped(finding, live)) return true;
  return (
    (fallback !== undefined || isOverridden) && managersOf(live, path).some(({ entry }) => entry.operation !== 'Apply')
  );
}

/** Whether an earlier template has a finding's live value. */
type TemplateTest = (template: EarlierPodTemplate, finding: Finding) => boolean;

function templateTest({ live, shape }: DriftedObject): TemplateTest {
  const differencesOf = oncePer(
    ({ workload }: EarlierPodTemplate) => new PathSet(findChanges(workload, live, 'neither', shape)),
  );
  return (template, { path }) => !differencesOf(template).overlaps(path);
}

/** A webhook acts on every write, so what it did during someone's edit looks like what it did during the install. */
function laterWriteJudge(
  findings: Finding[],
  subject: DriftedObject,
  { templates, writes = [] }: AdmissionEvidence,
  holds: TemplateTest,
) {
  const edits = editsOf(findings, subject);
  const installedAt = lastInstalledAt(subject);
  const editedAt = Math.min(...edits.map(({ entry }) => Date.parse(entry.time ?? '')));
  const isFromInstaller = ({ numbers, createdAt }: EarlierPodTemplate) =>
    numbers.includes(1) || (createdAt <= installedAt + CONTROLLER_LAG_MS && createdAt < editedAt);
  // Tiller's records are not dated, and Flux also writes between revisions.
  const isUndated =
    writes.length === 0 || (subject.installers.has('helm-controller') && writes.every(({ to }) => to < installedAt));
  const undated = isUndated ? [{ revision: Infinity, from: installedAt, to: installedAt }] : [];
  const origins = new TemplateOrigins(templates, [...writes, ...undated], subject, findings);

  function whyStray(finding: Finding): string | undefined {
    const { change, path, wholeAt = 0 } = finding;
    const whole = path[wholeAt - 1];
    // A webhook may update a sidecar that it would not add.
    const isInSidecar = change === 'added' && typeof whole === 'object' && whole.keys;
    const cameAt =
      origins.strayWriteOf((template) => holds(template, finding)) ??
      (isInSidecar
        ? origins.strayWriteOf(({ workload }) => valueAt(workload, path.slice(0, wholeAt)) !== undefined)
        : undefined);
    if (cameAt === undefined) return undefined;
    if (cameAt >= installedAt) return CAME_LATER;
    // The installer sends its own fields each time, so there a webhook has done its work again.
    return change === 'added' && !ownerOfValue(finding, subject) ? CAME_EARLIER : undefined;
  }

  return (finding: Finding): string | undefined => {
    const kept = finding.path[1] === 'template' ? templates : [];
    if (edits.length > 0 && !kept.some((template) => isFromInstaller(template) && holds(template, finding)))
      return `a webhook may have set it when ${edits[0]?.manager} wrote`;
    return kept.length > 0 ? whyStray(finding) : undefined;
  };
}

/** The writes that left drift. An edit inside a part that a webhook added shows that the webhook came first. */
function editsOf(findings: Finding[], { live, installers }: DriftedObject) {
  return findings.flatMap(({ reason, by, path, wholeAt = 0 }) => {
    const element = typeof path[wholeAt - 1] === 'object' ? path.slice(0, wholeAt) : undefined;
    return (reason || !by ? [] : managersOf(live, path)).filter(({ manager, entry }) => {
      if (installers.has(manager) || entry.subresource) return false;
      const fields = ownedTrail(entry.fieldsV1 ?? {}, element ?? []).reduce(own, entry.fieldsV1);
      const editsAnAddedPart =
        element &&
        own(fields, 'f:name') === undefined &&
        own(fields, '.') === undefined &&
        Object.keys(fields ?? {}).length > 0;
      return !editsAnAddedPart;
    });
  });
}

/**
 * Whether a workload's earlier templates could settle a doubt. They can where the server does not time the installer's
 * writes, where the workload was edited, and where it has changed more often than the release, as after an edit that was
 * taken back. Beside an autoscaler a spare generation says nothing, but the installer may have written twice in a second.
 */
export function needsPodTemplates(
  findings: Finding[],
  subject: DriftedObject,
  revisions: number,
  { lastOperation, writes = [] }: Pick<InstallHistory, 'lastOperation' | 'writes'>,
): boolean {
  const { live } = subject;
  const inTemplate = findings.filter(({ reason, path }) => reason === 'admission' && path[1] === 'template');
  if (inTemplate.length === 0) return false;
  const isUntimed = lastOperation?.isUntimed || lastOperation?.isEndLost;
  if (isUntimed && inTemplate.some((finding) => mayBeInstallers(finding, live))) return true;
  if (editsOf(findings, subject).length > 0 || hasSpareTemplate(findings, live, writes)) return true;
  const isInDoubt = (finding: Finding) => !finding.controller && isInLastSecond(finding, live, lastOperation);
  if (hasOtherWriter(subject)) return (live.metadata.generation ?? 0) > revisions && inTemplate.some(isInDoubt);
  const repeats = writes.filter(({ object }, index) => jsonEqual(object, writes[index - 1]?.object));
  return (live.metadata.generation ?? 0) > revisions - repeats.length;
}
