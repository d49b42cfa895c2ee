// The CRDs of a chart's `crds/`. Helm installs them once, unless told not to, and records neither.
import type { Cluster } from '../cluster/cluster.ts';
import { isPersonsTool, writersWithin } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { ifPossible } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { createdAt, groupKind, refOf } from '../manifest/object.ts';
import type { History, StoredRevision } from '../release/history.ts';
import { hasFailed } from '../release/history.ts';
import type { Snapshot } from '../release/snapshot.ts';

// Helm waits up to a minute for them before it writes its record.
const INSTALLED_BEFORE_RECORD_MS = 120_000;

/** Those that the cluster lacks: as `missing` where the release is known to have had them, and else in a note. */
export async function findDeletedCrds(
  snapshot: Snapshot,
  current: StoredRevision,
  history: () => Promise<History>,
): Promise<{ missing: ObjectDiff[]; notes: string[] }> {
  if (await areAllServed(snapshot.cluster, current.revision.crds())) return { missing: [], notes: [] };
  const inManifest = new Set(current.objects.filter(isCrd).map(({ metadata }) => metadata.name));
  const crds = crdsIn(current).filter(({ metadata }) => !inManifest.has(metadata.name));
  const observed = await snapshot.observeWritten(crds, '');
  const absent = observed.filter(({ live, error }) => !live && !error).map(({ object }) => object);
  const { revisions } = absent.length > 0 ? await history() : { revisions: [] };

  const applied = observed.flatMap(({ live }) => (live && revisionThatInstalled(live, revisions)) ?? []);
  const wasThere = (crd: KubeObject) =>
    applied.some((stored) => lists(stored, crd)) ||
    revisions.some(
      (stored) => !hasFailed(stored) && stored.objects.some((object) => groupKind(object) === kindDefinedBy(crd)),
    );
  const doubtful = absent.filter((crd) => !wasThere(crd)).map(({ metadata }) => metadata.name);
  const note = `the cluster lacks these CRDs of the chart's crds/, which may never have been installed (--skip-crds, or an upgrade brought them): ${someOf(doubtful)}`;
  return {
    missing: absent
      .filter(wasThere)
      .map((crd) => ({ ref: refOf(crd), state: 'missing', note: 'installed from crds/' })),
    notes: doubtful.length > 0 ? [note] : [],
  };
}

export const crdsIn = (stored: StoredRevision) => (ifPossible(stored.crds) ?? []).filter(isCrd);
const lists = (stored: StoredRevision, { metadata }: KubeObject) =>
  crdsIn(stored).some((crd) => crd.metadata.name === metadata.name);

/** Without parsing megabytes of schemas. `undefined` stands for a name that is written in an unusual way. */
export function crdNamesIn(files: string[]): (string | undefined)[] {
  return files
    .flatMap((text) => text.split(/^---/m))
    .filter((text) => text.includes('CustomResourceDefinition'))
    .map((text) => /^metadata:\r?\n(?: .*\r?\n)*? {2}name: ["']?([a-z\d.-]+)/m.exec(text)?.[1]);
}

/** The usual case, which discovery tells. */
async function areAllServed({ discovery }: Cluster, files: string[]): Promise<boolean> {
  const served = crdNamesIn(files).map((name) => name !== undefined && discovery.servesCrd(name));
  return (await Promise.all(served)).every(Boolean);
}

/** The revision whose `crds/` were applied when this one of them was made. The helm program does so only for the first. */
function revisionThatInstalled(live: KubeObject, revisions: StoredRevision[]): StoredRevision | undefined {
  const first = revisions.find((stored) => lists(stored, live));
  const writers = writersWithin(live, ['spec', 'group']).filter((manager) => !isPersonsTool(manager));
  const lead = first ? createdAt(first.record.object) - createdAt(live) : -1;
  const isInstall = first?.record.revision === 1 || writers.includes('helm-controller');
  return isInstall && writers.length > 0 && lead >= 0 && lead <= INSTALLED_BEFORE_RECORD_MS ? first : undefined;
}
