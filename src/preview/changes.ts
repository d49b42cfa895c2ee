// What an upgrade changes in the record: the old revision against the render.
import { locate } from '../cluster/live-objects.ts';
import { findChanges } from '../compare/changes.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import type { HookDiff, ObjectDiff } from '../compare/policy.ts';
import type { Rendered } from '../helm/helm.ts';
import { PathSet } from '../manifest/field-path.ts';
import { withMarks } from '../manifest/marks.ts';
import { byObject, identityOf, identityOfRef } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import type { LocatedHook } from '../release/hooks.ts';
import { locateHooks } from '../release/hooks.ts';
import { isReleases, ownershipOf } from '../release/ownership.ts';
import { needsRecreation } from './immutable.ts';
import type { Upgrade, UpgradeContext } from './upgrade.ts';

export function objectChanges({ request, inspection, targets, dropped, crds }: Upgrade): ObjectDiff[] {
  const before = inspection?.observed.map(({ object }) => withMarks(object, request)) ?? [];
  const after = targets.map(({ object, recorded }) => withPostRenderMarks(object, recorded));
  const lives = new Map([...dropped, ...targets].map(({ object, live }) => [identityOf(object), live]));
  return new KnownKinds([...crds, ...after]).compare(before, after).map((examined) => {
    const live = lives.get(identityOfRef(examined.ref));
    if (!live) return examined;
    if (examined.state === 'missing')
      return {
        ...examined,
        note: keepPolicyOf(live) ? 'only from the record: its policy keeps the object' : undefined,
      };
    if (examined.state === 'extra') {
      const ownership = ownershipOf(live, request);
      return isReleases(ownership) ? examined : { ...examined, note: `it exists, and ${ownership.reason}` };
    }

    const fixed = examined.findings?.filter((finding) => needsRecreation(finding, live)) ?? [];
    const next = fixed.length > 0 && after.find((object) => identityOf(object) === identityOf(live));
    const pending = new PathSet(next ? findChanges(next, live, 'second') : []);
    for (const finding of fixed) {
      if (pending.overlaps(finding.path)) finding.note = 'immutable: the object must be recreated';
    }
    return examined;
  });
}

export async function hookChanges(
  { snapshot }: UpgradeContext,
  { request, inspection, hooks: after }: Upgrade,
): Promise<HookDiff[]> {
  const before = await locateHooks(snapshot.cluster, inspection?.current.hooks ?? [], request.namespace);
  const recorded = byObject(before);
  const objectsIn = (hooks: LocatedHook[]) =>
    hooks.map(({ object }) => withPostRenderMarks(object, recorded.get(identityOf(object))?.object));
  const events = new Map([...before, ...after].map(({ object, hook }) => [identityOf(object), hook.events]));
  return new KnownKinds([])
    .compare(objectsIn(before), objectsIn(after))
    .map((examined) => ({ ...examined, events: events.get(identityOfRef(examined.ref)) ?? [] }));
}

/** Marks what differs between two renders of the same chart: random passwords, certificates, and their checksums. */
export async function markUnstable(
  { snapshot, helm }: UpgradeContext,
  upgrade: Upgrade,
  changes: ObjectDiff[],
): Promise<void> {
  const { request, release, rendered } = upgrade;
  const again = await helm.render(request, request.chart, release);
  const textOf = ({ manifest, hooks }: Rendered) => [manifest, ...hooks.map((hook) => hook.manifest)].join('\n');
  if (textOf(rendered) === textOf(again)) return;
  const { objects, hooks } = snapshot.contentsOf(again);
  const written = [...objects.map((object) => withMarks(object, request)), ...hooks.map(({ object }) => object)];
  const [first, second] = [
    byObject([...upgrade.targets, ...upgrade.hooks]),
    byObject(await locate(snapshot.cluster, written, request.namespace)),
  ];
  for (const { ref, findings = [] } of changes) {
    const [one, other] = [first.get(identityOfRef(ref)), second.get(identityOfRef(ref))];
    if (!one || !other || findings.length === 0) continue;
    const unstable = new PathSet(findChanges(one.object, other.object, 'neither'));
    for (const finding of findings) if (unstable.overlaps(finding.path)) finding.reason = 'unstable';
  }
}
