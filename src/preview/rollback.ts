// A rollback as an upgrade whose desired state is a stored revision.
import { isServed } from '../cluster/live-objects.ts';
import { UserError } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import { findLeftovers } from '../drift/leftovers.ts';
import { isCrd, kindDefinedBy } from '../manifest/kinds.ts';
import { releaseLabel, withMarks } from '../manifest/marks.ts';
import { byObject, groupKind, identityOf, refOf } from '../manifest/object.ts';
import { withObjectsAppended } from '../manifest/rewrite.ts';
import { notFoundAdvice } from '../release/find.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { History, StoredRevision } from '../release/history.ts';
import { mapRemovedApis } from '../release/map-apis.ts';
import type { Release } from '../release/model.ts';
import { isInstalled, newestRecord } from '../release/model.ts';
import { manifestName, objectsOf } from '../release/revision.ts';
import { lastGoodRevision, wasNotReady } from '../release/revision-labels.ts';
import { methodOf } from './method.ts';
import type { RecordRewrite, Upgrade, UpgradeContext, UpgradeRequest } from './model.ts';
import { assembleUpgrade, inspectUpgraded } from './upgrade.ts';

function chooseTarget(release: Release, { revisions, unreadable }: History, asked: number | undefined): StoredRevision {
  const newest = newestRecord(release).revision;
  const target = asked
    ? revisions.find(({ record }) => record.revision === asked)
    : lastGoodRevision(revisions, newest);
  const problem = unreadable.find(({ record }) =>
    asked ? record.revision === asked : record.revision > (target?.record.revision ?? 0),
  )?.problem;
  if (problem) throw new UserError(`${problem}; name another revision`);
  if (target) return target;
  const stored = someOf(
    revisions
      .map(({ record }) => `${record.revision} (${wasNotReady(record) ? 'never ready' : record.status})`)
      .reverse(),
    10,
  );
  throw new UserError(
    `release ${releaseLabel(release)} has ${asked ? `no revision ${asked}` : 'no earlier revision that is known to be good'}; it has ${stored}`,
  );
}

export async function gatherRollback(
  context: UpgradeContext,
  asked: UpgradeRequest,
  release: Release | undefined,
): Promise<Upgrade> {
  const { snapshot, helm } = context;
  const { cluster } = snapshot;
  if (!release)
    throw new UserError(
      `no release "${asked.name}" in namespace ${asked.namespace}; ${await notFoundAdvice(cluster, asked)}`,
    );
  if (!isInstalled(release)) throw new UserError(`release ${releaseLabel(release)} is uninstalled; install it anew`);
  if (release.storage === 'helm2')
    throw new UserError(`only Helm 2 holds ${releaseLabel(release)}; run migrate first, which keeps its history`);
  const request = { ...asked, namespace: release.namespace };
  const [history, inspection] = await Promise.all([snapshot.history(release), inspectUpgraded(context, release)]);
  const target = chooseTarget(release, history, request.rollback?.revision);
  // Helm rolls back from the newest revision, whatever its status.
  const newest = await snapshot.read(release, newestRecord(release));
  // The target's own CRDs are made again ahead of Helm, so their resources stay in its record.
  const used = new Set(target.objects.map(groupKind));
  const comingKinds = target.objects
    .filter(isCrd)
    .map(kindDefinedBy)
    .filter((kind) => used.has(kind));
  const served = async ({ record, revision }: StoredRevision): Promise<RecordRewrite> => ({
    record,
    ...(await mapRemovedApis(cluster, revision.manifest, release.namespace, manifestName(revision), {
      customKinds: true,
      comingKinds,
    })),
  });
  const [from, to] = await Promise.all([served(newest), served(target)]);

  const objectsIn = (manifest: string) =>
    objectsOf({ ...newest.revision, manifest }).map((object) => withMarks(object, release));
  const known = await snapshot.observeWritten(objectsIn(from.manifest), release.namespace);
  const isKnown = byObject(known);
  // Objects that a failed upgrade created, or did not get to prune, still exist.
  const leftovers = inspection.objects.some(({ state }) => state === 'extra')
    ? (await findLeftovers(snapshot, release, inspection.observed, history)).extra
    : [];
  const unpruned = [
    ...inspection.observed,
    ...leftovers.map((entry) => ({ ...entry, object: withMarks(entry.object, release) })),
  ].filter((entry) => entry.live && isServed(entry) && !isKnown.has(identityOf(entry.object)));
  const rendered = { ...target.revision, manifest: to.manifest, json: readHelm3Json(target.record.object) };
  const method = await methodOf(helm, request.apply, { appliedServerSide: rendered.serverSideApply, takesOver: true });
  const upgrade = await assembleUpgrade(
    context,
    {
      request,
      release,
      inspection,
      rendered,
      method,
      operation: 'rollback',
      history: history.revisions,
      renderAgain: async () => rendered,
    },
    [...known, ...unpruned],
  );

  // Helm fails on an object that exists though the newest revision lacks it, and never prunes one.
  const unlisted = [
    ...unpruned,
    ...upgrade.targets.filter(
      ({ object, live, recorded }) =>
        !recorded && (live || (isCrd(object) && comingKinds.includes(kindDefinedBy(object)))),
    ),
  ].map(({ object }) => object);
  const manifest = withObjectsAppended(from.manifest, unlisted);
  const rewrites = [
    { ...from, manifest, unlisted: unlisted.map(refOf) },
    ...(target.record.revision === newest.record.revision ? [] : [to]),
  ];
  return {
    ...upgrade,
    rewrites: rewrites.filter(({ mappings, unlisted = [] }: RecordRewrite) => mappings.length + unlisted.length > 0),
  };
}
