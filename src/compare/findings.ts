// `findChanges` finds what differs. This file decides, from values and field managers, whether each change is drift.
import { cached, once } from '../core/collections.ts';
import { globPattern } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet, valueAt } from '../manifest/field-path.ts';
import {
  claimedBy,
  MANAGED_BY_LABEL,
  RELEASE_NAME_ANNOTATION,
  RELEASE_NAMESPACE_ANNOTATION,
} from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { isControllersAddition } from './additions.ts';
import type { InstallHistory } from './admission.ts';
import { cameWithInstall, wroteAfterRecord } from './admission.ts';
import { type Change, findChanges } from './changes.ts';
import { ADMISSION, UNOWNED, type Witness } from './controllers/controller-write.ts';
import { isWitnessed, knownWritesOf } from './controllers/match.ts';
import { isWrittenBack } from './controllers/write-back.ts';
import type { DriftedObject } from './expected.ts';
import { areControllers, reasonByValue } from './expected.ts';
import { overrulesChart, revisionThatDefaulted } from './kept-defaults.ts';
import {
  type FieldManager,
  installersOf,
  isEditingTool,
  isUnnamedManager,
  managersOf,
  managersStillListing,
  REVERT_MANAGER,
  writersWithin,
} from './managed-fields.ts';
import { type LastWrite, lastWriteOf } from './pins.ts';
import type { Difference, Reason } from './result.ts';
import type { Shape } from './shape.ts';
import { hasSpareWrite } from './spare-writes.ts';

/** A change with its meaning, not yet masked. Without a reason it is drift. */
export interface Finding extends Change, Omit<Difference, 'path'> {
  reason?: Reason;
  /** Set where the other revisions could still change the verdict, or explain it. */
  wantsHistory?: boolean;
  /** A webhook or policy matches the object, and nothing rules out that this is its work. A dry run can tell. */
  mayBeAdmission?: boolean;
  /** A revision that is no longer stored may have left the value, so a webhook need not set it again. */
  mayBeLeftOver?: boolean;
  /** The kinds whose objects could still explain the change. */
  wantsWitness?: Witness[];
  /** The field's managers. A removed field has none, so these are the non-installers that wrote the part around it. */
  writers?: string[];
  write?: LastWrite;
  /** The server drops the field until its CRD is upgraded, so no write brings it back. */
  needsNewerCrd?: boolean;
  /** Only controllers wrote the field, and nothing says that this is their job. */
  isUnknownControllers?: boolean;
}

export interface DriftEvidence {
  storage: 'helm2' | 'helm3';
  revision: number;
  shape: Shape;
  autoscalers: KubeObject[];
  /** Objects of the kinds that findings asked for. */
  witnesses?: KubeObject[];
  trustedManagers: string[];
  history?: InstallHistory;
}

const MARKS = new Set([MANAGED_BY_LABEL, RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION]);
export const isMark = ({ path: [first, , key] }: Change) =>
  first === 'metadata' && typeof key === 'string' && MARKS.has(key);

const UNRECORDED = 'no stored revision has this value; the installer wrote after its last record';
const SPARE_WRITE = "the resource was written more often than its installer and its operator's write-backs explain";
const RESET_WARNING = 'the chart sets replicas too, so an upgrade resets them or conflicts';

export function asFinding(change: Change): Finding {
  return { ...change, note: change.reordered ? 'the order changed' : undefined };
}

