// Works out all that one release's migration will write, and refuses now what would fail halfway.
import { hasStatus, isNotFound, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Masker } from '../../compare/masker.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { type JsonObject, listAt, objectAt, stringAt } from '../../core/json.ts';
import { formatBytes } from '../../core/limits.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { displayName } from '../../manifest/object.ts';
import { YamlError } from '../../manifest/yaml/scanner.ts';
import { encodeHelm3Record } from '../../release/helm3-codec.ts';
import { type ApiMapping, mapRemovedApis } from '../../release/map-apis.ts';
import { currentRecord, isPending, newestRecord, type Release, type StoredRecord } from '../../release/model.ts';
import { encodedPayload, RECORD_LIMIT_BYTES } from '../../release/payload.ts';
import { driverResource, resourceOfRecord, toRecord } from '../../release/records.ts';
import { decodeRecord, objectsOf } from '../../release/revision.ts';
import { findGroupHazards, findHazards, findTemplateHazards } from './hazards.ts';
import { type Converted, type Histories, missingRevisions, readHistories } from './history.ts';
import { planStamps, type Stamp, stamp } from './stamps.ts';

export interface MigrationPlan extends ReleaseName {
  /** Every Helm 2 record of the release. */
  sources: StoredRecord[];
  /** They are of a deleted release, whose name Helm 3 has given to another. */
  replaced: boolean;
  /** The Helm 3 records to create, in order: from the deployed revision on, then back through the older ones. */
  records: StoredRecord[];
  /** Records of an earlier run whose status Tiller has changed since. */
  restated: { record: StoredRecord; status: string; description: string }[];
  stamps: Stamp[];
  /** Each removed API, in words. */
  mappings: string[];
  /** What will break the next upgrade, unless the chart has changed. */
  hazards: string[];
  warnings: string[];
}

/** Only reads, and asks the server for dry runs. `stores` are the Helm 2 entries that `findReleases` gave for it. */
export async function planMigration(cluster: Cluster, stores: Release[], masker: Masker): Promise<MigrationPlan> {
  const { name, namespace } = stores[0] as Release;
  const histories = await readHistories(cluster, { name, namespace }, stores);
  const { sources, converted, unreadable, movedOn, replaced } = histories;
  for (const { json } of converted) masker.learnValues(objectAt(json, 'config'));
  const plan: MigrationPlan = {
    name,
    namespace,
    sources,
    replaced,
    records: [],
    restated: [],
    stamps: [],
    mappings: [],
    hazards: [],
    warnings: [],
  };
  if (movedOn) return plan;

  const current = currentRecord({ records: sources });
  const recent = converted.filter(({ source }) => source.revision >= current.revision);
  const revisions = await Promise.all(recent.map(({ source }) => decodeRecord(source)));
  for (const revision of revisions) masker.learnObjects(objectsOf(revision));
  const { live, stamps, warnings } = await planStamps(cluster, plan, revisions);
  if (revisions[0] && current.status !== 'uninstalled') {
    plan.hazards = [
      ...findHazards(revisions[0], live, newestRecord({ records: sources }).status),
      ...(await findGroupHazards(cluster, revisions[0])),
      ...findTemplateHazards(recent[0]?.json),
    ];
  }
  plan.stamps = stamps;
  plan.restated = restatedRecords(histories);
  plan.warnings = [...warnings, ...unreadable.map((problem) => `${problem}; that revision is left out`)];

  const kind = histories.helm3[0]?.object.kind ?? driverResource().kind;
  const missing = missingRevisions(histories);
  const isRecent = (revision: Converted) => recent.includes(revision);
  for (const revision of [...missing.filter(isRecent), ...missing.filter((other) => !isRecent(other)).reverse()]) {
    const { json, mappings } = await withServedApis(cluster, revision, namespace, isRecent(revision));
    plan.records.push(checkSize(toRecord('helm3', encodeHelm3Record(json, kind))));
    plan.mappings = unique([...plan.mappings, ...mappings.map((mapping) => describeMapping(mapping, namespace))]);
  }
  await rehearse(cluster, plan);
  return plan;
}

export function changesNothing({ records, restated, stamps }: MigrationPlan): boolean {
  return records.length + restated.length + stamps.length === 0;
}

function restatedRecords({ converted, helm3 }: Histories): MigrationPlan['restated'] {
  return helm3.flatMap((record) => {
    const info = objectAt(converted.find(({ source }) => source.revision === record.revision)?.json, 'info');
    const status = stringAt(info, 'status') ?? record.status;
    const mayChange = isPending(record.status) || record.status === 'deployed';
    return mayChange && status !== record.status
      ? [{ record, status, description: stringAt(info, 'description') ?? '' }]
      : [];
  });
}

async function withServedApis(cluster: Cluster, { json }: Converted, namespace: string, isRecent: boolean) {
  const source = `the manifest of ${json.name} revision ${json.version}`;
  const mappings: ApiMapping[] = [];
  async function mapped(holder: JsonObject): Promise<{ json: JsonObject; isEmptied: boolean }> {
    const mapping = mapRemovedApis(cluster, stringAt(holder, 'manifest') ?? '', namespace, source);
    // An old revision that never was valid YAML is history all the same.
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

function describeMapping({ object, to }: ApiMapping, home: string): string {
  return `${displayName(object, home)}: ${object.apiVersion} ${to ? `becomes ${to}` : 'has no successor, so it leaves the manifest'}`;
}

function checkSize(record: StoredRecord): StoredRecord {
  const size = encodedPayload(record.object).length;
  if (size <= RECORD_LIMIT_BYTES) return record;
  throw new UserError(
    `revision ${record.revision} takes ${formatBytes(size)} in Helm 3's format, over the limit of ${formatBytes(RECORD_LIMIT_BYTES)}; upgrade it with Helm 2 to a chart with fewer files, and delete the records that are too large`,
  );
}

async function rehearse(cluster: Cluster, plan: MigrationPlan): Promise<void> {
  const cannotRehearse = (error: unknown) => hasStatus(error, 400) && /does not support dry run/.test(error.message);
  const dryRun = { dryRun: true };
  try {
    for (const record of plan.records)
      await unless(cannotRehearse, cluster.create(resourceOfRecord(record), record.object, dryRun));
  } catch (error) {
    if (!isNotFound(error)) throw error;
    throw new UserError(
      `its namespace ${plan.namespace} no longer exists; create it, or drop the release with: delete ${plan.name} -n ${plan.namespace}`,
    );
  }
  await Promise.all(plan.stamps.map((entry) => unless(cannotRehearse, stamp(cluster, plan, entry, dryRun))));
}
