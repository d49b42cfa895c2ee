// A rollback as an upgrade whose desired state is a stored revision.
import { isServed } from '../cluster/live-objects.ts';
import { UserError } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { findLeftovers } from '../drift/leftovers.ts';
import { releaseLabel, withMarks } from '../manifest/marks.ts';
import { byObject, identityOf, labelOf, refOf } from '../manifest/object.ts';
import { whereElse } from '../release/find.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { History, StoredRevision } from '../release/history.ts';
import { wasDeployed } from '../release/history.ts';
import { mapRemovedApis } from '../release/map-apis.ts';
import type { Release } from '../release/model.ts';
import { isInstalled, newestRecord } from '../release/model.ts';
import { ROLLBACK_TARGET_LABEL } from '../release/records.ts';
import { manifestName, objectsOf } from '../release/revision.ts';
import { methodOf } from './method.ts';
import type { RecordRewrite, Upgrade, UpgradeContext, UpgradeRequest } from './model.ts';
import { assembleUpgrade, inspectUpgraded } from './upgrade.ts';

function chooseTarget(release: Release, { revisions, unreadable }: History, asked: number | undefined): StoredRevision {
  const newest = newestRecord(release).revision;
  // A run that was killed may have got there already, and must not be followed by a step further.
  const unfinished = revisions
    .filter(({ record }) => record.revision >= newest - 1)
    .map(({ record }) => Number(labelOf(record.object, ROLLBACK_TARGET_LABEL)));
  const wanted = asked ?? unfinished.find(Boolean);
  const target = revisions.findLast(({ record, revision }) =>
    wanted
      ? record.revision === wanted
      : record.revision < newest && wasDeployed({ ...revision, status: record.status }),
  );
  const problem = unreadable.find(({ record }) =>
    wanted ? record.revision === wanted : record.revision > (target?.record.revision ?? 0),
  )?.problem;
  if (problem) throw new UserError(`${problem}; name another revision`);
  if (target) return target;
  const stored = someOf(revisions.map(({ record }) => `${record.revision} (${record.status})`).reverse(), 10);
  throw new UserError(
    `release ${releaseLabel(release)} has ${wanted ? `no revision ${wanted}` : 'no earlier revision that was deployed successfully'}; it has ${stored}`,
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
      `no release "${asked.name}" in namespace ${asked.namespace}; ${await whereElse(cluster, asked)}`,
    );
  if (!isInstalled(release)) throw new UserError(`release ${releaseLabel(release)} is uninstalled; install it anew`);
  if (release.storage === 'helm2')
    throw new UserError(`only Helm 2 holds ${releaseLabel(release)}; run migrate first, which keeps its history`);
  const request = { ...asked, namespace: release.namespace };
  const [history, inspection] = await Promise.all([snapshot.history(release), inspectUpgraded(context, release)]);
  const target = chooseTarget(release, history, request.rollback?.revision);
  // Helm goes from the newest revision, whatever became of that.
  const newest = await snapshot.read(release, newestRecord(release));
  const served = async ({ record, revision }: StoredRevision): Promise<RecordRewrite> => ({
    record,
    ...(await mapRemovedApis(cluster, revision.manifest, release.namespace, manifestName(revision), {
      customKinds: true,
    })),
  });
  const [from, to] = await Promise.all([served(newest), served(target)]);

  const objectsIn = (manifest: string) =>
    objectsOf({ ...newest.revision, manifest }).map((object) => withMarks(object, release));
  const known = await snapshot.observeWritten(objectsIn(from.manifest), release.namespace);
  const isKnown = byObject(known);
  // What failed upgrades made, or had yet to prune, is still there.
  const leftovers = inspection.objects.some(({ state }) => state === 'extra')
    ? await findLeftovers(snapshot, release, inspection.observed, history)
    : [];
  const unpruned = [
    ...inspection.observed,
    ...leftovers.map((entry) => ({ ...entry, object: withMarks(entry.object, release) })),
  ].filter((entry) => entry.live && isServed(entry) && !isKnown.has(identityOf(entry.object)));
  const rendered = { ...target.revision, manifest: to.manifest, json: readHelm3Json(target.record.object) };
  const method = await methodOf(helm, request.apply, { appliedServerSide: rendered.serverSideApply, takesOver: true });
  const upgrade = await assembleUpgrade(
    context,
    { request, release, inspection, rendered, method, operation: 'rollback', renderAgain: async () => rendered },
    [...known, ...unpruned],
  );

  // Helm fails on an object that exists though the newest revision lacks it, and never prunes one.
  const unlisted = [...unpruned, ...upgrade.targets.filter(({ live, recorded }) => live && !recorded)].map(
    ({ object }) => object,
  );
  const manifest = from.manifest + unlisted.map((object) => `\n---\n${stringifyJson(object)}\n`).join('');
  const rewrites = [
    { ...from, manifest, unlisted: unlisted.map(refOf) },
    ...(target.record.revision === newest.record.revision ? [] : [to]),
  ];
  return Object.assign(upgrade, {
    rewrites: rewrites.filter(({ mappings, unlisted = [] }: RecordRewrite) => mappings.length + unlisted.length > 0),
  });
}