export function judgeChanges(
  changes: Change[],
  recorded: KubeObject,
  live: KubeObject,
  evidence: DriftEvidence,
): Finding[] {
  // What another release's Helm wrote did not come with this release's install.
  const takenOver =
    claimedBy(live) !== undefined && changes.some((change) => isMark(change) && change.change !== 'removed');
  const installers = takenOver ? new Set<string>() : installersOf(live, evidence.storage);
  const subject: DriftedObject = { recorded, live, shape: evidence.shape, installers };
  const revisionThatSet = revisionFinder(live, evidence);
  const isEdited = once(() => hasSpareWrite(changes, subject, evidence.revision, evidence.history));

  return changes.flatMap((change): Finding[] => {
    // Neither a removal nor a new order leaves a trace in managedFields.
    const owners = change.change === 'removed' || change.reordered ? [] : managersOf(live, change.path);
    const author = owners.find(({ manager }) => !installers.has(manager)) ?? owners[0];
    const finding = asFinding(change);
    if (author && !isUnnamedManager(author.manager)) finding.by = { manager: author.manager, time: author.entry.time };
    finding.write = lastWriteOf(live, change.path, author);
    if (isMark(change)) return [finding];
    finding.writers =
      change.change === 'removed'
        ? otherWriters(subject, partAround(live, change.path))
        : owners.map(({ manager }) => manager);

    Object.assign(finding, expectedReasonFor(finding, owners, subject, evidence, isEdited));
    if (finding.reason) return [finding];
    if (!evidence.history) return [{ ...finding, wantsHistory: true }];
    const defaultedIn = revisionThatDefaulted(change, evidence.revision, evidence.history.others, evidence.shape);
    if (defaultedIn !== undefined && cameWithInstall(change, owners, subject, evidence.history)) {
      const note = `the server's default for revision ${defaultedIn}, which upgrades keep`;
      return [{ ...finding, by: undefined, reason: overrulesChart(change) ? undefined : 'defaulted', note }];
    }
    const revision = defaultedIn === undefined ? revisionThatSet(finding) : undefined;
    // An unfinished revision may only have copied someone's edit, as `lookup` does.
    const isCopied =
      revision !== undefined && revision > evidence.revision && author && !installers.has(author.manager);
    if (revision !== undefined) return [isCopied ? finding : { ...finding, revision }];
    if (
      !cameWithInstall(
        change,
        change.change === 'removed' ? managersStillListing(live, change.path, change.from) : owners,
        subject,
        evidence.history,
      )
    ) {
      // The installer may own a value that it never wrote, so it is named only where that is certain.
      const absorbed = author && installers.has(author.manager) && author.depth < change.path.length;
      const isUnrecorded = author && installers.has(author.manager) && wroteAfterRecord(author, evidence.history);
      return [
        {
          ...finding,
          by: absorbed ? undefined : finding.by,
          note: isUnrecorded ? UNRECORDED : finding.note,
          isUnknownControllers: !takenOver && areControllers(owners, installers),
        },
      ];
    }
    // A field newer than our tables, which only the installer wrote, is a default.
    if (change.undeclared && change.change === 'added') return [];
    const [known] = knownWritesOf(change, live, [ADMISSION]);
    return [{ ...finding, by: undefined, reason: 'admission', controller: known?.controller }];
  });
}

/** What the values, the writers and the table of known writes say, without the release's history. */
function expectedReasonFor(
  finding: Finding,
  owners: FieldManager[],
  subject: DriftedObject,
  evidence: DriftEvidence,
  isEdited: () => boolean,
): Partial<Finding> {
  const { live, installers, shape } = subject;
  const { change, path, writers = [] } = finding;
  const candidates = knownWritesOf(finding, live, writers.length === 0 ? [UNOWNED] : writers);

  const known = candidates.find((write) => isWitnessed(write, finding, live, evidence.witnesses ?? []));
  const controller = known?.controller;

  const reason = reasonByValue(finding, subject, evidence.autoscalers);
  if (reason)
    return { reason, controller, note: reason === 'autoscaled' && change === 'modified' ? RESET_WARNING : undefined };

  const isTrusted = (writer: string) => evidence.trustedManagers.some((glob) => globPattern(glob).test(writer));
  if (known || (writers.length > 0 && writers.every(isTrusted)) || isControllersAddition(finding, owners, subject)) {
    return { reason: 'controller', controller };
  }
  // A write-back goes through the whole of `spec`, wherever it leaves a trace. A revert removes nothing recorded.
  const operators =
    change === 'removed'
      ? otherWriters(subject, path.slice(0, 1)).filter((writer) => writer !== REVERT_MANAGER)
      : writers;
  if (
    areControllers(
      operators.map((manager) => ({ manager })),
      installers,
    ) &&
    !operators.some(isEditingTool) &&
    isWrittenBack(finding, live, shape)
  ) {
    if (change === 'removed' && isEdited()) return { note: SPARE_WRITE };
    const note =
      change === 'removed' ? 'a zero, which its operator may have dropped' : 'written back with the same meaning';
    return { reason: 'controller', note };
  }
  return { wantsWitness: candidates.flatMap(({ witness }) => witness ?? []) };
}

function otherWriters({ live, installers }: DriftedObject, part: FieldPath): string[] {
  return writersWithin(live, part).filter((manager) => !installers.has(manager));
}

/** The innermost part of the live object that held a removed field. */
function partAround(live: KubeObject, path: FieldPath): FieldPath {
  const part = path.slice(0, -1);
  return part.length === 0 || valueAt(live, part) !== undefined ? part : partAround(live, part);
}

/** A revision set a value if the live object does not differ from it there. The newest such revision is named. */
function revisionFinder(live: KubeObject, { history, shape, revision: current }: DriftEvidence) {
  const pathsThatDiffer = new Map<KubeObject, PathSet>();
  const newestFirst = history?.others.toSorted((a, b) => b.revision - a.revision) ?? [];
  return ({ path, change }: Finding): number | undefined =>
    newestFirst.find(({ revision, object }) => {
      // That an older revision lacked a field does not explain why it is gone now.
      if (!object || (change === 'removed' && revision < current)) return false;
      return !cached(pathsThatDiffer, object, () => new PathSet(findChanges(object, live, 'second', shape))).overlaps(
        path,
      );
    })?.revision;
}
