// The CRDs of a chart's `crds/`. Helm installs them once, unless `--skip-crds` is set, and does not record whether it
// did.
import type { Cluster } from '../cluster/cluster.ts';
import { isInteractiveClient, writersWithin } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { ifPossible } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { createdAt, groupKind, refOf } from '../manifest/object.ts';
import type { History, StoredRevision } from '../release/history.ts';
import { hasFailed } from '../release/history.ts';
import type { Snapshot } from '../release/snapshot.ts';

// Helm waits up to a minute for the CRDs before it writes its record.
const INSTALLED_BEFORE_RECORD_MS = 120_000;

/** The CRDs that the cluster lacks: as `missing` where the release is known to have had them, and else in a note. */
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

/**
 * The CRDs' names, found without parsing their large schemas. `undefined` stands for a name that is written unusually.
 */
export function crdNamesIn(files: string[]): (string | undefined)[] {
  return files
    .flatMap((text) => text.split(/^---/m))
    .filter((text) => text.includes('CustomResourceDefinition'))
    .map((text) => /^metadata:\r?\n(?: .*\r?\n)*? {2}name: ["']?([a-z\d.-]+)/m.exec(text)?.[1]);
}

/** A shortcut for the usual case: discovery shows that all the CRDs exist, without reading any. */
async function areAllServed({ discovery }: Cluster, files: string[]): Promise<boolean> {
  const served = crdNamesIn(files).map((name) => name !== undefined && discovery.servesCrd(name));
  return (await Promise.all(served)).every(Boolean);
}

/** The revision that installed this CRD from `crds/`. The helm program does so only in revision 1, and Flux in any. */
function revisionThatInstalled(live: KubeObject, revisions: StoredRevision[]): StoredRevision | undefined {
  const first = revisions.find((stored) => lists(stored, live));
  const writers = writersWithin(live, ['spec', 'group']).filter((manager) => !isInteractiveClient(manager));
  const lead = first ? createdAt(first.record.object) - createdAt(live) : -1;
  const isInstall = first?.record.revision === 1 || writers.includes('helm-controller');
  return isInstall && writers.length > 0 && lead >= 0 && lead <= INSTALLED_BEFORE_RECORD_MS ? first : undefined;
}
