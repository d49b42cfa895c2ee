// What an upgrade changes in the record: the old revision against the render.
import { locate } from '../../cluster/live-objects.ts';
import { findChanges } from '../../compare/changes.ts';
import type { Examined } from '../../compare/conclude.ts';
import { formatPath, overlaps } from '../../compare/path.ts';
import { Kinds } from '../../compare/written.ts';
import type { Rendered } from '../../helm/helm.ts';
import { belongsTo, claimedBy, RESOURCE_POLICY_ANNOTATION, withMarks } from '../../manifest/marks.ts';
import { annotationOf, identityOf, identityOfRef, type KubeObject } from '../../manifest/object.ts';
import { releaseLabel } from '../../release/model.ts';
import { objectsOf } from '../../release/revision.ts';
import { type ExaminedHook, type LocatedHook, locateHooks } from '../hooks.ts';
import type { Upgrade, UpgradeContext } from './gather.ts';
import { needsRecreation } from './immutable.ts';

/** When it prunes, Helm reads the policy from the live object, and only in this spelling. */
export function survivesPruning(live: KubeObject): boolean {
  return annotationOf(live, RESOURCE_POLICY_ANNOTATION) === 'keep';
}

export function objectChanges({ request, inspection, targets, dropped, crds }: Upgrade): Examined[] {
  const before = inspection?.observed.map(({ object }) => withMarks(object, request)) ?? [];
  const after = targets.map(({ object }) => object);
  const lives = new Map([...dropped, ...targets].map(({ object, live }) => [identityOf(object), live]));
  return new Kinds([...crds, ...after]).compare(before, after).map((examined) => {
    const live = lives.get(identityOfRef(examined.ref));
    if (!live) return examined;
    if (examined.state === 'missing')
      return {
        ...examined,
        note: survivesPruning(live) ? 'only from the record: its policy keeps the object' : undefined,
      };
    if (examined.state === 'extra') {
      const owner = claimedBy(live);
      const note = owner
        ? `it exists, and belongs to release ${releaseLabel(owner)}`
        : 'it exists, and belongs to no release';
      return belongsTo(live, request) ? examined : { ...examined, note };
    }
    const fixed = examined.findings?.filter((finding) => needsRecreation(finding, live)) ?? [];
    const next = fixed.length > 0 && after.find((object) => identityOf(object) === identityOf(live));
    const pending = next ? pathsThatDiffer(next, live, 'second') : [];
    for (const finding of fixed) {
      if (pending.some((path) => overlaps(path, finding.path)))
        finding.note = 'immutable: the object must be recreated';
    }
    return examined;
  });
}

export async function hookChanges(
  { cluster }: UpgradeContext,
  { request, inspection, rendered }: Upgrade,
): Promise<ExaminedHook[]> {
  const [before, after] = await Promise.all([
    locateHooks(cluster, inspection?.revision.hooks ?? [], request.namespace),
    locateHooks(cluster, rendered.hooks, request.namespace),
  ]);
  const objectsIn = (hooks: LocatedHook[]) => hooks.map(({ object }) => object);
  const events = new Map([...before, ...after].map(({ object, hook }) => [identityOf(object), hook.events]));
  return new Kinds([])
    .compare(objectsIn(before), objectsIn(after))
    .map((examined) => ({ ...examined, events: events.get(identityOfRef(examined.ref)) ?? [] }));
}

/** Marks what differs between two renders of the same chart: random passwords, certificates, and their checksums. */
export async function markUnstable(
  { cluster, policy }: UpgradeContext,
  upgrade: Upgrade,
  again: Rendered,
  changes: Examined[],
): Promise<void> {
  const { request, rendered } = upgrade;
  const textOf = ({ manifest, hooks }: Rendered) => [manifest, ...hooks.map((hook) => hook.manifest)].join('\n');
  if (textOf(rendered) === textOf(again)) return;
  const [objects, firstHooks, secondHooks] = await Promise.all([
    locate(
      cluster,
      objectsOf(again).map((object) => withMarks(object, request)),
      request.namespace,
    ),
    locateHooks(cluster, rendered.hooks, request.namespace),
    locateHooks(cluster, again.hooks, request.namespace),
  ]);
  const index = (entries: { object: KubeObject }[]) =>
    new Map(entries.map(({ object }) => [identityOf(object), object]));
  const [first, second] = [index([...upgrade.targets, ...firstHooks]), index([...objects, ...secondHooks])];
  policy.masker.learnObjects(second.values());
  for (const examined of changes) {
    const [one, other] = [first.get(identityOfRef(examined.ref)), second.get(identityOfRef(examined.ref))];
    if (!one || !other || !examined.findings?.length) continue;
    const unstable = pathsThatDiffer(one, other, 'neither');
    for (const finding of examined.findings) {
      if (unstable.some((path) => overlaps(path, finding.path))) finding.reason = 'unstable';
    }
  }
}

function pathsThatDiffer(from: KubeObject, to: KubeObject, live: 'neither' | 'second'): string[] {
  return findChanges(from, to, live).map(({ steps }) => formatPath(steps));
}
