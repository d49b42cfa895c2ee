import { comparablePart } from '../compare/changes.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { reversed } from '../compare/sides.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { indexBy } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { objectAt } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { belongsTo, claimedBy } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, holdsCopyOfObject, identityOf, identityOfRef, nameOf, placeObject } from '../manifest/object.ts';
import { outlivesPruning } from '../preview/effects.ts';
import type { Upgrade, UpgradeRequest, UpgradeTarget } from '../preview/model.ts';
import { deletesPredecessor, runsOnUpgrade } from '../release/hooks.ts';
import type { SourcedObject } from './documents.ts';
import type { ObjectPair } from './pairs.ts';

// The live objects against what the upgrade will leave of them. Nothing is sent to the server, not even as a dry run.

/** `documents` are those of the render. */
export function livePairs(upgrade: Upgrade, documents: SourcedObject[]): ObjectPair[] {
  const { targets, dropped, request } = upgrade;
  const unread = [...targets, ...dropped].find(({ error, object }) => error && object.metadata.name);
  if (unread) throw new UserError(`cannot read ${nameOf(unread.object)}: ${unread.error}`);
  const written = indexBy(documents, ({ object }) => identityOf(placeObject(object, true, request.namespace)));
  const writtenAs = (object: KubeObject) => written.get(identityOf(placeObject(object, true, request.namespace)));
  // A cluster-scoped object loses the namespace that its template gave it.
  const namesake = (object: KubeObject) =>
    documents.find((other) => other.object.kind === object.kind && other.object.metadata.name === object.metadata.name);
  return [
    ...targets.flatMap((target) =>
      pairsOfTarget(target, writtenAs(target.object) ?? namesake(target.object) ?? { object: target.object }, request),
    ),
    ...dropped.flatMap(({ live }) =>
      live && !outlivesPruning(upgrade, live) ? { before: { object: withoutServerFields(live) } } : [],
    ),
  ];
}

/** The hook objects that the check counts as drifted, and whether the upgrade makes each anew. */
export function driftedHooks({
  inspection,
  hooks,
}: Upgrade): { diff: ObjectDiff; live?: KubeObject; isRemade: boolean }[] {
  const [observed, recorded] = [byObject(inspection?.observedHooks ?? []), byObject(inspection?.observed ?? [])];
  const due = byObject(hooks.filter(runsOnUpgrade));
  return (inspection?.objects ?? []).flatMap((diff) => {
    const identity = identityOfRef(diff.ref);
    const isDrifted = diff.state === 'missing' ? !diff.reason : diff.findings?.some(({ reason }) => !reason);
    if (!isDrifted || !observed.has(identity) || recorded.has(identity)) return [];
    const [live, hook] = [observed.get(identity)?.live, due.get(identity)?.hook];
    return { diff, live, isRemade: hook !== undefined && (!live || deletesPredecessor(hook)) };
  });
}

/** `documents` are the rendered hooks that are the same as the record's. */
export function driftedHookPairs(upgrade: Upgrade, documents: SourcedObject[]): ObjectPair[] {
  const byName = indexBy(documents.toReversed(), ({ object }) => `${object.kind}/${object.metadata.name}`);
  return driftedHooks(upgrade).flatMap(({ diff: { ref, findings = [] }, live, isRemade }): ObjectPair[] => {
    const rendered = byName.get(`${ref.kind}/${ref.name}`);
    if (!rendered || !isRemade) return [];
    if (!live || live.metadata.deletionTimestamp) return [{ after: rendered }];
    const object = withoutServerFields(
      undoChanges(
        live,
        findings.filter(({ reason }) => !reason),
      ),
    );
    return [{ before: { object: withoutServerFields(live) }, after: { object, source: rendered.source, rendered } }];
  });
}

function pairsOfTarget({ live, prediction }: UpgradeTarget, rendered: SourcedObject, request: UpgradeRequest) {
  if (!live) return [{ after: rendered }];
  const before = { object: withoutServerFields(live) };
  const owner = claimedBy(live);
  const ownerName = ({ namespace, name }: ReleaseName) => `${namespace}/${name}`;
  const pairs: ObjectPair[] = [];
  if (request.apply.takeOwnership && !belongsTo(live, request))
    pairs.push({ before, owners: [owner ? ownerName(owner) : '', ownerName(request)] });
  if (prediction?.changes.length) {
    // Made from the live object, so that the server's defaults and spellings are the same on both sides.
    const object = withoutServerFields(undoChanges(live, prediction.changes.map(reversed)));
    pairs.push({ before, after: { object, source: rendered.source, rendered } });
  }
  return pairs;
}

/** Without what the server rewrites by itself, which would change the text from one run to the next. */
function withoutServerFields(live: KubeObject): KubeObject {
  const { apiVersion, kind, metadata } = live;
  const part = comparablePart(live);
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => !holdsCopyOfObject(key));
  const { annotations: _annotations, ...rest } = objectAt(part, 'metadata');
  const place = { name: metadata.name, ...(metadata.namespace && { namespace: metadata.namespace }) };
  const kept = annotations.length > 0 && { annotations: Object.fromEntries(annotations) };
  return { ...part, apiVersion, kind, metadata: { ...rest, ...place, ...kept } };
}

/**
 * A made-up object that shows the release's status as a change. A failed release needs an upgrade even if no object
 * differs.
 */
export function statusPair({ name, namespace }: ReleaseName, status: string | undefined): ObjectPair {
  const having = (state: string) => ({
    object: { apiVersion: 'helm.sh/v1', kind: 'Release', metadata: { name, namespace }, status: state },
  });
  return { before: status ? having(status) : undefined, after: having('deployed') };
}
