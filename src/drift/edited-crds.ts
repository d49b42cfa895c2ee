// Hand edits to the CRDs of a chart's `crds/` and hooks. Helm never upgrades those, so a difference alone is no drift.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { CRDS } from '../cluster/resource.ts';
import { findChanges } from '../compare/changes.ts';
import { asFinding, type Finding } from '../compare/findings.ts';
import {
  isHelmManager,
  managersOf,
  OUR_MANAGER,
  REVERT_MANAGER,
  writersWithin,
  writesForPeople,
} from '../compare/managed-fields.ts';
import { lastWriteOf } from '../compare/pins.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { annotationOf, byName, refOf } from '../manifest/object.ts';
import type { History, StoredRevision } from '../release/history.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { crdNamesIn, crdsIn } from './chart-crds.ts';
import { lasts } from './lasting-hooks.ts';

/** Managers that write a whole file, which is how charts tell their users to upgrade CRDs. */
const APPLIES_A_FILE = /^kubectl(-client-side-apply|-replace|-create)?$/;

const isEditor = (manager: string) => writesForPeople(manager) && !isHelmManager(manager) && manager !== REVERT_MANAGER;

const hookCrdsIn = ({ hooks }: StoredRevision) =>
  hooks
    .filter(lasts)
    .map(({ object }) => object)
    .filter(isCrd);

export async function findEditedCrds(
  snapshot: Snapshot,
  current: StoredRevision,
  history: () => Promise<History>,
): Promise<ObjectDiff[]> {
  const ofHooks = hookCrdsIn(current);
  const names = new Set([...crdNamesIn(current.revision.crds()), ...ofHooks.map(({ metadata }) => metadata.name)]);
  if (names.size === 0) return [];
  // List only metadata first: the field managers show which of these large objects are worth reading.
  const listed = (await unless(isForbidden, snapshot.list(CRDS, '', { metadataOnly: true }))) ?? [];
  const suspects = new Set(
    listed
      .filter((crd) => (names.has(crd.metadata.name) || names.has(undefined)) && mayBeEdited(crd))
      .map(({ metadata }) => metadata.name),
  );
  for (const { metadata } of current.objects.filter(isCrd)) suspects.delete(metadata.name);
  if (suspects.size === 0) return [];

  const shipped = [...byName([...ofHooks, ...crdsIn(current)]).values()].filter(({ metadata }) =>
    suspects.has(metadata.name),
  );
  const [observed, { revisions }] = await Promise.all([snapshot.observeWritten(shipped, ''), history()]);
  const stored = revisions.flatMap((revision) => [...crdsIn(revision), ...hookCrdsIn(revision)]);
  return observed.flatMap(({ object, live }) => {
    const versions = [object, ...stored.filter(({ metadata }) => metadata.name === object.metadata.name)];
    const findings = live ? editsIn(live, versions) : [];
    const note = annotationOf(object, 'helm.sh/hook') ? 'a hook that stays' : 'installed from crds/';
    return findings.length > 0 ? { ref: refOf(object), findings, note } : [];
  });
}

function mayBeEdited(crd: KubeObject): boolean {
  const writers = writersWithin(crd, ['spec']);
  return writers.some(isEditor) && writers.some((manager) => isHelmManager(manager) || manager === OUR_MANAGER);
}

/** The hand edits in a live CRD, measured against the closest of the chart's `versions` of it. */
function editsIn(live: KubeObject, versions: KubeObject[]): Finding[] {
  const differences = versions
    .map((version) => findChanges(version, live, 'second'))
    .sort((a, b) => a.length - b.length);
  const [closest = []] = differences;
  return closest.flatMap((change) => {
    const { path, to } = change;
    const owners = path[0] === 'spec' ? managersOf(live, path) : [];
    const author = owners.find(({ manager }) => isEditor(manager));
    // A file may be that of a newer or a pruned chart. Then only a version that is no longer served counts.
    const isUnserved = path.length === 4 && path[3] === 'served' && change.change === 'modified' && to === false;
    if (!author || (APPLIES_A_FILE.test(author.manager) && !isUnserved)) return [];
    return {
      ...asFinding(change),
      by: { manager: author.manager, time: author.entry.time },
      writers: owners.map(({ manager }) => manager),
      write: lastWriteOf(live, path, author),
    };
  });
}
