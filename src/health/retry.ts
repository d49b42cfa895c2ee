// After an upgrade that failed or never ended, the next one most likely has that revision's chart and values. Helm then
// sends that manifest, but takes the deployed one for what it wrote before.
import type { Observed } from '../cluster/live-objects.ts';
import { findChanges } from '../compare/changes.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { jsonEqual } from '../core/json.ts';
import { PathSet } from '../manifest/field-path.ts';
import { byObject, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import type { Release } from '../release/model.ts';
import { currentRecord, isPending, newestRecord } from '../release/model.ts';
import type { HealthFinding, Inspected } from './model.ts';
import type { NextRender } from './next-render.ts';

/** The release as if it had only its newest revision, where that is unfinished and an earlier one is deployed. */
export function unfinishedPartOf(release: Release): Release[] {
  const newest = newestRecord(release);
  const isUnfinished = newest.status === 'failed' || isPending(newest.status);
  return release.storage === 'helm3' && isUnfinished && newest !== currentRecord(release)
    ? [{ ...release, records: [newest] }]
    : [];
}

/** Leaves out the drift of fields that still have the deployed value: Helm failed before it wrote them. */
export function asRetry(unfinished: Inspected, deployed: Inspected): Inspected {
  const earlier = indexBy(deployed.objects, ({ ref }) => identityOfRef(ref));
  const recorded = byObject(deployed.observed);
  const objects = unfinished.objects.map((diff) => {
    const identity = identityOfRef(diff.ref);
    if (!recorded.has(identity)) return diff;
    const drifted = new PathSet(earlier.get(identity)?.findings);
    return { ...diff, findings: diff.findings?.filter(({ path }) => drifted.overlaps(path)) };
  });
  return { ...unfinished, objects, deployed };
}

export function overDeployed(next: NextRender, deployed: Inspected): NextRender {
  const [recorded, sent] = [byObject(deployed.observed), byObject(next.objects)];
  return {
    ...next,
    objects: next.objects.map((entry) => {
      const before = recorded.get(identityOf(entry.object))?.object;
      return { ...entry, recorded: before && jsonEqual(before, entry.object) ? entry.object : before };
    }),
    dropped: deployed.observed.filter(({ object }) => !sent.has(identityOf(object))),
    isMeant: (object) => next.isMeant(object) || !next.differs(object),
  };
}

/** Reports each thing once, with the revisions that it is about. Only the deployed revision is ever repaired. */
export function joinFindings(
  deployed: Inspected,
  ofDeployed: HealthFinding[],
  retry: Inspected,
  ofRetry: HealthFinding[],
): HealthFinding[] {
  const [old, newest] = [deployed.current.record, retry.current.record];
  const subjectOf = ({ id, object }: HealthFinding) =>
    `${id} ${object === nameOf(newest.object) ? nameOf(old.object) : object}`;
  const known = groupBy(ofDeployed, subjectOf);
  const shared = new Set<HealthFinding>();
  const added = ofRetry.filter((finding) => {
    const same = known.get(subjectOf(finding))?.find((other) => tellsOf(other, finding));
    if (same) shared.add(same);
    return !same && dependsOnChart(finding);
  });
  const about = (revisions: string, finding: HealthFinding) => ({
    ...finding,
    message: `with the chart and values of ${revisions}, ${finding.message}`,
  });
  const retried = byObject(retry.observed);
  const both = `revision ${old.revision} or ${newest.revision}`;
  return [
    ...ofDeployed
      .map((finding) => withoutRiskyHandOver(finding, retried))
      .map((finding) =>
        dependsOnChart(finding) && !finding.repair
          ? about(shared.has(finding) ? both : `the deployed revision ${old.revision}`, finding)
          : finding,
      ),
    ...added.map((finding) =>
      about(`the ${newest.status} revision ${newest.revision}`, { ...finding, repair: undefined }),
    ),
  ];
}

/** Once a field is Helm's alone, a retry that leaves it out erases it. */
function withoutRiskyHandOver(finding: HealthFinding, retried: Map<string, Observed>): HealthFinding {
  const step = finding.repair?.step;
  if (step?.action !== 'hand-over') return finding;
  const next = retried.get(identityOf(step.recorded))?.object;
  if (!next || findChanges(step.recorded, next, 'neither').every(({ change }) => change !== 'removed')) return finding;
  const remedy =
    'Upgrade with install, which hands back what the chart still sets; the failed revision drops fields of it';
  return { ...finding, repair: undefined, remedy };
}

/** Whether `finding` says all that `other` does. One risk may be worded differently for each revision. */
function tellsOf(finding: HealthFinding, other: HealthFinding): boolean {
  if (!other.risks?.length) return finding.message === other.message;
  return other.risks.every((risk) => finding.risks?.includes(risk));
}

const dependsOnChart = ({ id }: HealthFinding) => id !== 'release-stale-owner';
