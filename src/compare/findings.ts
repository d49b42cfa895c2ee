// Value first, owner second: `findChanges` found what differs; this decides what each change means.
import { cached } from '../core/collections.ts';
import { globPattern } from '../core/text.ts';
import { PathSet } from '../manifest/field-path.ts';
import {
  claimedBy,
  MANAGED_BY_LABEL,
  RELEASE_NAME_ANNOTATION,
  RELEASE_NAMESPACE_ANNOTATION,
} from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { type Change, findChanges } from './changes.ts';
import {
  areControllers,
  cameWithInstall,
  type DriftedObject,
  type InstallHistory,
  isControllersAddition,
  reasonByValue,
} from './expected.ts';
import { type FieldManager, installersOf, isUnnamedManager, managersOf } from './managed-fields.ts';
import type { Difference, Reason } from './result.ts';
import type { Shape } from './shape.ts';

/** A change with its meaning, not yet masked. Without a reason it is drift. */
export interface Finding extends Change, Omit<Difference, 'path'> {
  reason?: Reason;
  /** Set where the other revisions could still change the verdict, or explain it. */
  wantsHistory?: boolean;
}

export interface DriftEvidence {
  storage: 'helm2' | 'helm3';
  revision: number;
  shape: Shape;
  autoscalers: KubeObject[];
  trustedManagers: string[];
  history?: InstallHistory;
}

const MARKS = new Set([MANAGED_BY_LABEL, RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION]);
export const isMark = ({ path: [first, , key] }: Change) =>
  first === 'metadata' && typeof key === 'string' && MARKS.has(key);

const TRUST_HINT = 'if that is its job, name it in --trust-manager';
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
  const subject: DriftedObject = {
    recorded,
    live,
    shape: evidence.shape,
    installers: takenOver ? new Set() : installersOf(live, evidence.storage),
  };
  const trusted = evidence.trustedManagers.map(globPattern);
  const isTrusted = ({ manager }: FieldManager) => trusted.some((pattern) => pattern.test(manager));
  const revisionThatSet = revisionFinder(live, evidence);

  return changes.flatMap((change): Finding[] => {
    // Neither a removal nor a new order leaves a trace in managedFields.
    const owners = change.change === 'removed' || change.reordered ? [] : managersOf(live, change.path);
    const author = owners.find(({ manager }) => !subject.installers.has(manager)) ?? owners[0];
    const finding = asFinding(change);
    if (author && !isUnnamedManager(author.manager)) finding.by = { manager: author.manager, time: author.entry.time };
    if (isMark(change)) return [finding];

    const reason = reasonByValue(change, subject, evidence.autoscalers);
    if (reason)
      return [
        {
          ...finding,
          reason,
          note: reason === 'autoscaled' && change.change === 'modified' ? RESET_WARNING : undefined,
        },
      ];
    if ((owners.length > 0 && owners.every(isTrusted)) || isControllersAddition(change, owners, subject)) {
      return [{ ...finding, reason: 'controller' }];
    }
    if (
      finding.by &&
      change.change === 'added' &&
      change.path[0] === 'data' &&
      areControllers(owners, subject.installers)
    )
      finding.note = TRUST_HINT;
    if (!evidence.history) return [{ ...finding, wantsHistory: true }];
    const revision = revisionThatSet(finding);
    if (revision !== undefined) return [{ ...finding, revision }];
    // The installer may own a value that it never wrote, so it is named only where that is certain.
    const absorbed = author && subject.installers.has(author.manager) && author.depth < change.path.length;
    if (!cameWithInstall(change, owners, subject, evidence.history))
      return [absorbed ? { ...finding, by: undefined } : finding];
    // A field newer than our tables, which only the installer wrote, is a default.
    if (change.undeclared && change.change === 'added') return [];
    return [{ ...finding, by: undefined, reason: 'admission' }];
  });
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
