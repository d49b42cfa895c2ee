// The steps of one release's migration, in an order that is safe to interrupt. Helm's marks come first, since Tiller
// ignores them. The deployed revision is next, so that Helm 3 never upgrades from another one.
import type { Observed } from '../../cluster/live-objects.ts';
import type { Present } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import { objectAt, stringAt } from '../../core/json.ts';
import { formatBytes } from '../../core/limits.ts';
import { hasMarks } from '../../manifest/marks.ts';
import { displayName, nameOf } from '../../manifest/object.ts';
import { encodeHelm3Record } from '../../release/helm3-codec.ts';
import type { ListedObject } from '../../release/history.ts';
import { hasFailed } from '../../release/history.ts';
import type { ApiMapping } from '../../release/map-apis.ts';
import type { StoredRecord } from '../../release/model.ts';
import { isPending } from '../../release/model.ts';
import type { Ownership } from '../../release/ownership.ts';
import { isOwnedByRelease } from '../../release/ownership.ts';
import { encodedPayload, RECORD_LIMIT_BYTES } from '../../release/payload.ts';
import { toRecord } from '../../release/records.ts';
import { caveat } from '../../risk/risk.ts';
import type { Plan, Step } from '../../run/steps.ts';
import { recordDeletion } from '../../run/steps.ts';
import type { Subject } from '../../survey/survey.ts';
import type { Histories } from './history.ts';

type MigratedObject = ListedObject & Observed & { ownership?: Ownership };

export interface MigrationFacts extends Subject {
  histories: Histories;
  objects: MigratedObject[];
  /** The revisions that Helm 3 lacks: from the deployed one on, then back through the older ones. */
  missing: { json: JsonObject; mappings: ApiMapping[] }[];
  /** Secret or ConfigMap. */
  recordKind: string;
  /** What will break the next upgrade, unless the chart has changed. */
  hazards: string[];
}

export interface MigrationPlan extends MigrationFacts, Plan {
  /** Each removed API, in words. */
  mappings: string[];
}

export function planMigration(facts: MigrationFacts): MigrationPlan {
  const { release, histories, missing, recordKind } = facts;
  const marks = planMarks(facts);
  const creations = missing.map(({ json }): Step => {
    const record = checkSize(toRecord('helm3', encodeHelm3Record(json, recordKind)));
    return {
      action: 'create-record',
      record,
      description: `create ${nameOf(record.object, release.namespace)} (${record.status})`,
    };
  });
  return {
    ...facts,
    steps: histories.movedOn ? [] : [...marks.steps, ...creations, ...statusSteps(histories)],
    mappings: unique(
      missing.flatMap(({ mappings }) => mappings.map((mapping) => describeMapping(mapping, release.namespace))),
    ),
    obstacles: histories.movedOn
      ? []
      : [...marks.obstacles, ...histories.unreadable.map((problem) => caveat(`${problem}; that revision is left out`))],
  };
}

/** Whether the object is someone else's, and only failed or pending revisions of the release list it. */
export function isOnlyAttempted({ ownership, listings }: MigratedObject): boolean {
  return (
    ownership !== undefined &&
    !isOwnedByRelease(ownership) &&
    listings.every(({ source }) => source !== undefined && hasFailed(source))
  );
}

function planMarks({ release, objects }: MigrationFacts): Plan {
  const warnings: string[] = [];
  const absent: string[] = [];
  const unmarked = objects.flatMap((entry): Present[] => {
    const { object, resource, live, error, listings, ownership } = entry;
    const name = nameOf(object, release.namespace);
    if (error) throw new UserError(`cannot read ${name}: ${error}`);
    if (resource && !live && listings.some(({ source }) => source && !hasFailed(source))) absent.push(name);
    if (!resource || !live || !ownership) return [];
    if (isOwnedByRelease(ownership)) return hasMarks(live, release) ? [] : [{ resource, live }];
    const advice = isOnlyAttempted(entry)
      ? '. The new record of the unfinished revision leaves it out, or helm uninstall would delete it'
      : ownership.verdict === 'other-release'
        ? '. Helm does not check that on upgrade or uninstall, so settle first which of the two keeps it'
        : '';
    warnings.push(`${name} is left as it is: it ${ownership.reason}${advice}`);
    return [];
  });
  if (absent.length > 0)
    warnings.push(`not in the cluster, so the next upgrade creates them again: ${absent.join(', ')}`);
  const description = `mark ${unmarked.map(({ live }) => nameOf(live, release.namespace)).join(', ')}`;
  return {
    steps: unmarked.length > 0 ? [{ action: 'mark', objects: unmarked, description }] : [],
    obstacles: warnings.map(caveat),
  };
}

/** Updates the records that an earlier run migrated, where Tiller has changed their status since. */
function statusSteps({ converted, helm3 }: Histories): Step[] {
  return helm3.flatMap((record): Step[] => {
    const info = objectAt(converted.find(({ source }) => source.revision === record.revision)?.json, 'info');
    const status = {
      word: stringAt(info, 'status') ?? record.status,
      description: stringAt(info, 'description') ?? '',
    };
    if (status.word === record.status || !(isPending(record.status) || record.status === 'deployed')) return [];
    return [
      {
        action: 'change-record',
        record,
        change: { status },
        description: `set revision ${record.revision} to ${status.word}`,
      },
    ];
  });
}

/** A Kubernetes List that `kubectl create -f` restores. */
export function backupStep(path: string, records: StoredRecord[]): Step {
  const items = records.map(
    ({
      object: {
        metadata: { name, namespace, labels, annotations },
        ...object
      },
    }) => ({ ...object, metadata: { name, namespace, labels, annotations } }),
  );
  return {
    action: 'back-up',
    description: `back up the Helm 2 records to ${path}`,
    path,
    content: { apiVersion: 'v1', kind: 'List', items },
  };
}

/** Oldest first, so that what an interrupted run leaves is still the same release, with a shorter history. */
export function cleanupSteps({ histories }: MigrationPlan): Step[] {
  return histories.sources.map((record) => ({
    action: 'delete',
    deletions: [recordDeletion(record)],
    ifUnchanged: true,
    description: `delete ${nameOf(record.object)}`,
  }));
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
