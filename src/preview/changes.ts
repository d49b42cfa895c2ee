// What an upgrade changes in the record: the old revision, or else the live object, against the render.

import { asFinding } from '../compare/findings.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import type { HookDiff, ObjectDiff } from '../compare/policy.ts';
import { groupBy } from '../core/collections.ts';
import { mapStrings } from '../core/json.ts';
import { RandomValues, renderedText } from '../helm/random-values.ts';
import { withMarks } from '../manifest/marks.ts';
import { byObject, displayName, identityOf, identityOfRef, shownRefOf } from '../manifest/object.ts';
import { withSecretsJoined } from '../manifest/repeated-secrets.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import type { LocatedHook } from '../release/hooks.ts';
import { locateHooks } from '../release/hooks.ts';
import type { Hook, Revision } from '../release/model.ts';
import { isOwnedByRelease, ownershipByMarks } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Masker } from '../secrets/masker.ts';
import { outlivesPruning } from './effects.ts';
import type { Upgrade, UpgradeContext, UpgradeTarget } from './model.ts';
import { failingFields } from './prediction/predict.ts';

export function objectChanges(upgrade: Upgrade): ObjectDiff[] {
  const { request, inspection, targets, dropped, crds } = upgrade;
  const before = inspection?.observed.map(({ object }) => withMarks(object, request)) ?? [];
  const after = targets.map(({ object, recorded }) => withPostRenderMarks(object, recorded));
  const entries = byObject<UpgradeTarget>([...dropped, ...targets]);
  return new KnownKinds([...crds, ...after]).compare(before, after).map((examined) => {
    const { object, live, prediction } = entries.get(identityOfRef(examined.ref)) ?? {};
    const { ref, state } = examined;
    if (state === 'missing' && live && outlivesPruning(upgrade, live)) {
      const why = outlivesPruning({ request }, live) ? 'its policy keeps the object' : 'this Helm leaves the object';
      return { ref, isChanged: true, note: `dropped only from the record: ${why}` };
    }
    if (state === 'extra' && live) {
      const ownership = ownershipByMarks(live, request);
      const note = `it exists${isOwnedByRelease(ownership) ? '' : `, and ${ownership.reason}`}; compared with its live values`;
      return { ref, isChanged: true, findings: prediction?.changes.map(asFinding), note };
    }
    if (state) return { ...examined, ref: object && !ref.name ? shownRefOf(object) : ref, content: object };
    const immutable = failingFields(prediction, ({ id }) => id === 'immutable');
    for (const finding of examined.findings ?? [])
      if (immutable.overlaps(finding.path)) finding.note = 'immutable: the object must be recreated';
    return examined;
  });
}

export async function hookChanges({ snapshot }: UpgradeContext, upgrade: Upgrade): Promise<HookDiff[]> {
  const { request, inspection, hooks: after } = upgrade;
  const before = await underTheirNewNames(
    snapshot,
    await locateHooks(snapshot.cluster, inspection?.current.hooks ?? [], request.namespace),
    upgrade,
  );
  const [recorded, all] = [byObject(before), byObject([...before, ...after])];
  const objectsIn = (hooks: LocatedHook[]) =>
    hooks.map(({ object }) => withPostRenderMarks(object, recorded.get(identityOf(object))?.object));
  return new KnownKinds([]).compare(objectsIn(before), objectsIn(after)).map((examined) => {
    const { hook, object } = all.get(identityOfRef(examined.ref)) ?? {};
    const ref = object && !object.metadata.name ? shownRefOf(object) : examined.ref;
    return { ...examined, ref, events: hook?.events ?? [], content: examined.state && object };
  });
}

/** Gives a recorded hook with a random name its new name, so that it shows as changed and not as dropped and added. */
async function underTheirNewNames(snapshot: Snapshot, before: LocatedHook[], upgrade: Upgrade): Promise<LocatedHook[]> {
  const { hooks: after } = upgrade;
  const lacking = (hooks: LocatedHook[], others: Hook[]) => {
    const names = new Set(others.map(({ kind, name }) => `${kind}/${name}`));
    return hooks.filter(({ hook }) => !names.has(`${hook.kind}/${hook.name}`));
  };
  const gone = lacking(
    before,
    after.map(({ hook }) => hook),
  );
  const added = lacking(
    after,
    before.map(({ hook }) => hook),
  );
  if (gone.length === 0 || added.length === 0) return before;
  const templateOf = ({ hook }: LocatedHook) => `${hook.kind} ${hook.path}`;
  const values = await randomValuesOf(snapshot, upgrade);
  const random = groupBy(
    added.filter(({ object }) => values?.hasRandomName(object)),
    templateOf,
  );
  return before.map((entry) => {
    const name = gone.includes(entry) && random.get(templateOf(entry))?.shift()?.hook.name;
    return name
      ? { ...entry, object: mapStrings(entry.object, (text) => text.replaceAll(entry.hook.name, name)) }
      : entry;
  });
}

/** `undefined` where a second render is the same as the first. */
async function randomValuesOf(
  snapshot: Snapshot,
  { request, rendered, renderAgain }: Upgrade,
): Promise<RandomValues | undefined> {
  const again = await renderAgain();
  if (renderedText(rendered) === renderedText(again)) return undefined;
  const objectsIn = (revision: Revision) => {
    const { objects, hooks } = snapshot.contentsOf(revision);
    return [...withSecretsJoined(objects, request.namespace), ...hooks.map(({ object }) => object)];
  };
  return new RandomValues(objectsIn(rendered), objectsIn(again));
}

/**
 * Marks the changes that random passwords, certificates and their checksums explain. Gives all changes that rotate such
 * a value, also those that change more than it.
 */
export async function markUnstable(
  { snapshot }: UpgradeContext,
  upgrade: Upgrade,
  changes: ObjectDiff[],
): Promise<ObjectDiff[]> {
  const random = await randomValuesOf(snapshot, upgrade);
  return random ? changes.map((change) => random.markRotated(change)) : [];
}

export function rotationWarnings(rotated: ObjectDiff[], namespace: string, masker: Masker): string[] {
  return rotated.flatMap(({ ref, findings = [] }) => {
    const paths = findings.map(({ path }) => masker.path(path));
    return paths.length > 0
      ? [`${displayName(ref, namespace)} differs on each render, so the upgrade will rotate ${paths.join(', ')}`]
      : [];
  });
}
