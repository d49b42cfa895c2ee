// Reads what a revert needs beyond the drift check.

import { isCustom } from '../cluster/absence.ts';
import type { Observed } from '../cluster/live-objects.ts';
import type { Present } from '../cluster/resource.ts';
import type { Finding } from '../compare/findings.ts';
import { isAboutObject } from '../compare/ignore.ts';
import type { ObjectDiff, Policy } from '../compare/policy.ts';
import type { Selection } from '../compare/selection.ts';
import { selectDrift } from '../compare/selection.ts';
import type { Shape } from '../compare/shape.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { comparedIn, type Inspection } from '../drift/inspection.ts';
import { inVersionOf } from '../drift/object-drift.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { byObject, identityOf, identityOfRef } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import { isGeneratedSecret } from '../release/generated-secrets.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import { isOwnedByRelease } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { Cascade, hasOwners, needingDisowning } from '../risk/cascade.ts';
import type { Risk } from '../risk/risk.ts';
import { awaitsHandOver, handOverStep, staleOwnersFor } from '../run/hand-over.ts';
import { type Subject, survey } from '../survey/survey.ts';

export interface DriftedEntry extends Observed {
  /** The object's diff with only the selected drift. Absent where none was selected. */
  chosen?: ObjectDiff;
  /** All differences, selected or not. */
  findings: Finding[];
  /** The shape of a custom resource, which says which field holds its replicas. */
  shape?: Shape;
  /** The object has a stale owner, or an earlier revert was killed before it handed the fields back. */
  isOwedHandOver?: boolean;
  /** For a Secret: its values were generated, by its template or by a controller. */
  isGenerated?: boolean;
  /** For a hook: no stored revision ran it. */
  isUnsent?: boolean;
  /** A hook whose content no stored revision has. */
  isOutline?: boolean;
  /** For a leftover: the objects that a policy keeps, and that the garbage collector would take with it. */
  keptDependants?: Present[];
}

export interface RevertFacts extends Subject {
  stored?: Release;
  current?: StoredRevision;
  /** Why the release could not be checked. */
  error?: string;
  /** The desired state is a backup, and not the record. */
  backup?: boolean;
  entries: DriftedEntry[];
  /** Why some of the drift is left out. */
  stays: Risk[];
}

export async function gatherRevert(
  snapshot: Snapshot,
  inspection: Inspection,
  selection: Selection,
  policy: Policy,
): Promise<RevertFacts> {
  const { release: stored, current, objects, error } = inspection;
  const release: ReleaseName = { name: stored.name, namespace: stored.namespace };
  if (error || !current) return { release, stored, error: error ?? '', revisions: [], entries: [], stays: [] };
  const recorded = byObject(comparedIn(inspection));
  const entries = objects.map(async (diff): Promise<DriftedEntry[]> => {
    const chosen = selectDrift(diff, release.name, selection, policy);
    const known = recorded.get(identityOfRef(diff.ref));
    const isOwedHandOver =
      known?.live &&
      (awaitsHandOver(known.live) || (picksWhole(selection, diff.ref) && hasStaleOwner(known, current))) &&
      isOwnedByRelease(
        await snapshot.ownership(known.live, release, [{ object: known.object, origin: 'manifest', source: current }]),
      );
    if (!chosen && !isOwedHandOver) return [];
    const [entry] = known
      ? [known]
      : await snapshot.observeWritten([outsideTheManifest(diff.ref, current)], release.namespace);
    const { object, live, resource } = entry as Observed;
    return [
      {
        ...(entry as Observed),
        object: resource ? inVersionOf(resource, object) : object,
        chosen,
        findings: diff.findings ?? [],
        shape:
          resource && isCustom(resource) && diff.findings?.length
            ? await snapshot.schemas.shapeOf(resource)
            : undefined,
        isOwedHandOver,
        // The record of a hook that did not run holds a render that was never sent.
        isGenerated: !live && object.kind === 'Secret' && (known?.isUnsent || isGeneratedSecret(object, current)),
      },
    ];
  });
  // Only other revisions list what is extra.
  const revisions = objects.some(({ state }) => state === 'extra')
    ? (await snapshot.history(stored)).revisions
    : [current];
  return withKeptDependants(snapshot, {
    release,
    stored,
    current,
    revisions,
    entries: (await Promise.all(entries)).flat(),
    stays: [],
  });
}

async function withKeptDependants(snapshot: Snapshot, facts: RevertFacts): Promise<RevertFacts> {
  const deleted = facts.entries.flatMap(({ chosen, live }) => (chosen?.state === 'extra' && live) || []);
  if (deleted.length === 0) return facts;
  const listed = indexBy(
    facts.revisions.flatMap(({ objects }) => objects.filter(keepPolicyOf)),
    identityOf,
  );
  const kept = (await snapshot.observeWritten([...listed.values()], facts.release.namespace)).flatMap(
    ({ resource, live }) => (resource && live && hasOwners(live) && keepPolicyOf(live) ? { resource, live } : []),
  );
  if (kept.length === 0) return facts;
  const byOwner = await survey(snapshot, facts, (surroundings) => {
    const cascade = new Cascade(deleted, surroundings);
    const needing = new Set(
      needingDisowning(
        kept.map(({ live }) => live),
        deleted,
        surroundings,
      ),
    );
    return groupBy(kept, ({ live }) => {
      const fate = cascade.fateOf(live);
      return needing.has(live) && fate.is === 'collected' ? identityOf(fate.with) : '';
    });
  });
  const entries = facts.entries.map((entry) => ({ ...entry, keptDependants: byOwner.get(identityOf(entry.object)) }));
  return { ...facts, entries };
}

function picksWhole({ only, by }: Selection, ref: ObjectRef): boolean {
  return by.length === 0 && (only.length === 0 || only.some((rule) => !rule.path && isAboutObject(rule, ref)));
}

function hasStaleOwner({ object, resource, live }: Observed, current: StoredRevision): boolean {
  return Boolean(resource && live && staleOwnersFor(live, handOverStep(resource, object, current)).length > 0);
}

/** A CRD of `crds/`, or what a failed revision left. */
function outsideTheManifest({ apiVersion, kind, name, namespace }: ObjectRef, current: StoredRevision): KubeObject {
  const crd = isCrd({ apiVersion, kind }) && current.crds().find(({ metadata }) => metadata.name === name);
  return crd || { apiVersion, kind, metadata: { name, namespace } };
}
