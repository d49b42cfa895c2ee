// Reads what one release's migration is planned from, and dry-runs the plan's writes on the server.
import { hasStatus, isNotFound, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { UserError } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import { listAt, objectAt, stringAt } from '../../core/json.ts';
import { identityOf, placeObject } from '../../manifest/object.ts';
import { rewriteManifest } from '../../manifest/rewrite.ts';
import { YamlError } from '../../manifest/yaml/scanner.ts';
import { listedObjects, listingsOf } from '../../release/history.ts';
import type { ApiMapping } from '../../release/map-apis.ts';
import { mapRemovedApis } from '../../release/map-apis.ts';
import type { Release } from '../../release/model.ts';
import { currentRecord, newestRecord } from '../../release/model.ts';
import { driverResource, resourceOfRecord } from '../../release/records.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { dryRun, marksPatch } from '../../run/writes.ts';
import { findGroupHazards, findHazards, findTemplateHazards } from './hazards.ts';
import type { Converted } from './history.ts';
import { missingRevisions, readHistories } from './history.ts';
import type { MigrationFacts, MigrationPlan } from './plan.ts';
import { isOnlyAttempted, planMigration } from './plan.ts';

/** Plans the migration, and refuses one that would fail halfway. `stores` are the release's Helm 2 entries. */
export async function checkedMigration(snapshot: Snapshot, stores: Release[]): Promise<MigrationPlan> {
  const plan = planMigration(await gatherMigration(snapshot, stores));
  const { cluster } = snapshot;
  for (const step of plan.steps) {
    if (step.action === 'mark')
      await Promise.all(
        step.objects.map((object) =>
          unless((error) => hasStatus(error, 404, 409), dryRun(cluster, marksPatch(plan.release, object))),
        ),
      );
    if (step.action !== 'create-record') continue;
    await dryRun(cluster, {
      action: 'create',
      resource: resourceOfRecord(step.record),
      object: step.record.object,
    }).catch((error) => {
      const { name, namespace } = plan.release;
      throw isNotFound(error)
        ? new UserError(
            `its namespace ${namespace} no longer exists; create it, or drop the release with: delete ${name} -n ${namespace}`,
          )
        : error;
    });
  }
  return plan;
}

async function gatherMigration(snapshot: Snapshot, stores: Release[]): Promise<MigrationFacts> {
  const { cluster } = snapshot;
  const { name, namespace } = stores[0] as Release;
  const release = { name, namespace };
  const histories = await readHistories(cluster, release, stores);
  const facts: MigrationFacts = {
    release,
    histories,
    revisions: [],
    objects: [],
    missing: [],
    hazards: [],
    recordKind: histories.helm3[0]?.object.kind ?? driverResource().kind,
  };
  if (histories.movedOn) return facts;

  // The revision that the cluster should match, and the failed or pending ones after it.
  const current = currentRecord({ records: histories.sources });
  const recent = histories.converted.filter(({ source }) => source.revision >= current.revision);
  const revisions = await Promise.all(recent.map(({ source }) => snapshot.read(release, source)));
  const listings = revisions
    .filter(({ record }) => record.status !== 'uninstalled')
    .flatMap((revision) => listingsOf(revision));
  facts.revisions = revisions;
  const observed = await snapshot.observe(
    await listedObjects(
      cluster,
      listings.filter(({ origin }) => origin === 'manifest'),
      namespace,
    ),
  );
  facts.objects = await Promise.all(
    observed.map(async (entry) => ({
      ...entry,
      ownership: entry.live && (await snapshot.ownership(entry.live, release, entry.listings)),
    })),
  );
  const [first] = revisions;
  if (first && current.status !== 'uninstalled') {
    facts.hazards = [
      ...findHazards(
        first.revision,
        facts.objects.flatMap(({ live }) => live ?? []),
        newestRecord({ records: histories.sources }).status,
      ),
      ...(await findGroupHazards(cluster, first)),
      ...findTemplateHazards(recent[0]?.json),
    ];
  }
  const foreign = new Set(facts.objects.filter(isOnlyAttempted).map(({ object }) => identityOf(object)));
  const missing = missingRevisions(histories);
  const isRecent = (revision: Converted) => recent.includes(revision);
  for (const revision of [...missing.filter(isRecent), ...missing.filter((other) => !isRecent(other)).reverse()]) {
    const json = isRecent(revision) ? withoutObjects(revision.json, foreign, namespace) : revision.json;
    facts.missing.push(await withServedApis(cluster, json, namespace, isRecent(revision)));
  }
  return facts;
}

const manifestSource = (json: JsonObject) => `the manifest of ${json.name} revision ${json.version}`;

/** `helm uninstall` deletes all that the newest revision lists, even a failed one, and whoever owns it. */
function withoutObjects(json: JsonObject, identities: Set<string>, namespace: string): JsonObject {
  if (identities.size === 0) return json;
  const manifest = rewriteManifest(stringAt(json, 'manifest') ?? '', manifestSource(json), (object) =>
    [true, false].some((namespaced) => identities.has(identityOf(placeObject(object, namespaced, namespace))))
      ? undefined
      : object,
  );
  return { ...json, manifest };
}

async function withServedApis(cluster: Cluster, json: JsonObject, namespace: string, isRecent: boolean) {
  const source = manifestSource(json);
  const mappings: ApiMapping[] = [];
  async function mapped(holder: JsonObject): Promise<{ json: JsonObject; isEmptied: boolean }> {
    const mapping = mapRemovedApis(cluster, stringAt(holder, 'manifest') ?? '', namespace, source);
    // An old revision whose manifest is not valid YAML is migrated as it is.
    const result = await unless((error) => !isRecent && (error as Error).cause instanceof YamlError, mapping);
    if (!result) return { json: holder, isEmptied: false };
    mappings.push(...result.mappings);
    return { json: { ...holder, manifest: result.manifest }, isEmptied: result.mappings.some(({ to }) => !to) };
  }
  const main = await mapped(json);
  // Helm 3 never runs a crd-install hook, and the live CRD's schema could make the record too large.
  const isIgnored = (hook: JsonObject) => listAt(hook, 'events').join() === 'crd-install';
  const hooks = await Promise.all(
    listAt(json, 'hooks')
      .map((hook) => objectAt(hook))
      .map((hook) => (isIgnored(hook) ? { json: hook, isEmptied: false } : mapped(hook))),
  );
  return {
    json: { ...main.json, hooks: hooks.filter(({ isEmptied }) => !isEmptied).map((hook) => hook.json) },
    mappings,
  };
}
